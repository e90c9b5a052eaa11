#pragma once

#include <vector>

#include "passes/match/values.h"

namespace onnxfold::weights {

using Numbers = std::vector<double>;

/// (x - mean) * scale is exact near the mean, where x * scale - mean * scale loses as many digits as the last term has.
constexpr double kLargestMovedShift = 512;

/// x * scale + shift, with one pair for the whole tensor or one for each index of an axis.
struct Affine {
  size_t size() const { return scale.size(); }
  bool scales() const;
  bool shifts() const;
  bool isAlong(int64_t wanted) const { return !axis || *axis == wanted; }
  /// With one pair per index, where it had one for all.
  Affine spread(int64_t along, int64_t count) const;
  /// This and then `next`. Nothing if their axes differ, or if the shifts cancel in a way that rounds on purpose.
  std::optional<Affine> then(const Affine& next, ElementType type) const;

  Numbers scale = {1}, shift = {0};
  std::optional<int64_t> axis;
};

/// A node that applies an Affine to a floating-point tensor of known rank, and keeps its shape.
struct AffineNode {
  static std::optional<AffineNode> of(const Node* node);

  const Node* node = nullptr;
  const Value* input = nullptr;
  Affine affine;
};

/// The operators that can be an AffineNode.
std::vector<Op> affineOps();
/// Whether the type holds each number as a finite one.
bool fitsIn(const Numbers& numbers, ElementType type);
/// A constant that broadcasts along `axis` of `value`.
const Value& constantAlong(Patch& patch, const Numbers& numbers, const Value& value, std::optional<int64_t> axis);

}  // namespace onnxfold::weights
