#include "core/ops/tensor_params.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/ops/params_support.h"
#include "core/ops/permutation.h"
#include "core/ops/rule_support.h"

namespace onnxfold {
namespace {

/// A list that is an attribute in old opsets, and input 1 in later ones. Empty if it is missing.
std::optional<Ints> readList(const OpView& view, std::string_view name) {
  if (!opsetHas(view.node(), Feature::ComputedParams)) return view.attributes().getInts(name);
  return view.has(1) ? view.input(1).ints() : Ints{};
}

/// Runtimes let an axis repeat where that does no harm.
std::optional<Ints> axisSet(Ints axes, std::optional<int64_t> rank) {
  for (int64_t& axis : axes) {
    const auto front = frontAxis(axis, rank, "an entry of axes");
    if (!front) return std::nullopt;
    axis = *front;
  }
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

std::optional<Ints> axesOfSizeOne(const Facts& facts) {
  if (!facts.shape) return std::nullopt;
  Ints axes;
  for (size_t axis = 0; axis < facts.shape->size(); ++axis) {
    const Dim& size = (*facts.shape)[axis];
    if (size == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else if (!provablyDifferent(size, 1)) {
      return std::nullopt;
    }
  }
  return axes;
}

std::optional<int64_t> concatRank(const OpView& view) {
  const bool quantized = view.op() == Op::QLinearConcat;
  for (size_t i = quantized ? 2 : 0; i < view.inputCount(); i += quantized ? 3 : 1) {
    if (view.input(i).shape) return view.input(i).rank();
  }
  return std::nullopt;
}

/// Below opset 6, Cast names its type as TensorProto does: "FLOAT".
std::string upperCaseName(ElementType type) {
  std::string name(typeName(type));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

ElementType typeNamed(const std::string& name) {
  for (int64_t number = 1; number <= static_cast<int64_t>(ElementType::UInt64); ++number) {
    if (upperCaseName(elementTypeFrom(number)) == name) return elementTypeFrom(number);
  }
  badInput("to is ", quote(name), ", which names no type");
}

}  // namespace

std::optional<AxisParams> AxisParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  std::optional<int64_t> axis;
  if (view.op() == Op::Concat || view.op() == Op::QLinearConcat) {
    const bool hasDefault = view.op() == Op::Concat && view.opset() < 4;
    axis = frontAxis(hasDefault ? attributes.getInt("axis", 1) : attributes.getInt("axis"), concatRank(view));
  } else {
    const auto rank = view.input(0).rank();
    const int64_t given = attributes.getInt("axis", view.op() == Op::Flatten ? 1 : 0);
    axis = view.op() == Op::Flatten && given == rank ? given : frontAxis(given, rank);
  }
  if (!axis) return std::nullopt;
  return AxisParams{*axis};
}

void AxisParams::write(NodeDraft& draft) const {
  if (draft.op == Op::Concat || draft.op == Op::QLinearConcat) {
    draft.attributes.setInt("axis", axis);
  } else {
    writeInt(draft, "axis", axis, draft.op == Op::Flatten ? 1 : 0);
  }
}

std::optional<AxesParams> AxesParams::read(const OpView& view) {
  auto axes = readList(view, "axes");
  if (!axes) return std::nullopt;
  const size_t count = axes->size();
  auto rank = view.input(0).rank();
  if (view.op() == Op::Unsqueeze) {
    require(view.has(1) || view.attributes().has("axes"), "axes is missing");
    if (rank) *rank += static_cast<int64_t>(count);
  }
  axes = view.op() == Op::Squeeze && count == 0 ? axesOfSizeOne(view.input(0)) : axisSet(*std::move(axes), rank);
  if (!axes) return std::nullopt;
  require(view.op() == Op::Squeeze || axes->size() == count, "axes lists an axis twice");
  return AxesParams{*std::move(axes)};
}

void AxesParams::write(NodeDraft& draft) const {
  if (!axes.empty()) {
    writeList(draft, "axes", axes);
    return;
  }
  // An empty list would squeeze every axis of size 1.
  draft.op = Op::Identity;
  draft.inputs.resize(1);
}

std::optional<ReduceParams> ReduceParams::read(const OpView& view) {
  auto axes = readList(view, "axes");
  if (!axes) return std::nullopt;
  const auto rank = view.input(0).rank();
  if (axes->empty() && !view.attributes().getFlag("noop_with_empty_axes", false)) {
    if (!rank) return std::nullopt;
    axes = identityPerm(*rank);
  }
  axes = axisSet(*std::move(axes), rank);
  if (!axes) return std::nullopt;
  return ReduceParams{*std::move(axes), view.attributes().getFlag("keepdims", true)};
}

void ReduceParams::write(NodeDraft& draft) const {
  writeFlag(draft, "keepdims", keepDims, true);
  draft.inputs.resize(1);
  if (!axes.empty()) {
    writeList(draft, "axes", axes);
  } else if (draft.inputs[0]->rank() != 0) {
    requireFeature(draft, Feature::ComputedParams);
    draft.attributes.setInt("noop_with_empty_axes", 1);
  }
}

std::optional<ArgParams> ArgParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  const auto axis = frontAxis(attributes.getInt("axis", 0), view.input(0).rank());
  if (!axis) return std::nullopt;
  return ArgParams{*axis, attributes.getFlag("keepdims", true), attributes.getFlag("select_last_index", false)};
}

void ArgParams::write(NodeDraft& draft) const {
  if (selectLast) requireFeature(draft, Feature::SelectLast);
  writeInt(draft, "axis", axis);
  writeFlag(draft, "keepdims", keepDims, true);
  writeFlag(draft, "select_last_index", selectLast);
}

std::optional<TransposeParams> TransposeParams::read(const OpView& view) {
  const auto rank = view.input(0).rank();
  Ints perm = view.attributes().getInts("perm");
  if (perm.empty()) {
    if (!rank) return std::nullopt;
    const Ints axes = identityPerm(*rank);
    return TransposeParams{{axes.rbegin(), axes.rend()}};
  }
  const int64_t count = rank.value_or(std::ssize(perm));
  Ints sorted = perm;
  std::sort(sorted.begin(), sorted.end());
  require(sorted == identityPerm(count), "perm is ", perm, ", which is no permutation of ", count, " axes");
  return TransposeParams{std::move(perm)};
}

void TransposeParams::write(NodeDraft& draft) const {
  if (!perm.empty()) draft.attributes.setInts("perm", perm);
}

std::optional<ReshapeParams> ReshapeParams::read(const OpView& view) {
  auto target = view.opset() < 5 ? view.attributes().getInts("shape") : view.input(1).ints();
  if (!target) return std::nullopt;
  return ReshapeParams{*std::move(target), allowsZero(view)};
}

bool ReshapeParams::allowsZero(const OpView& view) { return view.attributes().getFlag("allowzero", false); }

void ReshapeParams::write(NodeDraft& draft) const {
  writeList(draft, "shape", target);
  if (!allowZero || std::find(target.begin(), target.end(), 0) == target.end()) return;
  requireFeature(draft, Feature::AllowZero);
  draft.attributes.setInt("allowzero", 1);
}

std::optional<CastParams> CastParams::read(const OpView& view) {
  constexpr std::array<std::string_view, 3> kRoundModes = {"up", "down", "nearest"};
  const Attributes& attributes = view.attributes();
  ElementType to = ElementType::Undefined;
  if (view.op() == Op::CastLike) {
    to = view.input(1).type;
    if (to == ElementType::Undefined) return std::nullopt;
  } else {
    to = view.opset() < 6 ? typeNamed(attributes.getString("to", "")) : elementTypeFrom(attributes.getInt("to"));
    require(to != ElementType::Undefined, "to is 0, which names no type");
  }
  return CastParams{to, attributes.getFlag("saturate", true),
                    std::string(kRoundModes[readChoice(view, "round_mode", kRoundModes)])};
}

void CastParams::write(NodeDraft& draft) const {
  if (draft.op == Op::Cast && draft.opset < 6) draft.attributes.setString("to", upperCaseName(to));
  if (draft.op == Op::Cast && draft.opset >= 6) draft.attributes.setInt("to", static_cast<int64_t>(to));
  writeFlag(draft, "saturate", saturate, true);
  if (roundMode != "up") draft.attributes.setString("round_mode", roundMode);
}

std::optional<ShapeParams> ShapeParams::read(const OpView& view) {
  const auto rank = view.input(0).rank();
  if (!rank) return std::nullopt;
  const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + *rank : axis, 0, *rank); };
  const int64_t start = clamped(view.attributes().getInt("start", 0));
  return ShapeParams{start, std::max(start, clamped(view.attributes().getInt("end", *rank)))};
}

