#include "tool/driver/run/open_model.h"

#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "runtime/session/session.h"

namespace onnxfold {

LoadedModel openModel(const std::filesystem::path& path) {
  LoadedModel loaded = loadModel(path);
  namingFile(path, [&] { inferFacts(loaded.model, &onnxSchemas()); });
  return loaded;
}

std::unique_ptr<Runner> openRunner(const LoadedModel& loaded, RuntimeOptions options) {
  options.modelPath = loaded.path.string();
  options.schemas = &onnxSchemas();
  return makeRunner(loaded.model, options);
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
