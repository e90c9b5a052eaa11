#pragma once

#include <memory>
#include <string_view>

#include "core/base/stopwatch.h"
#include "io/naming_file.h"
#include "io/onnx/model_file.h"
#include "runtime/backend/runner.h"

/// The first steps of every use case that runs a model.
namespace onnxfold {

/// Loads the model and infers its facts.
LoadedModel openModel(const std::filesystem::path& path);
/// `makeRunner`, with the model's path and ONNX's schemas filled in.
std::unique_ptr<Runner> openRunner(const LoadedModel& loaded, RuntimeOptions options);
/// The name of the only input that has no default. Throws BadInput if there are none or several.
std::string onlyInput(const LoadedModel& loaded);
/// As --backend spells it.
std::string_view backendLabel(BackendKind backend);

}  // namespace onnxfold
