#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/progress.h"
#include "core/ir/model.h"

namespace onnxfold {

/// A model's file, or the contents of such a file in memory.
struct ModelSource {
  /// For a model in memory, the name that messages give it.
  std::filesystem::path path;
  /// Weights point into them, so they must outlive all that is loaded. They can refer to no external data.
  std::optional<std::string_view> bytes;
};

struct LoadedModel {
  /// Empty if no file holds the model as it is.
  std::filesystem::path file() const { return matchesFile ? path : std::filesystem::path(); }

  /// Sorted, with the facts of inputs and constants only: see `inferFacts`.
  Model model;
  std::filesystem::path path;
  /// The external data files that it uses, with links resolved.
  std::vector<std::filesystem::path> dataFiles;
  /// Of the model and its data files together.
  uint64_t bytes = 0;
  /// What was odd but could be read, one sentence each.
  std::vector<std::string> warnings;
  /// False for a model from memory, and for one that was edited since.
  bool matchesFile = false;
};

/// Reads a binary model, or ONNX's text syntax. Weights are mapped, not copied. Errors name the file.
LoadedModel loadModel(const ModelSource& source);
inline LoadedModel loadModel(const std::filesystem::path& path) { return loadModel(ModelSource{path}); }
/// A model in ONNX's text syntax.
Model parseModel(std::string_view text);
/// ONNX's text syntax. With `abbreviate`, large weights are left out, and the text does not load again.
std::string printModel(const Model& model, bool abbreviate = false);

enum class ExternalData { Auto, Always, Never };

struct SaveOptions {
  ExternalData externalData = ExternalData::Auto;
  /// Where the model came from, if from a file: Auto follows it, and its data is not overwritten while it needs it.
  /// Nor is the data of any model in the destination's folder.
  const LoadedModel* source = nullptr;
  Progress progress;
};

/// A model that is written beside its destination under temporary names. Unless committed, it leaves nothing.
class StagedModel {
 public:
  /// Sorts the model and makes its names unique first. The extension of `destination` picks the form.
  StagedModel(Model& model, const std::filesystem::path& destination, const SaveOptions& options);
  ~StagedModel();

  /// Where the model is until `commit`.
  const std::filesystem::path& temporaryPath() const;
  /// The model as the written bytes have it.
  LoadedModel loadBack() const;
  /// Of the model and its data together.
  uint64_t bytes() const;
  /// Replaces the destination atomically, data file included. Gives the files that make up the model.
  std::vector<std::filesystem::path> commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Stages and commits.
std::vector<std::filesystem::path> saveModel(Model& model, const std::filesystem::path& destination,
                                             const SaveOptions& options = {});
/// The bytes of a binary model without external data. Throws Unsupported above protobuf's limit of 2 GiB.
std::string serializeModel(Model& model);
/// The size that saving would give, without writing or computing any weight.
uint64_t savedSize(Model& model);

}  // namespace onnxfold
