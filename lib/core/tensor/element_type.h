#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace onnxfold {

/// The numbers are those of ONNX's TensorProto.DataType.
enum class ElementType : int32_t {
  Undefined = 0,
  Float,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Double,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
  Float6E2M3,
  Float6E3M2,
};

/// Throws BadInput for a number that names no type. 0 gives Undefined.
ElementType elementTypeFrom(int64_t number);
/// As ONNX's text syntax spells it: "float", "int64", "bfloat16".
std::string_view typeName(ElementType type);
/// 0 for strings. Types below 8 bits are packed, lowest bits first, as in ONNX's raw_data.
int bitWidth(ElementType type);
/// The bytes that `count` elements take. Throws on overflow.
size_t storageBytes(ElementType type, int64_t count);

bool isFloating(ElementType type);
/// Not bool.
bool isInteger(ElementType type);
inline bool isRealType(ElementType type) { return isFloating(type) || isInteger(type) || type == ElementType::Bool; }
bool isSigned(ElementType type);
/// The lowest and highest finite value.
double lowestValue(ElementType type);
double highestValue(ElementType type);
/// The distance from 1 to the next value; 0 for integers.
double epsilon(ElementType type);
/// Whether a cast to `wide` keeps every value of `narrow`, NaN and infinities included.
bool holdsAllValuesOf(ElementType wide, ElementType narrow);

template <class T>
inline constexpr ElementType kElementTypeOf = ElementType::Undefined;
template <>
inline constexpr ElementType kElementTypeOf<float> = ElementType::Float;
template <>
inline constexpr ElementType kElementTypeOf<double> = ElementType::Double;
template <>
inline constexpr ElementType kElementTypeOf<bool> = ElementType::Bool;
template <>
inline constexpr ElementType kElementTypeOf<int8_t> = ElementType::Int8;
template <>
inline constexpr ElementType kElementTypeOf<uint8_t> = ElementType::UInt8;
template <>
inline constexpr ElementType kElementTypeOf<int16_t> = ElementType::Int16;
template <>
inline constexpr ElementType kElementTypeOf<uint16_t> = ElementType::UInt16;
template <>
inline constexpr ElementType kElementTypeOf<int32_t> = ElementType::Int32;
template <>
inline constexpr ElementType kElementTypeOf<uint32_t> = ElementType::UInt32;
template <>
inline constexpr ElementType kElementTypeOf<int64_t> = ElementType::Int64;
template <>
inline constexpr ElementType kElementTypeOf<uint64_t> = ElementType::UInt64;

}  // namespace onnxfold
