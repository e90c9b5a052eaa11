#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runtime/backend/runner.h"

namespace onnxfold {

struct InputOptions {
  bool hasSamples() const { return !files.empty() || !testData.empty(); }

  /// --test-shape and --input-range, by input name.
  std::map<std::string, Shape> shapes;
  std::map<std::string, std::pair<double, double>> ranges;
  /// --input, as typed: NAME=FILE, FILE.npz, a folder of samples, or FILE for a model with one input.
  std::vector<std::string> files;
  /// --test-data: a folder with input_0.pb, ….
  std::filesystem::path testData;
  uint64_t seed = 0;
};

struct Sample {
  /// Where it came from, with the shapes: "generated, image=1x3x224x224".
  std::string label;
  Feed feed;
  /// False if the user gave all of its tensors.
  bool generated = true;
};

/// The user's samples, completed with generated inputs; one generated sample if the user gave none.
/// The model needs its facts (`inferFacts`). Throws BadInput for a name, type or shape that does not fit.
std::vector<Sample> makeSamples(const Model& model, const InputOptions& options);

/// Generated inputs that the graph accepts. `attempt` picks the sizes of dynamic dimensions: 0 gives those of
/// `options.shapes` or usual ones, 1 and up other and odd ones. Inputs in `given` are kept.
Sample generateSample(const Model& model, const InputOptions& options, int attempt, Feed given = {});
/// The shapes that attempt 0 would give, by input name, without making a tensor.
std::map<std::string, Shape> generatedShapes(const Model& model, const InputOptions& options);

}  // namespace onnxfold
