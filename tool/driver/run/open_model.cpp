#include "tool/driver/run/open_model.h"

#include <algorithm>

#include "io/onnx/onnx_library.h"
#include "runtime/session/session.h"
#include "tool/driver/run/input_domain.h"

namespace onnxfold {

RunnerFactory::RunnerFactory(const Model& model, const std::filesystem::path& file, RuntimeOptions options)
    : model_(model), options_(std::move(options)) {
  if (options_.schemas == nullptr) options_.schemas = &onnxSchemas();
  options_.modelPath = file.string();
  if (options_.backend != BackendKind::OnnxRuntime || !file.empty()) return;
  Model copy = model.clone();
  staged_ = std::make_unique<StagedModel>(copy, std::filesystem::temp_directory_path() / "onnxfold-onnxruntime.onnx",
                                          SaveOptions());
  options_.modelPath = staged_->temporaryPath().string();
}

std::unique_ptr<Runner> RunnerFactory::make() const { return makeRunner(model_, options_); }

std::unique_ptr<Runner> openRunner(const LoadedModel& loaded, const RuntimeOptions& options) {
  return RunnerFactory(loaded.model, loaded.file(), options).make();
}

std::string onlyInput(const LoadedModel& loaded) {
  std::vector<std::string> names;
  for (const Value* input : loaded.model.graph->inputs()) {
    if (!input->initializer()) names.push_back(input->name());
  }
  if (names.size() == 1) return names[0];
  const std::string list = names.empty() ? "none" : printable(join(names, ", "));
  badInput(printable(loaded.path.string()), ": say which input is meant, as NAME:VALUE; it has ", list);
}

void nameOnlyInput(InputOptions& inputs, const LoadedModel& loaded) {
  nameOnlyInput(inputs.shapes, loaded);
  nameOnlyInput(inputs.ranges, loaded);
  Strings names;
  for (const Value* input : loaded.model.graph->inputs()) {
    for (const Dim& dim : declaredDims(*input)) {
      if (dim.symbolName()) names.emplace_back(*dim.symbolName());
    }
  }
  for (const auto& [name, size] : inputs.dimensions) {
    require(std::ranges::count(names, name) > 0, printable(loaded.path.string()), ": no input has a dimension ",
            quote(name), didYouMean(name, names));
  }
}

std::vector<std::string> warningsOf(const std::vector<const LoadedModel*>& models) {
  std::vector<std::string> warnings;
  for (const LoadedModel* loaded : models)
    warnings.insert(warnings.end(), loaded->warnings.begin(), loaded->warnings.end());
  return warnings;
}

std::string_view backendLabel(BackendKind backend) {
  switch (backend) {
    case BackendKind::OpenCl: return "opencl";
    case BackendKind::Reference: return "reference";
    case BackendKind::OnnxRuntime: return "onnxruntime";
    case BackendKind::Cpu: break;
  }
  return "cpu";
}

}  // namespace onnxfold
