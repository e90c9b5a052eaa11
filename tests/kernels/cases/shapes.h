#pragma once

#include "tests/kernels/harness/kernel_case.h"

namespace onnxfold {

/// Small sizes, and one that may span several vectors.
inline Shape anyShape(Trial& trial, int64_t rank, int64_t longest = 90) {
  Shape shape(rank);
  for (int64_t& size : shape) size = trial.between(1, 5);
  if (rank > 0) shape[trial.between(0, rank - 1)] = trial.between(1, longest);
  return shape;
}

/// A shape that broadcasts to `shape`.
inline Shape broadcastable(Trial& trial, Shape shape) {
  if (trial.chance(0.3)) return shape;
  for (int64_t& size : shape) size = trial.chance(0.4) ? 1 : size;
  shape.erase(shape.begin(), shape.begin() + (trial.chance(0.5) ? 0 : trial.between(0, std::ssize(shape))));
  return shape;
}

inline ElementType mostlyFloat(Trial& trial) { return trial.chance(0.15) ? ElementType::Float16 : ElementType::Float; }

/// The node, with attributes as ONNX spells them.
inline const Node& addWith(Trial& trial, Op op, const Operands& inputs, const Attributes& attributes,
                           size_t outputs = 1) {
  NodeDraft draft = trial.graph.draft(op, inputs);
  draft.attributes = attributes;
  draft.outputs = outputs;
  return trial.graph.addNode(std::move(draft));
}

}  // namespace onnxfold