void ShapeParams::write(NodeDraft& draft) const {
  const bool toTheEnd = draft.inputs.at(0)->rank() == end;
  if (start != 0 || !toTheEnd) requireFeature(draft, Feature::AxisRange);
  writeInt(draft, "start", start);
  if (!toTheEnd) draft.attributes.setInt("end", end);
}

std::optional<BlockParams> BlockParams::read(const OpView& view) {
  constexpr std::array<std::string_view, 2> kModes = {"DCR", "CRD"};
  const int64_t size = view.attributes().getInt("blocksize");
  require(size >= 1 && size < (int64_t{1} << 31), "blocksize is ", size, ", but must lie between 1 and 2^31");
  const bool hasMode = view.op() == Op::DepthToSpace || opsetHas(view.node(), Feature::CrdMode);
  return BlockParams{size, hasMode && readChoice(view, "mode", kModes) == 1};
}

void BlockParams::write(NodeDraft& draft) const {
  draft.attributes.setInt("blocksize", blockSize);
  if (!channelsFirst) return;
  requireFeature(draft, Feature::CrdMode);
  draft.attributes.setString("mode", "CRD");
}

std::optional<BinaryParams> BinaryParams::read(const OpView& view) {
  constexpr std::array<std::string_view, 2> kDirections = {"RIGHT", "LEFT"};
  const Attributes& attributes = view.attributes();
  BinaryParams params;
  if (view.opset() < 7 && attributes.has("axis") && attributes.getFlag("broadcast", false)) {
    params.legacyAxis = frontAxis(attributes.getInt("axis"), view.input(0).rank());
    if (!params.legacyAxis) return std::nullopt;
  }
  params.fmod = attributes.getFlag("fmod", false);
  if (view.op() == Op::BitShift) {
    require(attributes.has("direction"), "the attribute direction is missing");
    params.shiftLeft = readChoice(view, "direction", kDirections) == 1;
  }
  return params;
}

std::optional<ConstantOfShapeParams> ConstantOfShapeParams::read(const OpView& view) {
  const Tensor value = view.attributes().getTensor("value");
  if (!value) return ConstantOfShapeParams{Tensor::scalar(ElementType::Float, 0)};
  require(value.size() == 1, "value must have one element, but has ", value.size());
  return ConstantOfShapeParams{value.reshaped({})};
}

void ConstantOfShapeParams::write(NodeDraft& draft) const { draft.attributes.setTensor("value", value.reshaped({1})); }

}  // namespace onnxfold
