#include <algorithm>
#include <numeric>

#include "core/ops/families.h"
#include "core/ops/nn_params.h"
#include "core/ops/ranges.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

Dims reducedShape(Dims shape, const Ints& axes, bool keepDims) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (!keepDims) shape.erase(shape.begin() + *axis);
  }
  return shape;
}

Range reducedRange(Op op, const Facts& input, const Ints& axes) {
  if (op == Op::ReduceMax || op == Op::ReduceMin) {
    // Over no elements they give an infinity.
    const auto hasElements = [&](int64_t axis) { return provablyPositive((*input.shape)[axis]); };
    return std::all_of(axes.begin(), axes.end(), hasElements) && !input.range.mayBeNaN ? input.range : Range{};
  }
  if (!isFloating(input.type)) return {};
  if (op == Op::ReduceSum || op == Op::ReduceMean) return keepingSign(input.range);
  const bool magnitude = op == Op::ReduceL1 || op == Op::ReduceL2 || op == Op::ReduceSumSquare;
  return magnitude && !axes.empty() ? Range{.low = 0} : Range{};
}

std::optional<Dims> reducedElements(Op op, const Dims& elements) {
  if (elements.empty()) return std::nullopt;
  const auto fold = [&](Dim (*combine)(const Dim&, const Dim&)) {
    return Dims{std::accumulate(elements.begin() + 1, elements.end(), elements[0], combine)};
  };
  switch (op) {
    case Op::ReduceProd: return fold(operator*);
    case Op::ReduceSum: return fold(operator+);
    case Op::ReduceMin: return fold(min);
    case Op::ReduceMax: return fold(max);
    default: return std::nullopt;
  }
}

void inferReduce(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  Facts& output = outputs[0];
  output.type = input.type;
  const auto params = tryRead<ReduceParams>(view);
  if (!input.shape) return;
  if (!params) {
    if (view.attributes().getFlag("keepdims", true)) output.shape = freshDims(*input.rank());
    return;
  }
  output.shape = reducedShape(*input.shape, params->axes, params->keepDims);
  output.range = reducedRange(view.op(), input, params->axes);
  if (input.elements && isInteger(input.type) && product(*output.shape) == 1) {
    output.elements = reducedElements(view.op(), *input.elements);
  }
}

void inferArg(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  outputs[0].type = ElementType::Int64;
  outputs[0].range.low = 0;
  const auto params = tryRead<ArgParams>(view);
  if (params && input.shape) outputs[0].shape = reducedShape(*input.shape, {params->axis}, params->keepDims);
}

void inferCumulative(const OpView& view, std::span<Facts> outputs) {
  likeFirstInput(view, outputs);
  const auto axis = view.input(1).ints();
  require(!axis || axis->size() == 1, "axis must have one element");
  if (axis && view.input(0).shape) checkedAxis(axis->front(), *view.input(0).rank());
}

void inferSoftmax(const OpView& view, std::span<Facts> outputs) {
  tryRead<SoftmaxParams>(view);
  likeFirstInput(view, outputs);
  if (view.op() != Op::LogSoftmax) outputs[0].range = approximated({0, 1, true}, view.input(0).type);
}

}  // namespace

void addReducingOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  const auto reduction = [&](std::initializer_list<Op> ops, uint32_t traits) {
    table.add(ops, {inferReduce, kReduction | traits, flopsPerInput, reductionAxes, {{18, ComputedParams}}});
  };
  reduction({ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceProd}, 0);
  reduction({ReduceMax, ReduceMin}, kExact | kFloat16Safe);
  reduction({ReduceMean}, kPlainArithmetic | kFloat16Safe);
  reduction({ReduceSumSquare}, kWidensRange);
  table.add(ReduceSum,
            {inferReduce, kReduction | kPlainArithmetic, flopsPerInput, reductionAxes, {{13, ComputedParams}}});
  table.add({ArgMax, ArgMin}, {inferArg, kBreaksTies | kFloat16Safe, flopsPerInput, argAxes, {{12, SelectLast}}});
  table.add({CumSum, CumProd}, {inferCumulative});
  table.add({Softmax, LogSoftmax},
            {inferSoftmax, kComposite | kFloat16Safe, flopsPerElement<5>, softmaxAxes, {{13, SingleAxis}}});
  table.add(Hardmax, {inferSoftmax, kBreaksTies, nullptr, softmaxAxes, {{13, SingleAxis}}});
}

}  // namespace onnxfold
