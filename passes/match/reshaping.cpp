#include "passes/match/reshaping.h"

#include <algorithm>

#include "core/sym/analysis.h"

namespace onnxfold::shapes {
namespace {

/// The axes of size 1 that `longer` has beyond `shorter`, if that is all that tells them apart.
std::optional<Ints> extraOnes(const Dims& shorter, const Dims& longer) {
  Ints axes;
  size_t matched = 0;
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (matched < shorter.size() && provablyEqual(shorter[matched], longer[axis])) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

std::optional<int64_t> flatteningAxis(const Dims& from, const Dims& to) {
  for (auto middle = from.begin(); to.size() == 2 && middle != from.end(); ++middle) {
    if (product(Dims(from.begin(), middle)) == to[0] && product(Dims(middle, from.end())) == to[1])
      return middle - from.begin();
  }
  return std::nullopt;
}

/// Whether a Reshape's target means the same for another input: wherever it may be 0, it copies the same size.
bool targetCarriesOver(const Node& reshape, const Value& other) {
  const Facts& target = reshape.input(1).facts();
  if (ReshapeParams::allowsZero(reshape) || target.range.low > 0) return true;
  if (!target.elements) return false;
  const auto& before = reshape.input(0).shape();
  const auto& after = reshape.output().shape();
  for (size_t axis = 0; axis < target.elements->size(); ++axis) {
    const Dim& size = (*target.elements)[axis];
    const auto copied = other.facts().dim(static_cast<int64_t>(axis));
    if (provablyDifferent(size, 0)) continue;
    if (!copied) return false;
    const bool copiesAlike = before && axis < before->size() && provablyEqual((*before)[axis], *copied);
    const bool copiesZero = after && (*after)[axis] == size && zeroImpliesZero(size, *copied);
    if (!copiesAlike && !copiesZero) return false;
  }
  return true;
}

}  // namespace

const std::vector<Op>& reshapingOps() {
  static const std::vector<Op> ops = {Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze};
  return ops;
}

bool isReshaping(const Node* node) { return node != nullptr && !node->is(Op::Identity) && hasTrait(*node, kReshaping); }

bool prependsOnes(const Node* node) {
  if (!isReshaping(node) || !node->input(0).shape() || node->output().rank() <= node->input(0).rank()) return false;
  Dims padded = *node->input(0).shape();
  padded.insert(padded.begin(), *node->output().rank() - padded.size(), 1);
  return provablyEqual(padded, *node->output().shape());
}

Dim nonZeroSize(const Node& reshaping) {
  if (!reshaping.is(Op::Reshape) || !reshaping.hasInput(1) || !reshaping.output().shape()) return 1;
  const auto& target = reshaping.input(1).facts().elements;
  Dims others = *reshaping.output().shape();
  if (!target || target->size() != others.size()) return 1;
  const auto open = std::find(target->begin(), target->end(), Dim(-1));
  if (open == target->end()) return 1;
  others.erase(others.begin() + (open - target->begin()));
  return product(others);
}

std::optional<ReshapeParams> constantTarget(const std::optional<Dims>& from, const Dims& to, const Dim& nonZero,
                                            int opset) {
  if (const auto sizes = toNumbers(to); sizes && opset >= firstOpset(Op::Reshape, Feature::AllowZero))
    return ReshapeParams{*sizes, true};
  ReshapeParams params;
  Dim stated = 1;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool positive = to[axis].isConstant() && to[axis].value() > 0;
    const bool copied = from && axis < from->size() && provablyEqual((*from)[axis], to[axis]);
    params.target.push_back(positive ? to[axis].value() : copied ? 0 : -1);
    if (positive || copied) stated = stated * to[axis];
  }
  const auto open = std::count(params.target.begin(), params.target.end(), -1);
  if (open > 1 || (open == 1 && !zeroImpliesZero(stated, provablyDifferent(nonZero, 0) ? 1 : nonZero)))
    return std::nullopt;
  return params;
}

const Value* reshapeTo(Patch& patch, const Value& value, const Dims& shape, const Dim& nonZero) {
  if (const auto& own = value.shape()) {
    if (provablyEqual(*own, shape)) return &value;
    if (const auto axes = extraOnes(*own, shape)) return &patch.add(Op::Unsqueeze, {&value}, AxesParams{*axes});
    if (const auto axes = extraOnes(shape, *own)) return &patch.add(Op::Squeeze, {&value}, AxesParams{*axes});
  }
  if (const auto target = constantTarget(value.shape(), shape, nonZero, patch.opset()))
    return &patch.add(Op::Reshape, {&value}, *target);
  const auto axis = value.shape() && opsetHas(patch, Op::Flatten, Feature::AllTypes)
                        ? flatteningAxis(*value.shape(), shape)
                        : std::nullopt;
  return axis ? &patch.add(Op::Flatten, {&value}, AxisParams{*axis}) : nullptr;
}

const Value* reshapeLike(Patch& patch, const Value& value, const Node& reshaping) {
  const auto& shape = reshaping.output().shape();
  if (const Value* direct = shape ? reshapeTo(patch, value, *shape, nonZeroSize(reshaping)) : nullptr) return direct;
  if (!reshaping.is(Op::Reshape) || !reshaping.hasInput(1) || !targetCarriesOver(reshaping, value)) return nullptr;
  return &patch.addLike(reshaping, reshaping.inputsWith(0, value)).output();
}

}  // namespace onnxfold::shapes
