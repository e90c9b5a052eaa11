#pragma once

#include <memory>
#include <string_view>

#include "core/base/stopwatch.h"
#include "io/naming_file.h"
#include "io/onnx/model_file.h"
#include "tool/driver/run/inputs.h"

/// The first steps of every use case that runs a model.
namespace onnxfold {

/// Makes runners for a model, which must outlive it and them. ONNX Runtime loads only files, so for that backend a
/// model without one is written to a temporary file, which goes with the factory.
class RunnerFactory {
 public:
  /// `file` is empty if no file holds the model as it is.
  RunnerFactory(const Model& model, const std::filesystem::path& file, RuntimeOptions options);

  std::unique_ptr<Runner> make() const;

 private:
  const Model& model_;
  RuntimeOptions options_;
  std::unique_ptr<StagedModel> staged_;
};

std::unique_ptr<Runner> openRunner(const LoadedModel& loaded, const RuntimeOptions& options);

/// The name of the only input that has no default. Throws BadInput if there are none or several.
std::string onlyInput(const LoadedModel& loaded);

/// Gives the entry that has no name to the model's only input.
template <class Entry>
void nameOnlyInput(std::map<std::string, Entry>& byInput, const LoadedModel& loaded) {
  if (auto entry = byInput.extract("")) byInput[onlyInput(loaded)] = std::move(entry.mapped());
}

/// Both shapes and ranges.
void nameOnlyInput(InputOptions& inputs, const LoadedModel& loaded);

/// Those from loading, in order.
std::vector<std::string> warningsOf(const std::vector<const LoadedModel*>& models);
/// As --backend spells it.
std::string_view backendLabel(BackendKind backend);

}  // namespace onnxfold
