#include "core/tensor/element_type.h"

#include <array>
#include <cfloat>
#include <cmath>

#include "core/base/checked.h"

namespace onnxfold {
namespace {

enum class Family { Other, Bool, Integer, Floating };

struct TypeInfo {
  std::string_view name;
  int bits;
  Family family;
  double lowest, highest;
  /// The stored bits of a float's significand.
  int fraction = 0;
};

constexpr std::array<TypeInfo, 29> kTypes = {{
    {"undefined", 0, Family::Other, -DBL_MAX, DBL_MAX},
    {"float", 32, Family::Floating, -FLT_MAX, FLT_MAX, 23},
    {"uint8", 8, Family::Integer, 0, 255},
    {"int8", 8, Family::Integer, -128, 127},
    {"uint16", 16, Family::Integer, 0, 65535},
    {"int16", 16, Family::Integer, -32768, 32767},
    {"int32", 32, Family::Integer, -0x1p31, 0x1p31 - 1},
    {"int64", 64, Family::Integer, -0x1p63, 0x1p63},
    {"string", 0, Family::Other, -DBL_MAX, DBL_MAX},
    {"bool", 8, Family::Bool, 0, 1},
    {"float16", 16, Family::Floating, -65504, 65504, 10},
    {"double", 64, Family::Floating, -DBL_MAX, DBL_MAX, 52},
    {"uint32", 32, Family::Integer, 0, 0x1p32 - 1},
    {"uint64", 64, Family::Integer, 0, 0x1p64},
    {"complex64", 64, Family::Other, -FLT_MAX, FLT_MAX},
    {"complex128", 128, Family::Other, -DBL_MAX, DBL_MAX},
    {"bfloat16", 16, Family::Floating, -0x1.fep127, 0x1.fep127, 7},
    {"float8e4m3fn", 8, Family::Floating, -448, 448, 3},
    {"float8e4m3fnuz", 8, Family::Floating, -240, 240, 3},
    {"float8e5m2", 8, Family::Floating, -57344, 57344, 2},
    {"float8e5m2fnuz", 8, Family::Floating, -57344, 57344, 2},
    {"uint4", 4, Family::Integer, 0, 15},
    {"int4", 4, Family::Integer, -8, 7},
    {"float4e2m1", 4, Family::Floating, -6, 6, 1},
    {"float8e8m0", 8, Family::Floating, 0x1p-127, 0x1p127, 0},
    {"uint2", 2, Family::Integer, 0, 3},
    {"int2", 2, Family::Integer, -2, 1},
    {"float6e2m3", 6, Family::Floating, -7.5, 7.5, 3},
    {"float6e3m2", 6, Family::Floating, -28, 28, 2},
}};

const TypeInfo& info(ElementType type) { return kTypes.at(static_cast<size_t>(type)); }

}  // namespace

ElementType elementTypeFrom(int64_t number) {
  require(number >= 0 && number < static_cast<int64_t>(kTypes.size()), "unknown element type ", number);
  return static_cast<ElementType>(number);
}

std::string_view typeName(ElementType type) { return info(type).name; }
int bitWidth(ElementType type) { return info(type).bits; }

size_t storageBytes(ElementType type, int64_t count) {
  const int bits = bitWidth(type);
  return bits % 8 == 0 ? checkedMul(count, bits / 8) : count / 8 * bits + ceilDiv(count % 8 * bits, 8);
}

bool isFloating(ElementType type) { return info(type).family == Family::Floating; }
bool isInteger(ElementType type) { return info(type).family == Family::Integer; }
bool isSigned(ElementType type) { return info(type).family != Family::Other && info(type).lowest < 0; }
double lowestValue(ElementType type) { return info(type).lowest; }
double highestValue(ElementType type) { return info(type).highest; }
double epsilon(ElementType type) { return isFloating(type) ? std::ldexp(1.0, -info(type).fraction) : 0; }

bool holdsAllValuesOf(ElementType wide, ElementType narrow) {
  if (wide == narrow) return wide != ElementType::Undefined;
  const TypeInfo& to = info(wide);
  const TypeInfo& from = info(narrow);
  if (to.family == Family::Other || from.family == Family::Other) return false;
  if (from.lowest < to.lowest || from.highest > to.highest) return false;
  if (to.family != Family::Floating) return from.family != Family::Floating;
  if (from.family != Family::Floating) return std::fmax(from.highest, -from.lowest) <= std::ldexp(2.0, to.fraction);
  // The small formats differ in which of infinity, NaN and -0 they have.
  return to.bits >= 16 && to.bits > from.bits && to.fraction >= from.fraction;
}

}  // namespace onnxfold
