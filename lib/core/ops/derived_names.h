#pragma once

#include <string_view>

/// A tensor keeps its name only while it keeps its contents. These endings tell what has become of it otherwise.
namespace onnxfold {

inline constexpr std::string_view kFloat16Suffix = "_float16";
/// Each channel is divided by a positive number.
inline constexpr std::string_view kEqualizedSuffix = "_equalized";

}  // namespace onnxfold
