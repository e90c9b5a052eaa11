#pragma once

#include <numbers>

#include "passes/fuse/fuse.h"

/// Operators that exporters write out, and that more than one pass looks for.
namespace onnxfold::fuse {

struct GeluPattern {
  Pattern x;
  Pattern exact = Gated(x, Erf(Polynomial(x, about(1 / std::numbers::sqrt2))), 0.5, 0.5);
  static constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Pattern approximate = Gated(x, Tanh(Polynomial(x, about(kSlope), 0, about(0.044715 * kSlope))), 0.5, 0.5);
  Pattern any = exact | approximate;
};
bool endsGelu(const Node& node);

/// Swish, which with an alpha of 1 is SiLU, as an operator of either domain.
Rule swishRule(std::string_view name, Op op);

/// A layer normalization, or without `centered` an RMS one, over any axes of an input of known rank.
struct Normalization {
  const Value* input = nullptr;
  Ints axes;
  float epsilon = 0;
  bool centered = true;
  /// Null if there is none. They broadcast into the input.
  const Value *scale = nullptr, *bias = nullptr;
  const Node* last = nullptr;
  /// Nothing else reads the input.
  bool ownsInput = false;
};
/// The root is the node that normalizes; a scale and a bias are taken only where they are mixed in before it.
/// With `takesNodes`, it may also be a LayerNormalization or RMSNormalization.
Rule normRule(std::string_view name, const std::function<Outcome(Normalization, Patch&)>& rewrite,
              bool takesNodes = false);
bool endsNormOfLastAxis(const Node& node);
/// Also takes the Mul and the Add after a written-out one, where they have the shape of the normalized axes.
void takeScaleAndBias(Normalization& norm);
/// A scale or bias in the shape of the normalized axes, which are the last ones. Null if it does not have that size.
const Value* asNormParameter(Patch& patch, const Value& parameter, const Normalization& norm);

/// Softmax(scale * Q K' + mask) V on tensors of shape [batch, heads, length, size].
struct AttentionInputs {
  const Value *query = nullptr, *transposedKey = nullptr, *value = nullptr;
  /// Null, numbers to add, or bools that say what takes part.
  const Value* mask = nullptr;
  double scale = 1;
  /// PyTorch's guard follows the Softmax: a row that hides all keys with minus infinity gives zeros, not NaN.
  bool isGuarded = false;
};
/// Whatever looks like attention but does not match is a near miss.
Rule attentionRule(std::string_view name, const std::function<Outcome(AttentionInputs, const Node&, Patch&)>& rewrite);
/// An ordinary number in a mask lies above this.
constexpr double kOrdinaryMask = -5e4;
/// Whether it holds only minus infinity and ordinary numbers, as a boolean mask stands for.
bool hidesOnlyByInfinity(const Value& mask);
/// The heads of which these repeat each one several times, or null.
const Value* unrepeatedHeads(const Value& heads);
/// The tensor [batch, length, heads * size] that was cut into these heads, or null.
const Value* addMergedHeads(Patch& patch, const Value& heads);
/// The Reshape that, after a Transpose, merges the heads again, or null.
const Node* headMerger(const Value& heads);
/// The mask with one row per query and one column per key, which ONNX Runtime's kernels want, and with at least this
/// rank.
const Value& addFullMask(Patch& patch, const AttentionInputs& attention, int64_t rank);

}  // namespace onnxfold::fuse
