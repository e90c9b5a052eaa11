// A tensor of too high a rank is computed in a shape with fewer axes, and reshaped back. Its readers skip that Reshape.
#include <algorithm>

#include "core/base/checked.h"
#include "core/ops/axis_use.h"
#include "core/ops/permutation.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

/// A constant target has room for one dynamic size.
Term inShape(const Term& x, const Dims& shape) {
  const Value* source = x;
  while (source->producerIf(Reshape) != nullptr) source = &source->producer()->input(0);
  if (source->shape() == shape) return {x.formula(), *source};
  Ints target;
  for (const Dim& size : shape) target.push_back(size.constant().value_or(-1));
  if (std::ranges::count(target, -1) > 1) unsupported("several sizes are dynamic, which --input-shape can pin");
  return x.formula()(Reshape, {source}, ReshapeParams{target, true});
}

Dim sizeOf(const Dims& shape, int64_t first, int64_t end) {
  return product(Dims(shape.begin() + first, shape.begin() + end));
}

/// [the axes before, the axis, those after].
Term around(const Term& x, const Dims& shape, int64_t axis) {
  return inShape(x, {sizeOf(shape, 0, axis), shape[axis], sizeOf(shape, axis + 1, std::ssize(shape))});
}

Dims withRank(const Term& x, int64_t rank) {
  Dims shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return shape;
}

/// Repeats an axis of size 1.
Term repeated(const Term& x, Dims& shape, int64_t axis, const Dim& count) {
  if (!count.isConstant() || shape[axis] != 1) unsupported("a size is dynamic, which --input-shape can pin");
  const Term copies = x.formula()(Expand, {around(x, shape, axis), x.formula().ints({1, count.value(), 1})});
  shape[axis] = count;
  return copies;
}

/// Neighbouring axes merge where the same inputs are broadcast along both. `kept` axes at the end stay as they are.
Term broadcastNode(Formula& f, int64_t limit, int64_t kept) {
  const Dims result = f.result().shape();
  const int64_t rank = std::ssize(result);
  Operands inputs = f.node().inputs();
  std::vector<Dims> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) shapes[i] = f.has(i) && f[i].rank() > 0 ? withRank(f[i], rank) : Dims();
  for (int64_t axis = rank - kept; axis-- > 0;) {
    std::vector<Dims> merged(inputs.size());
    std::vector<bool> last;
    for (int64_t i = 0; i < rank; ++i) {
      if (result[i] == 1 && i < rank - kept) continue;
      std::vector<bool> isBroadcast;
      isBroadcast.reserve(shapes.size());
      for (const Dims& shape : shapes) isBroadcast.push_back(shape.empty() || shape[i] == 1);
      // A dynamic size that may be 1 or not stays an axis of its own.
      const bool isOpen = std::ranges::any_of(
          shapes, [&](const Dims& shape) { return !shape.empty() && shape[i] != 1 && shape[i] != result[i]; });
      for (size_t input = 0; input < inputs.size(); ++input) {
        if (shapes[input].empty()) continue;
        if (isBroadcast != last || isOpen || i >= rank - kept) merged[input].emplace_back(1);
        merged[input].back() = merged[input].back() * shapes[input][i];
      }
      last = isOpen ? std::vector<bool>() : isBroadcast;
    }
    if (std::ranges::all_of(merged, [&](const Dims& shape) { return std::ssize(shape) <= limit; })) {
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = shapes[i].empty() ? inputs[i] : inShape({f, *inputs[i]}, merged[i]);
      return {f, f.again(inputs).output()};
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!shapes[i].empty() && shapes[i][axis] != result[axis])
        inputs[i] = repeated({f, *inputs[i]}, shapes[i], axis, result[axis]);
    }
  }
  unsupported("its axes cannot be merged");
}

/// Each step moves a run of axes forward past those that it must precede, which takes at most four axes.
Term transposeInSteps(Formula& f) {
  const Ints perm = f.params<TransposeParams>().perm;
  const int64_t rank = std::ssize(perm);
  Term x = f[0];
  Ints order = identityPerm(rank);
  for (int64_t done = 0; done < rank; ++done) {
    const int64_t first = std::ranges::find(order, perm[done]) - order.begin();
    int64_t end = first + 1;
    while (end < rank && done + end - first < rank && order[end] == perm[done + end - first]) ++end;
    const Dims shape = permuted(f[0].shape(), order);
    const Dims parts = {sizeOf(shape, 0, done), sizeOf(shape, done, first), sizeOf(shape, first, end),
                        sizeOf(shape, end, rank)};
    std::rotate(order.begin() + done, order.begin() + first, order.begin() + end);
    if (parts[1] == 1 || parts[2] == 1) continue;
    x = parts[0] == 1   ? inShape(x, {parts[1], parts[2], parts[3]}).move(0, 1)
        : parts[3] == 1 ? inShape(x, {parts[0], parts[1], parts[2]}).move(1, 2)
                        : inShape(x, parts).move(1, 2);
  }
  return x;
}

