#pragma once

#include "passes/match/values.h"

/// Runs of consecutive elements along one axis, whichever operator cuts them out.
namespace onnxfold::shapes {

/// Of a Split or a Concat with more parts, rules look at the whole but not at each part: that would be quadratic.
constexpr size_t kMaxParts = 64;

struct Piece {
  /// Of a Slice along one axis, a Gather of a list of consecutive indices, or a Split. The axis has a static size.
  static std::optional<Piece> of(const Value& value);

  int64_t end() const { return start + count; }
  int64_t axisSize() const { return (*source->shape())[axis].value(); }
  bool sharesAxisWith(const Piece& other) const { return source == other.source && axis == other.axis; }
  /// The source itself if the piece is all of it, else a Slice.
  const Value& cut(Patch& patch) const;

  const Value* source = nullptr;
  int64_t axis = 0, start = 0, count = 0;
};

/// The axis and the one index of a Gather that drops its axis, counted from the front.
std::optional<Piece> pickedElement(const Node& gather);
/// Whether runtimes agree on a Slice with constant bounds. They do not on a backward one that ends far past its axis.
bool isPlainSlice(const SliceParams& params);
const Value& addGather(Patch& patch, const Value& data, int64_t axis, const Ints& indices, const Shape& shape);

}  // namespace onnxfold::shapes
