#pragma once

#include <filesystem>

#include "tool/cli/flag.h"

namespace onnxfold::tool {

/// Reads the table [check] of a TOML file, whose keys are flags without their dashes and `models` for the positional
/// arguments. It sets the flags that the command line left out. Paths count from the file's folder.
void applyConfigFile(const std::filesystem::path& file, const std::vector<Given>& given);

}  // namespace onnxfold::tool
