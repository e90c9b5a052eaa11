#include <bit>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/tensor/convert.h"

namespace onnxfold {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

enum class Specials { Ieee, NaNOnly, NaNForMinusZero, None };

struct Format {
  int bits, fraction, bias;
  Specials specials;
  /// The pattern of the highest finite value.
  uint32_t highest;

  uint32_t sign() const { return 1U << (bits - 1); }
};

Format formatOf(ElementType type) {
  switch (type) {
    case ElementType::Float16: return {16, 10, 15, Specials::Ieee, 0x7bff};
    case ElementType::BFloat16: return {16, 7, 127, Specials::Ieee, 0x7f7f};
    case ElementType::Float8E4M3FN: return {8, 3, 7, Specials::NaNOnly, 0x7e};
    case ElementType::Float8E4M3FNUZ: return {8, 3, 8, Specials::NaNForMinusZero, 0x7f};
    case ElementType::Float8E5M2: return {8, 2, 15, Specials::Ieee, 0x7b};
    case ElementType::Float8E5M2FNUZ: return {8, 2, 16, Specials::NaNForMinusZero, 0x7f};
    case ElementType::Float4E2M1: return {4, 1, 1, Specials::None, 0x7};
    case ElementType::Float6E2M3: return {6, 3, 1, Specials::None, 0x1f};
    case ElementType::Float6E3M2: return {6, 2, 3, Specials::None, 0x1f};
    default: badInput(typeName(type), " is not a small floating-point type");
  }
}

uint32_t encodeNaN(const Format& format, uint32_t sign) {
  switch (format.specials) {
    case Specials::Ieee: return sign | (format.highest + 1) | 1U << (format.fraction - 1);
    case Specials::NaNOnly: return sign | (format.highest + 1);
    default: return format.sign();
  }
}

/// The pattern of a magnitude, rounded as if the exponent had no upper end.
uint64_t roundMagnitude(const Format& format, double magnitude) {
  const auto raw = std::bit_cast<uint64_t>(magnitude);
  const int exponent = static_cast<int>(raw >> 52) - 1023 + format.bias;
  const int dropped = 52 - format.fraction + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 54) return 0;
  const uint64_t significand = (raw & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const uint64_t kept = (significand + (uint64_t{1} << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  return kept + (exponent > 1 ? static_cast<uint64_t>(exponent - 1) << format.fraction : 0);
}

uint16_t encodePowerOfTwo(double value, bool saturate) {
  constexpr uint16_t kNaNPattern = 0xff;
  if (std::isnan(value)) return kNaNPattern;
  const double magnitude = std::fabs(value);
  if (magnitude < 0x1p-127) return saturate ? 0 : kNaNPattern;
  if (magnitude >= 0x1.8p127) return saturate ? 0xfe : kNaNPattern;
  return static_cast<uint16_t>(((std::bit_cast<uint64_t>(magnitude) + (uint64_t{1} << 51)) >> 52) - 1023 + 127);
}

}  // namespace

float decodeSmallFloat(ElementType type, uint16_t bits) {
  if (type == ElementType::BFloat16) return std::bit_cast<float>(uint32_t{bits} << 16);
  if (type == ElementType::Float8E8M0) return bits == 0xff ? kNaN : std::ldexp(1.0F, bits - 127);
  const Format format = formatOf(type);
  if (format.specials == Specials::NaNForMinusZero && bits == format.sign()) return kNaN;
  const uint32_t pattern = bits & (format.sign() - 1);
  float magnitude = kNaN;
  if (pattern <= format.highest) {
    const uint32_t exponent = pattern >> format.fraction;
    const uint32_t significand = (pattern & ((1U << format.fraction) - 1)) | (exponent > 0 ? 1U << format.fraction : 0);
    const auto unit = std::bit_cast<float>(((exponent > 0 ? exponent : 1) + 127 - format.bias - format.fraction) << 23);
    magnitude = static_cast<float>(significand) * unit;
  } else if (format.specials == Specials::Ieee && pattern == format.highest + 1) {
    magnitude = std::numeric_limits<float>::infinity();
  }
  return (bits & format.sign()) != 0 ? -magnitude : magnitude;
}

uint16_t encodeSmallFloat(ElementType type, double value, bool saturate) {
  if (type == ElementType::Float8E8M0) return encodePowerOfTwo(value, saturate);
  const Format format = formatOf(type);
  const uint32_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return encodeNaN(format, sign);
  const uint64_t pattern = roundMagnitude(format, std::fabs(value));
  if (pattern == 0 && format.specials == Specials::NaNForMinusZero) return 0;
  if (pattern <= format.highest) return sign | pattern;
  if ((saturate && format.bits <= 8) || format.specials == Specials::None) return sign | format.highest;
  return format.specials == Specials::Ieee ? sign | (format.highest + 1) : encodeNaN(format, sign);
}

}  // namespace onnxfold
