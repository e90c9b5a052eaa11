#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/onnx/model_file.h"
#include "tool/cli/flag.h"

/// The Python module hands over and takes back models in memory, as open files that it names "fd:N" or "fd:N:NAME".
namespace onnxfold::tool {

/// The N of such an argument.
std::optional<int> descriptorIn(const std::string& argument);
/// A path, or an open file as a model in memory, which stays mapped until the process ends.
ModelSource modelSource(const std::string& argument);
Flag modelFlag(std::string names, std::string value, std::string help, ModelSource& target, unsigned traits = 0);

/// False if a write fails; errno says why.
bool writeAll(int descriptor, std::string_view bytes);

}  // namespace onnxfold::tool
