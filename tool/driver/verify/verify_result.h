#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tool/driver/outline/graph_outline.h"

namespace onnxfold {

enum class VerifyStatus { Passed, Failed, Skipped, Unsupported };

/// The worst that was seen of one tensor, over all samples.
struct TensorDifference {
  void include(const TensorDifference& other) {
    if (matches && !other.note.empty()) note = other.note;
    matches = matches && other.matches;
    maxAbsError = std::max(maxAbsError, other.maxAbsError);
    maxRelError = std::max(maxRelError, other.maxRelError);
    excess = std::max(excess, other.excess);
    noise = std::max(noise, other.noise);
  }

  std::string name;
  bool matches = true;
  /// The relative error is a share of the tensor's largest value. Both are infinite where shapes or NaNs differ.
  double maxAbsError = 0, maxRelError = 0;
  /// What differs, or why the comparison shows little; may be empty.
  std::string note;
  /// 0 within the type's precision. Beyond it, the error as a multiple of what the measured noise explains.
  double excess = 0;
  /// How far rounding alone moved the first model's tensor; 0 where that was not needed.
  double noise = 0;
  /// It differs only by an offset for each row, which the Softmax after it removes.
  bool isShifted = false;
};

/// The worst that was seen of a tensor that both models compute.
struct LayerError {
  /// As the second model has them.
  std::string tensor, node, op;
  double maxRelError = 0;
};

struct Divergence {
  std::string tensor, node, op;
  /// The sample, and what differs.
  std::string detail;
};

/// Greedy decoding, in which each model is fed its own cache.
struct Generation {
  /// For each step, a token for each row of the batch. They end with the first step that differs.
  std::vector<std::vector<int64_t>> first, second;

  bool agrees() const { return first == second; }
};

/// Over all samples together. For integers the cosine is the share of equal elements, and there is no SQNR.
struct OutputAccuracy {
  std::string name;
  double cosine = 1;
  /// In decibels; infinite without any error.
  std::optional<double> sqnr;
  /// The share of rows with the same largest element.
  std::optional<double> agreement;
  /// For a decoder's logits: in nats per token.
  std::optional<double> klDivergence;
  /// For a list of detections: the share of all boxes that have a counterpart.
  std::optional<double> matchedBoxes;
  /// It is handed to the next step, so its error counts through the logits, and not by itself.
  bool isCache = false;
};

struct LayerAccuracy {
  std::string tensor, node, op;
  /// With the errors of all layers before it, and with exact inputs.
  double sqnr = 0, ownSqnr = 0;
  /// By how much its own error alone lowers the worst cosine.
  double loss = 0;
};

struct Accuracy {
  /// Null if there is no output.
  const OutputAccuracy* worst() const {
    const auto found = std::ranges::min_element(
        outputs, {}, [](const OutputAccuracy& each) { return each.isCache ? 2 : each.cosine; });
    return found != outputs.end() ? &*found : nullptr;
  }
  double cosine() const { return outputs.empty() ? 1 : worst()->cosine; }

  /// An output that joins unlike scales is followed by its parts, such as "y[:, 4:84]".
  std::vector<OutputAccuracy> outputs;
  /// Those with an error of their own, in the order of the graph.
  std::vector<LayerAccuracy> layers;
  size_t samples = 0;
  bool isOnGeneratedSamples = false;
  /// If set, it has decided the verification's status.
  std::optional<double> minCosine;
};

struct VerifyResult {
  VerifyStatus status = VerifyStatus::Skipped;
  /// One sentence on why it failed or could not be done.
  std::string reason;
  /// Where it passed: what was not shown, one clause each. They belong in the verdict.
  std::vector<std::string> caveats;
  /// Where it passed: it did not show that all that was compared matches, and so must not be called verified.
  bool isPartial = false;
  std::vector<TensorDifference> outputs;
  std::optional<Divergence> firstDivergence;
  /// In the order of the second model.
  std::vector<LayerError> layerErrors;
  /// One sentence each. Any of them fails the verification.
  std::vector<std::string> interfaceChanges;
  /// The labels of the samples that ran.
  std::vector<std::string> samples;
  /// Those that matched. The others have one name but other contents, which reach no output.
  size_t innerTensorsCompared = 0, innerTensorsDiffering = 0;
  /// Operators that could not run. If any, the regions around them were compared on their own.
  std::vector<std::string> bypassedOperators;
  /// Of the last prompt.
  std::optional<Generation> generation;
  std::optional<Accuracy> accuracy;
  std::vector<std::string> notes;
  std::string backend, device;
  double ms = 0;
  /// From loading the models.
  std::vector<std::string> warnings;
  /// Both, if the option `outline` asks for them.
  std::vector<GraphOutline> graphs;
};

}  // namespace onnxfold
