#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace onnxfold {

/// The same on every machine and in every run.
uint64_t hashBytes(std::span<const std::byte> bytes, uint64_t seed = 0);
uint64_t hashText(std::string_view text, uint64_t seed = 0);
uint64_t hashCombine(uint64_t hash, uint64_t value);

}  // namespace onnxfold
