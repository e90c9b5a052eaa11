#include "runtime/plan/views.h"

#include <algorithm>
#include <ranges>

#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

Place permuted(const Place& place, const Ints& perm) {
  Place result = place;
  for (size_t i = 0; i < perm.size(); ++i) {
    result.layout.shape[i] = place.layout.shape[perm[i]];
    result.layout.strides[i] = place.layout.strides[perm[i]];
  }
  return result;
}

/// Splitting axes, and adding or dropping those of size 1, always has strides.
Place regrouped(Place place, const Shape& shape) {
  place.layout = place.layout.reshaped(shape).value();
  return place;
}

class ViewLowering {
 public:
  ViewLowering(const Node& node, Placement& placement)
      : node_(node),
        placement_(placement),
        source_(placement.placeOf(node.input(0))),
        target_(shapeOf(node.output())) {}

  bool lower() {
    switch (node_.op()) {
      case Op::Transpose: return assign(permuted(source_, read<TransposeParams>(node_).perm));
      case Op::Expand: return assign({source_.buffer, source_.offset, source_.layout.broadcastTo(target_)});
      case Op::Slice: return slice();
      case Op::Split: return split();
      case Op::Gather: return gather();
      case Op::Tile: return tile();
      case Op::DepthToSpace:
      case Op::SpaceToDepth: return moveBlocks();
      case Op::Cast: return node_.output().type() == node_.input(0).type() && reshape();
      case Op::Dropout: {
        const auto params = tryRead<DropoutParams>(node_);
        return params && params->isIdle() && !node_.usesOutput(1) && reshape();
      }
      default: return (node_.is(Op::Identity) || hasTrait(node_, kReshaping)) && reshape();
    }
  }

 private:
  bool assign(Place place) {
    placement_.assign(node_.output(), std::move(place));
    return true;
  }

  /// PyTorch joins the batch with the heads, transposes, and splits them again. That may have strides, though the join
  /// has none.
  std::optional<Place> splitBeforeTranspose() const {
    const Node* transpose = node_.input(0).producerIf(Op::Transpose);
    const Node* join = transpose != nullptr ? transpose->input(0).producerIf(Op::Reshape) : nullptr;
    if (join == nullptr || join->constantInput(0) != nullptr || !placement_.isAvailable(join->input(0))) return {};
    const Ints perm = read<TransposeParams>(*transpose).perm;
    // For each axis before the Transpose, the axes of the result that it becomes.
    std::vector<Ints> pieces(perm.size());
    size_t next = 0;
    for (size_t axis = 0; axis < perm.size(); ++axis) {
      int64_t size = 1;
      for (; next < target_.size() && size * target_[next] <= source_.layout.shape[axis]; size *= target_[next++])
        pieces[perm[axis]].push_back(static_cast<int64_t>(next));
      if (size != source_.layout.shape[axis]) return {};
    }
    if (next != target_.size()) return {};
    Shape finer;
    Ints order(target_.size());
    for (const int64_t axis : pieces | std::views::join) {
      order[axis] = std::ssize(finer);
      finer.push_back(target_[axis]);
    }
    const Place& origin = placement_.placeOf(join->input(0));
    return origin.layout.reshaped(finer) ? std::optional(permuted(regrouped(origin, finer), order)) : std::nullopt;
  }

  bool reshape() {
    if (const std::optional<Place> view = splitBeforeTranspose()) return assign(*view);
    if (!source_.layout.reshaped(target_)) {
      source_ = placement_.demand(node_.input(0), placement_.backendOf(source_),
                                  Layout::dense(source_.layout.type, source_.layout.shape));
    }
    return assign(regrouped(source_, target_));
  }

  bool slice() {
    const auto params = tryRead<SliceParams>(node_);
    if (!params) return false;
    for (const SliceParams::Axis& axis : params->axes) {
      const SliceSpan span = axis.resolve(source_.layout.shape[axis.axis]);
      if (!span.start.isConstant() || !span.count.isConstant() || (span.step < 0 && span.count.value() > 1))
        return false;
      source_ = source_.narrowed(axis.axis, span.start.value(), span.count.value(), span.step);
    }
    return assign(source_);
  }

  bool split() {
    const auto params = tryRead<SplitParams>(node_);
    const auto sizes = params ? toNumbers(params->sizes) : std::nullopt;
    if (!sizes) return false;
    int64_t start = 0;
    for (size_t i = 0; i < node_.outputCount(); start += sizes->at(i++)) {
      placement_.assign(node_.output(i), source_.narrowed(params->axis, start, sizes->at(i)));
    }
    return true;
  }

