#pragma once

#include "core/ir/graph.h"

/// The places where a graph does one thing below some number and another above it.
namespace onnxfold {

struct Thresholds {
  /// The node's operator, or the activation that is fused into it.
  Op op = Op::Unknown;
  /// The input that is held against them. A fused activation has none.
  std::optional<size_t> input;
  std::vector<double> values;
};

bool isComparison(const Node& node);
/// Whether the size of its result depends on which elements pass.
bool selects(const Node& node);
/// The one number of a constant input, also behind a Cast.
std::optional<double> constantAt(const Node& node, size_t index);
/// Of a comparison with a constant, of a Clip, and of other operators that bend or level off. No values if there are
/// none.
Thresholds thresholdsOf(const Node& node);

/// Numbers for a graph input that lie at or beside the thresholds which it meets through simple steps.
std::vector<double> boundaryValuesOf(const Value& input);

}  // namespace onnxfold
