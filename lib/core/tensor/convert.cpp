#include "core/tensor/convert.h"

#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/base/error.h"

namespace onnxfold {
namespace {

template <class To, class From>
To convertNumber(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if constexpr (std::is_same_v<To, uint64_t>) {
      if (value >= 0x1p63) return value < 0x1p64 ? static_cast<uint64_t>(value) : UINT64_MAX;
    }
    if (value >= -0x1p63 && value < 0x1p63) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T loadUnaligned(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <class Stored, class T>
void loadPlain(const std::byte* data, int64_t first, std::span<T> out) {
  if constexpr (std::is_same_v<Stored, T>) {
    std::memcpy(out.data(), data + first * sizeof(T), out.size_bytes());
  } else {
    for (size_t i = 0; i < out.size(); ++i) out[i] = convertNumber<T>(loadUnaligned<Stored>(data, first + i));
  }
}

template <class Stored, class T>
void storePlain(std::span<const T> values, std::byte* data, int64_t first) {
  for (size_t i = 0; i < values.size(); ++i) {
    const auto value = convertNumber<Stored>(values[i]);
    std::memcpy(data + (first + i) * sizeof(Stored), &value, sizeof value);
  }
}

/// Whole weights are float16, so it gets a path without branches on the format.
float widenHalf(uint16_t bits) {
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  const float subnormal = std::bit_cast<float>(magnitude + 0x38800000U) - 0x1p-14F;
  const uint32_t normal = magnitude + (magnitude >= 0x0f800000U ? 0x70000000U : 0x38000000U);
  return std::bit_cast<float>((magnitude < 0x00800000U ? std::bit_cast<uint32_t>(subnormal) : normal) | (bits & 0x8000U)
                                                                                                            << 16);
}

int patternWidth(ElementType type) {
  if (!isFloating(type) && !isInteger(type)) unsupported("no arithmetic on elements of type ", typeName(type));
  return bitWidth(type);
}

template <class T>
void loadPatterns(ElementType type, const std::byte* data, int64_t first, std::span<T> out) {
  const int bits = patternWidth(type);
  const bool floating = isFloating(type);
  const int signBit = isSigned(type) ? 1 << (bits - 1) : 0;
  for (size_t i = 0; i < out.size(); ++i) {
    const uint16_t pattern = loadPattern(data, first + i, bits);
    out[i] =
        floating ? convertNumber<T>(decodeSmallFloat(type, pattern)) : static_cast<T>((pattern ^ signBit) - signBit);
  }
}

template <class T>
void load(ElementType type, const std::byte* data, int64_t first, std::span<T> out) {
  if (out.empty()) return;
  switch (type) {
    case ElementType::Float: return loadPlain<float>(data, first, out);
    case ElementType::Double: return loadPlain<double>(data, first, out);
    case ElementType::Int8: return loadPlain<int8_t>(data, first, out);
    case ElementType::UInt8: return loadPlain<uint8_t>(data, first, out);
    case ElementType::Int16: return loadPlain<int16_t>(data, first, out);
    case ElementType::UInt16: return loadPlain<uint16_t>(data, first, out);
    case ElementType::Int32: return loadPlain<int32_t>(data, first, out);
    case ElementType::UInt32: return loadPlain<uint32_t>(data, first, out);
    case ElementType::Int64: return loadPlain<int64_t>(data, first, out);
    case ElementType::UInt64: return loadPlain<uint64_t>(data, first, out);
    case ElementType::Bool:
      for (size_t i = 0; i < out.size(); ++i) out[i] = data[first + i] != std::byte{0} ? 1 : 0;
      return;
    case ElementType::Float16:
      for (size_t i = 0; i < out.size(); ++i)
        out[i] = convertNumber<T>(widenHalf(loadUnaligned<uint16_t>(data, first + i)));
      return;
    default: return loadPatterns(type, data, first, out);
  }
}

template <class T>
void store(std::span<const T> values, ElementType type, std::byte* data, int64_t first) {
  if (values.empty()) return;
  switch (type) {
    case ElementType::Float: return storePlain<float>(values, data, first);
    case ElementType::Double: return storePlain<double>(values, data, first);
    case ElementType::Bool: return storePlain<bool>(values, data, first);
    case ElementType::Int8:
    case ElementType::UInt8: return storePlain<uint8_t>(values, data, first);
    case ElementType::Int16:
    case ElementType::UInt16: return storePlain<uint16_t>(values, data, first);
    case ElementType::Int32:
    case ElementType::UInt32: return storePlain<uint32_t>(values, data, first);
    case ElementType::Int64: return storePlain<int64_t>(values, data, first);
    case ElementType::UInt64: return storePlain<uint64_t>(values, data, first);
    default: break;
  }
  const int bits = patternWidth(type);
  const bool floating = isFloating(type);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t pattern =
        floating ? encodeSmallFloat(type, static_cast<double>(values[i])) : convertNumber<uint16_t>(values[i]);
    storePattern(pattern, data, first + i, bits);
  }
}

}  // namespace

uint16_t loadPattern(const std::byte* data, int64_t index, int bits) {
  const int64_t shift = index * bits % 8;
  const std::byte* first = data + index * bits / 8;
  const unsigned window = shift + bits > 8 ? loadUnaligned<uint16_t>(first, 0) : loadUnaligned<uint8_t>(first, 0);
  return window >> shift & ((1U << bits) - 1);
}

void storePattern(uint16_t pattern, std::byte* data, int64_t index, int bits) {
  const int64_t shift = index * bits % 8;
  const unsigned mask = ((1U << bits) - 1) << shift, placed = pattern << shift & mask;
  std::byte* target = data + index * bits / 8;
  for (int done = 0; done < shift + bits; done += 8, ++target)
    *target = (*target & static_cast<std::byte>(~mask >> done)) | static_cast<std::byte>(placed >> done);
}

void loadElements(ElementType type, const std::byte* data, int64_t first, std::span<double> out) {
  load(type, data, first, out);
}
void loadElements(ElementType type, const std::byte* data, int64_t first, std::span<float> out) {
  load(type, data, first, out);
}
void loadElements(ElementType type, const std::byte* data, int64_t first, std::span<int64_t> out) {
  load(type, data, first, out);
}

void storeElements(std::span<const double> values, ElementType type, std::byte* data, int64_t first) {
  store(values, type, data, first);
}
void storeElements(std::span<const float> values, ElementType type, std::byte* data, int64_t first) {
  store(values, type, data, first);
}
void storeElements(std::span<const int64_t> values, ElementType type, std::byte* data, int64_t first) {
  store(values, type, data, first);
}

double roundTo(ElementType type, double value) {
  std::array<std::byte, 8> stored{};
  storeElements(std::span<const double>(&value, 1), type, stored.data());
  loadElements(type, stored.data(), 0, std::span(&value, 1));
  return value;
}

}  // namespace onnxfold
