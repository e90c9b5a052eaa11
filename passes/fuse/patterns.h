#pragma once

#include "passes/match/values.h"

/// Operators that exporters write out. Each matcher takes the last node, and wants all inner values to itself.
namespace onnxfold::fuse {

struct Gelu {
  const Value* input = nullptr;
  bool approximate = false;
};
std::optional<Gelu> matchGelu(const Node& root);

/// x * Sigmoid(alpha * x).
struct Swish {
  const Value* input = nullptr;
  double alpha = 1;
};
std::optional<Swish> matchSwish(const Node& root);

/// A layer normalization, or without `centered` an RMS one, over any axes of an input of known rank.
struct Normalization {
  const Value* input = nullptr;
  Ints axes;
  float epsilon = 0;
  bool centered = true;
  /// Null if there is none. They broadcast into the input.
  const Value *scale = nullptr, *bias = nullptr;
  const Node* last = nullptr;
  /// How many of the input's uses belong to the pattern.
  size_t reads = 0;
};
/// The root is the node that normalizes; a scale and a bias are taken only where they are mixed in before it.
std::optional<Normalization> matchNormalization(const Node& root);
/// Also takes the Mul and the Add after it, where they have the shape of the normalized axes.
void takeScaleAndBias(Normalization& norm);
/// A scale or bias in the shape of the normalized axes, which are the last ones. Null if it does not have that size.
const Value* asNormParameter(Patch& patch, const Value& parameter, const Normalization& norm);

/// Softmax(scale * Q K' + mask) V on tensors of shape [batch, heads, length, size].
struct Attention {
  const Value *query = nullptr, *transposedKey = nullptr, *value = nullptr;
  /// Null, numbers to add, or bools that say what takes part.
  const Value* mask = nullptr;
  double scale = 1;
};
std::optional<Attention> matchAttention(const Node& root);
/// The tensor [batch, length, heads * size] that was cut into these heads, or null.
const Value* addMergedHeads(Patch& patch, const Value& heads);
/// The Reshape that, after a Transpose, merges the heads again, or null.
const Node* headMerger(const Value& heads);
/// The mask with one row per query and one column per key, which ONNX Runtime's kernels want, and with at least this
/// rank.
const Value& addFullMask(Patch& patch, const Attention& attention, int64_t rank);

/// If the nodes from `root` back to the inputs are read by nothing else: how often they read the first input.
std::optional<size_t> ownsInnerValues(const Node& root, const Operands& inputs);
/// `value` with this rank, and repeated along `axis` as often as `like` is long on `likeAxis`.
const Value& addExpand(Patch& patch, const Value& value, size_t rank, size_t axis, const Value& like, int64_t likeAxis);

}  // namespace onnxfold::fuse
