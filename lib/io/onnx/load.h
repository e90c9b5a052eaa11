#pragma once

#include "io/onnx/model_file.h"

namespace onnxfold {

/// Whether the extension asks for ONNX's text syntax.
bool namesTextModel(const std::filesystem::path& path);

/// A binary model from memory, whose weights are copied. It may have no external data.
Model decodeModel(std::string_view bytes);

}  // namespace onnxfold
