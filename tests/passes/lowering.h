#pragma once

#include "tests/passes/text_case.h"

namespace onnxfold::test {

inline Limits atOpset(int opset) { return {.minOpset = opset, .maxOpset = opset}; }

struct Lowered {
  /// The operators in order.
  std::string operators() const;

  /// As it was read back from its bytes.
  Model model;
  /// The first misfit's message; empty if the model fits.
  std::string refusal;
};

/// With `simplifies`, the default passes run too. A result that fits must satisfy ONNX's checker, and give the
/// original's outputs for each feed.
Lowered lowerAndCompare(const Model& original, const std::vector<Feed>& feeds, const Limits& limits, bool simplifies);

}  // namespace onnxfold::test
