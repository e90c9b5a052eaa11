#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace onnxfold {

/// Told what the library is doing. `total` is 0 where the amount of work is unknown. May be empty.
using Progress = std::function<void(std::string_view stage, uint64_t done, uint64_t total)>;

}  // namespace onnxfold
