#include "passes/match/pieces.h"

#include <algorithm>
#include <limits>

namespace onnxfold::shapes {
namespace {

std::optional<int64_t> staticSize(const Value& value, int64_t axis) {
  const auto size = value.facts().dim(axis);
  return size ? size->constant() : std::nullopt;
}

std::optional<Piece> pieceOfSlice(const Node& slice) {
  const auto params = tryRead<SliceParams>(slice);
  const Value& source = slice.input(0);
  if (!params || !source.shape()) return std::nullopt;
  std::optional<Piece> piece;
  for (const SliceParams::Axis& axis : params->axes) {
    const Dim& size = (*source.shape())[axis.axis];
    const SliceSpan span = axis.resolve(size);
    if (span.step == 1 && span.count == size) continue;
    if (piece || span.step != 1 || !size.isConstant() || !span.start.isConstant() || !span.count.isConstant())
      return std::nullopt;
    piece = Piece{&source, axis.axis, span.start.value(), span.count.value()};
  }
  return piece;
}

std::optional<Piece> pieceOfSplit(const Node& split, size_t output) {
  const auto params = split.outputCount() <= kMaxParts ? tryRead<SplitParams>(split) : std::nullopt;
  const auto sizes = params ? toNumbers(params->sizes) : std::nullopt;
  if (!sizes || !staticSize(split.input(0), params->axis)) return std::nullopt;
  Piece piece{&split.input(0), params->axis, 0, (*sizes)[output]};
  for (size_t i = 0; i < output; ++i) piece.start += (*sizes)[i];
  return piece;
}

std::optional<Piece> pieceOfGather(const Node& gather, int64_t indexRank) {
  const Tensor* indices = gather.constantInput(1);
  if (indices == nullptr || indices->rank() != indexRank || indices->size() == 0) return std::nullopt;
  const auto params = tryRead<AxisParams>(gather);
  const auto size = params ? staticSize(gather.input(0), params->axis) : std::nullopt;
  if (!size) return std::nullopt;
  const auto at = [&](int64_t i) { return indices->intAt(i) < 0 ? indices->intAt(i) + *size : indices->intAt(i); };
  if (at(0) < 0 || at(0) > *size - indices->size()) return std::nullopt;
  for (int64_t i = 1; i < indices->size(); ++i) {
    if (at(i) != at(0) + i) return std::nullopt;
  }
  return Piece{&gather.input(0), params->axis, at(0), indices->size()};
}

}  // namespace

std::optional<Piece> Piece::of(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr) return std::nullopt;
  if (node->is(Op::Slice)) return pieceOfSlice(*node);
  if (node->is(Op::Split)) return pieceOfSplit(*node, value.outputIndex());
  return node->is(Op::Gather) ? pieceOfGather(*node, 1) : std::nullopt;
}

const Value& Piece::cut(Patch& patch) const {
  if (count == axisSize()) return *source;
  return patch.add(Op::Slice, {source}, SliceParams{{{axis, start, end()}}});
}

std::optional<Piece> pickedElement(const Node& gather) {
  return gather.is(Op::Gather) ? pieceOfGather(gather, 0) : std::nullopt;
}

bool isPlainSlice(const SliceParams& params) {
  return std::all_of(params.axes.begin(), params.axes.end(), [](const SliceParams::Axis& axis) {
    return axis.start.isConstant() && axis.end.isConstant() &&
           (axis.step > 0 || axis.end.value() < std::numeric_limits<int32_t>::max());
  });
}

const Value& addGather(Patch& patch, const Value& data, int64_t axis, const Ints& indices, const Shape& shape) {
  return patch.add(Op::Gather, {&data, &patch.constant(Tensor::ofInts(ElementType::Int64, shape, indices))},
                   AxisParams{axis});
}

}  // namespace onnxfold::shapes
