#pragma once

#include "core/ir/graph.h"

/// The places where a graph does one thing below some number and another above it.
namespace onnxfold {

struct Thresholds {
  /// The input that is held against them.
  size_t input = 0;
  std::vector<double> values;
};

bool isComparison(const Node& node);
/// Of a comparison with a constant, of a Clip, and of other operators with a kink. No values if there are none.
Thresholds thresholdsOf(const Node& node);

/// Numbers for a graph input that lie at or beside the thresholds which it meets through simple steps.
std::vector<double> landmarksOf(const Value& input);

}  // namespace onnxfold