/// For nodes that may work on several axes: one after the other.
Term axisByAxis(Formula& f) {
  const Node& node = f.node();
  const Dims result = f.result().shape();
  Term x = f[0];
  Dims shape = node.is(Expand) ? withRank(x, std::ssize(result)) : x.shape();
  const auto step = [&](int64_t axis, const std::function<Term(const Term&)>& work) {
    x = work(around(x, shape, axis));
    shape[axis] = x.shape()[1];
  };
  if (node.is(Slice)) {
    for (const SliceParams::Axis& cut : f.params<SliceParams>().axes)
      step(cut.axis,
           [&](const Term& rows) { return f(Slice, {rows}, SliceParams{{{1, cut.start, cut.end, cut.step}}}); });
  } else if (hasTrait(node, kReduction)) {
    for (const int64_t axis : f.params<ReduceParams>().axes)
      step(axis, [&](const Term& rows) { return rows.reduce(node.op(), {1}); });
  }
  for (int64_t axis = 0; axis < std::ssize(shape) && !node.is(Slice) && !hasTrait(node, kReduction); ++axis) {
    if (node.is(Pad)) {
      auto pad = f.params<PadParams>();
      if (pad.begin[axis] == 0 && pad.end[axis] == 0) continue;
      pad.begin = {0, pad.begin[axis], 0};
      pad.end = {0, pad.end[axis], 0};
      step(axis, [&](const Term& rows) { return f(Pad, {rows, nullptr, pad.value ? nullptr : node.inputIf(2)}, pad); });
    } else if (shape[axis] != result[axis] && node.is(Expand)) {
      x = repeated(x, shape, axis, result[axis]);
    } else if (shape[axis] != result[axis]) {
      step(axis, [&](const Term& rows) {
        return f(Tile, {rows, f.concat({f.ints({1}), f[1].slice(0, axis, axis + 1), f.ints({1})}, 0)});
      });
    }
  }
  return x;
}

/// For nodes whose attribute `axis` is all that names one.
Results aroundAxis(Formula& f, int64_t axis) {
  const Node& node = f.node();
  NodeDraft draft{node.op(), node.opset(), node.inputs(), node.attributes(), {}, node.outputCount()};
  for (size_t i = 0; i < (node.is(Concat) ? node.inputCount() : 1); ++i)
    draft.inputs[i] = around(f[i], f[i].shape(), axis);
  if (node.is(Gather)) draft.inputs[1] = inShape(f[1], {product(f[1].shape())});
  if (node.is(CumSum)) draft.inputs[1] = f.integer(1);
  if (!node.is(CumSum)) draft.attributes.setInt("axis", 1);
  if (node.is(Softmax) || node.is(LogSoftmax) || node.is(Hardmax)) draft.opset = kNewestOpset;
  return outputsOf(f.addNode(std::move(draft)));
}

Results withFewerAxes(Formula& f, int64_t limit) {
  const Node& node = f.node();
  if (hasTrait(node, kReshaping)) return f[0];
  if (hasTrait(node, kElementwise)) return broadcastNode(f, limit, 0);
  switch (node.op()) {
    case MatMul: return f[0].rank() > 1 && f[1].rank() > 1 ? broadcastNode(f, limit, 2) : Results();
    case ReduceMean: return isFloating(f[0].type()) ? axisByAxis(f) : Results();
    case Transpose: return transposeInSteps(f);
    case Slice:
    case Pad:
    case Expand:
    case Tile:
    case ReduceSum:
    case ReduceMax:
    case ReduceMin:
    case ReduceProd: return axisByAxis(f);
    case Concat:
    case Gather: return aroundAxis(f, f.params<AxisParams>().axis);
    case Split: return aroundAxis(f, f.params<SplitParams>().axis);
    case ArgMax:
    case ArgMin: return aroundAxis(f, f.params<ArgParams>().axis);
    case TopK: return aroundAxis(f, f[0].axis(node.attributes().getInt("axis", -1)));
    case CumSum: return f[1]->facts().ints() ? aroundAxis(f, f[0].axis(f[1]->facts().ints()->at(0))) : Results();
    case Softmax:
    case LogSoftmax:
    case Hardmax:
      return f.params<SoftmaxParams>().coversTrailingAxes ? Results() : aroundAxis(f, f.params<SoftmaxParams>().axis);
    default: return {};
  }
}

}  // namespace

Results atLowerRank(Formula& f) {
  const Node& node = f.node();
  const int64_t limit = f.patch().target().accepts.maxRank.value_or(INT32_MAX);
  const auto isHigh = [&](const Value* value) { return value != nullptr && value->rank() > limit; };
  if (std::ranges::none_of(node.inputs(), isHigh) && std::ranges::none_of(outputsOf(node), isHigh)) return {};
  Results results = withFewerAxes(f, limit);
  for (size_t i = 0; i < results.size(); ++i) results[i] = inShape({f, *results[i]}, Term(f, node.output(i)).shape());
  return results;
}

}  // namespace onnxfold::lower
