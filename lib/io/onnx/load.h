#pragma once

#include <optional>
#include <set>

#include "io/onnx/model_file.h"

namespace onnxfold {

/// Whether the extension asks for ONNX's text syntax.
bool namesTextModel(const std::filesystem::path& path);

/// The locations of the external data that a file names, without loading it. Nothing if it is no model.
std::optional<std::set<std::string>> readLocations(const std::filesystem::path& path);

}  // namespace onnxfold
