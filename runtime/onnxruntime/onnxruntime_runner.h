#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/backend/runner.h"

namespace onnxfold {

/// The path of the user's own ONNX Runtime library, if one is found.
std::optional<std::string> findOnnxRuntime();
/// Opens that library now, not at its first use. Throws Unsupported, saying where it looked, if there is none.
void requireOnnxRuntime();
/// Runs `options.modelPath` on it. Throws likewise.
std::unique_ptr<Runner> makeOnnxRuntimeRunner(const Model& model, const RuntimeOptions& options);

}  // namespace onnxfold
