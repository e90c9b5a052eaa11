#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/tensor/element_type.h"

namespace onnxfold {

/// Floating-point types of 16 bits or fewer, as bit patterns. Encoding rounds to nearest, ties to even.
/// `saturate` is that of ONNX's Cast, and bears only on types of 8 bits or fewer.
float decodeSmallFloat(ElementType type, uint16_t bits);
uint16_t encodeSmallFloat(ElementType type, double value, bool saturate = true);

/// Element `index` of a stream of elements of up to 8 bits, or of 16. One of 6 bits may lie in two bytes.
uint16_t loadPattern(const std::byte* data, int64_t index, int bits);
void storePattern(uint16_t pattern, std::byte* data, int64_t index, int bits);

/// Reads `out.size()` elements of any real type, starting at element `first`. `data` need not be aligned.
/// Floats become integers by truncation, with saturation, and NaN becomes 0. uint64 keeps its bits in an int64.
void loadElements(ElementType type, const std::byte* data, int64_t first, std::span<double> out);
void loadElements(ElementType type, const std::byte* data, int64_t first, std::span<float> out);
void loadElements(ElementType type, const std::byte* data, int64_t first, std::span<int64_t> out);

/// The reverse, as a Cast does it: floats truncate, and integers wrap.
void storeElements(std::span<const double> values, ElementType type, std::byte* data, int64_t first = 0);
void storeElements(std::span<const float> values, ElementType type, std::byte* data, int64_t first = 0);
void storeElements(std::span<const int64_t> values, ElementType type, std::byte* data, int64_t first = 0);

/// The nearest value that the type holds.
double roundTo(ElementType type, double value);

}  // namespace onnxfold
