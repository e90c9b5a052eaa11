#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/backend/runner.h"
#include "tool/driver/run/images.h"

namespace onnxfold {

struct InputOptions {
  bool hasSamples() const { return !files.empty() || !tensors.empty() || !testData.empty(); }

  /// --test-shape and --input-range, by input name. The name "" stands for the only input.
  std::map<std::string, Shape> shapes;
  std::map<std::string, std::pair<double, double>> ranges;
  /// --input, as typed: NAME=FILE, FILE.npz, a folder of samples, or FILE for a model with one input.
  std::vector<std::string> files;
  /// --test-data: a folder with input_0.pb, ….
  std::filesystem::path testData;
  uint64_t seed = 0;
  /// Inputs in memory. Each counts as a NAME=FILE before those of `files`.
  std::map<std::string, Tensor> tensors;
  ImageOptions images;
  /// --dim: the sizes of named dimensions.
  std::map<std::string, int64_t> dimensions;
};

struct Sample {
  /// Where it came from, with the shapes: "generated, image=1x3x224x224".
  std::string label;
  Feed feed;
  /// False if the user gave all of its tensors.
  bool generated = true;
  /// The inputs that the user did not give.
  std::vector<std::string> filledIn;
};

/// Each reads its sample when it is called, so that a list of them takes next to no memory.
using Samples = std::vector<std::function<Sample()>>;

/// The user's samples, completed with generated inputs; one generated sample if the user gave none.
/// The model needs its facts (`inferFacts`), and must outlive them. Throws BadInput for a name, type or shape that does
/// not fit.
Samples makeSamples(const Model& model, const InputOptions& options);
/// A sample for each row, if all tensors have the same batch and the model takes any. Otherwise just this one.
Samples splitBatch(const Model& model, const std::function<Sample()>& sample);

}  // namespace onnxfold
