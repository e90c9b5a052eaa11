#pragma once

#include <string>
#include <string_view>

/// Words of a command that a user is to paste into a shell.
namespace onnxfold {

/// In quotes only where it needs them.
std::string shellWord(std::string_view text);
/// A flag with its value.
std::string shellFlag(std::string_view flag, std::string_view value);
/// A path that cannot be taken for a flag.
std::string shellPath(const std::string& path);

}  // namespace onnxfold
