#pragma once

#include <string>
#include <string_view>

/// NumPy keeps strings as UTF-32, and ONNX as UTF-8. What is not valid becomes U+FFFD.
namespace onnxfold {

std::string toUtf8(std::u32string_view text);
std::u32string toUtf32(std::string_view text);

}  // namespace onnxfold
