#pragma once

#include "passes/lower/decompositions.h"

namespace onnxfold::lower {

/// Finds nodes of the patch's opset and within the limits that do a node's work. It searches depth first: the node
/// respelled, then each of its decompositions, whose nodes are legalized in the same way.
class Legalizer {
 public:
  Legalizer(Patch& patch, const Limits& limits) : patch_(patch), limits_(limits) {}

  /// Why the node cannot stay as it is; empty if it can.
  std::string refusalOf(const Node& node) const;
  /// A value for each output that is used. Throws Unsupported with the reason.
  Operands replacementFor(const Node& node, bool mayDecompose = true);

 private:
  bool accepts(const Value& value) const;
  Operands legalizeAll(const Formula& formula, const Results& results);
  Operands folded(const Node& node, uint64_t maxGrowth);

  Patch& patch_;
  const Limits& limits_;
  /// Those under way, which their own nodes must not use again.
  std::vector<std::pair<Op, Decomposition>> active_;
  /// The refusal that ended the first attempt.
  std::string firstDeadEnd_;
  int budget_ = 1'000'000;
};

}  // namespace onnxfold::lower