  bool gather() {
    const Tensor* indices = node_.constantInput(1);
    if (indices == nullptr || indices->size() != 1) return false;
    const int64_t axis = read<AxisParams>(node_).axis;
    const int64_t size = source_.layout.shape[axis], index = indices->intAt(0);
    if (index < -size || index >= size) return false;
    return assign(regrouped(source_.narrowed(axis, index < 0 ? index + size : index, 1), target_));
  }

  Place allocateResult() {
    return placement_.allocate(placement_.backendOf(source_),
                               Layout::ordered(source_.layout.type, target_, source_.layout.order()));
  }

  bool tile() {
    if (target_.size() > 4 || target_.size() != source_.layout.shape.size()) return false;
    Layout repeated{source_.layout.type};
    for (size_t i = 0; i < target_.size(); ++i) {
      repeated.shape.insert(repeated.shape.end(), {target_[i] / source_.layout.shape[i], source_.layout.shape[i]});
      repeated.strides.insert(repeated.strides.end(), {0, source_.layout.strides[i]});
    }
    const Place result = allocateResult();
    placement_.copy({source_.buffer, source_.offset, repeated}, regrouped(result, repeated.shape), &node_);
    return assign(result);
  }

  bool moveBlocks() {
    const auto params = read<BlockParams>(node_);
    const bool toSpace = node_.is(Op::DepthToSpace);
    const Place result = allocateResult();
    const Place& deep = toSpace ? source_ : result;
    const Place& wide = toSpace ? result : source_;
    const int64_t n = wide.layout.shape[0], c = wide.layout.shape[1], h = deep.layout.shape[2],
                  w = deep.layout.shape[3], b = params.blockSize;
    const Place blocks = params.channelsFirst ? permuted(regrouped(deep, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3})
                                              : permuted(regrouped(deep, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2});
    const Place pixels = regrouped(wide, {n, c, h, b, w, b});
    placement_.copy(toSpace ? blocks : pixels, toSpace ? pixels : blocks, &node_);
    return assign(result);
  }

  const Node& node_;
  Placement& placement_;
  Place source_;
  Shape target_;
};

/// Whether the part of a Concat lies at `start` in `whole` already.
bool liesIn(const Place& whole, int64_t axis, int64_t start, const Value& part, const Placement& placement) {
  if (part.constant() != nullptr) return false;
  const Place &now = placement.placeOf(part), wanted = whole.narrowed(axis, start, now.layout.shape[axis]);
  return now.buffer == wanted.buffer && now.offset == wanted.offset && now.layout.matches(wanted.layout);
}

/// The result as a view, if the parts lie one after the other.
std::optional<Place> joinedView(const Operands& parts, int64_t axis, const Shape& shape, const Placement& placement) {
  if (parts[0]->constant() != nullptr) return std::nullopt;
  Place whole = placement.placeOf(*parts[0]);
  whole.layout.shape = shape;
  int64_t start = 0;
  for (const Value* part : parts) {
    if (!liesIn(whole, axis, start, *part, placement)) return std::nullopt;
    start += shapeOf(*part)[axis];
  }
  return whole;
}

/// The largest part decides the layout, so that the most bytes are copied in runs.
Layout joinedLayout(const Operands& parts, const Value& result, const Placement& placement) {
  const Value* largest = *std::ranges::max_element(
      parts, {}, [&](const Value* part) { return part->constant() != nullptr ? 0 : placement.layoutOf(*part).size(); });
  const Layout model = placement.layoutOf(*largest);
  return Layout::ordered(model.type, shapeOf(result), model.order());
}

void lowerConcat(const Node& node, Placement& placement, Backend& preferred) {
  Operands parts = node.inputs();
  std::erase_if(parts, [&](const Value* part) { return placement.layoutOf(*part).size() == 0; });
  const int64_t axis = read<AxisParams>(node).axis;
  std::optional<Place> result = placement.joins().resultOf(node);
  if (!result) result = joinedView(parts, axis, shapeOf(node.output()), placement);
  if (!result)
    result =
        placement.allocate(preferred, Operand{&node.output(), joinedLayout(parts, node.output(), placement), true});
  int64_t start = 0;
  for (const Value* part : parts) {
    const Layout layout = placement.layoutOf(*part);
    if (!liesIn(*result, axis, start, *part, placement)) {
      placement.copy(placement.demand(*part, preferred, layout), result->narrowed(axis, start, layout.shape[axis]),
                     &node);
    }
    start += layout.shape[axis];
  }
  placement.assign(node.output(), *result);
}

}  // namespace

bool lowerDataMovement(const Node& node, Placement& placement, Backend& preferred) {
  if (!node.hasInput(0) || bitWidth(node.output().type()) < 8) return false;
  if (!node.is(Op::Concat)) return node.constantInput(0) == nullptr && ViewLowering(node, placement).lower();
  lowerConcat(node, placement, preferred);
  return true;
}

}  // namespace onnxfold
