// Operators on sequences and optionals, and those that hold graphs.
#include <algorithm>

#include "core/ops/control_params.h"
#include "core/ops/families.h"
#include "core/ops/ranges.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

/// What holds for a value that is one or the other.
Facts either(const Facts& a, const Facts& b) {
  const bool blank = a.type == ElementType::Undefined;
  Facts result = Facts::tensor(blank ? b.type : a.type);
  result.kind = blank ? b.kind : a.kind;
  result.range = hull(a.range, b.range);
  if (!a.shape || a.rank() != b.rank()) return result;
  result.shape = a.shape;
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    if (!provablyEqual((*a.shape)[axis], (*b.shape)[axis])) (*result.shape)[axis] = Dim::fresh();
  }
  if (a.elements == b.elements && a.shape == b.shape) result.elements = a.elements;
  return result;
}

/// One of many tensors that `facts` describes. A symbol may stand for another size in each of them.
Facts oneOf(const Facts& facts, ValueKind kind) {
  Facts result = Facts::tensor(facts.type, facts.shape);
  result.kind = kind;
  for (int64_t axis = 0; axis < result.rank().value_or(0); ++axis) {
    if (!(*result.shape)[axis].isConstant()) (*result.shape)[axis] = Dim::fresh();
  }
  return result;
}

void inferSequenceEmpty(const OpView& view, std::span<Facts> outputs) {
  outputs[0].kind = ValueKind::Sequence;
  outputs[0].type = elementTypeFrom(view.attributes().getInt("dtype", static_cast<int64_t>(ElementType::Float)));
}

void inferSequenceGrowth(const OpView& view, std::span<Facts> outputs) {
  Facts items = view.input(0);
  for (size_t i = 1; i < (view.op() == Op::SequenceInsert ? 2 : view.inputCount()); ++i) {
    requireSameType(view, 0, i);
    items = either(items, view.input(i));
  }
  outputs[0] = oneOf(items, ValueKind::Sequence);
}

void inferSequenceItem(const OpView& view, std::span<Facts> outputs) {
  outputs[0] = oneOf(view.input(0), view.op() == Op::SequenceAt ? ValueKind::Tensor : ValueKind::Sequence);
}

void inferSequenceLength(const OpView& /*view*/, std::span<Facts> outputs) {
  setOutput(outputs, 0, ElementType::Int64, Dims{});
  outputs[0].range.low = 0;
}

void inferSplitToSequence(const OpView& view, std::span<Facts> outputs) {
  const std::optional<Ints> piece = view.has(1) && view.input(1).rank() == 0 ? view.input(1).ints() : std::nullopt;
  if (piece) require(piece->front() > 0, "the size of a piece must be positive, not ", piece->front());
  Facts& items = outputs[0] = oneOf(view.input(0), ValueKind::Sequence);
  if (!items.shape) return;
  const int64_t axis = checkedAxis(view.attributes().getInt("axis", 0), *items.rank());
  (*items.shape)[axis] = view.has(1) ? Dim::fresh() : 1;
  if (!view.has(1) && !view.attributes().getFlag("keepdims", true)) items.shape->erase(items.shape->begin() + axis);
}

void inferConcatFromSequence(const OpView& view, std::span<Facts> outputs) {
  Facts& output = outputs[0] = oneOf(view.input(0), ValueKind::Tensor);
  if (!output.shape) return;
  const bool stacks = view.attributes().getFlag("new_axis", false);
  const int64_t axis = checkedAxis(view.attributes().getInt("axis"), *output.rank() + (stacks ? 1 : 0));
  if (stacks) output.shape->insert(output.shape->begin() + axis, 0);
  (*output.shape)[axis] = Dim::fresh();
}

bool holdsSequence(const Facts& facts) {
  return facts.kind == ValueKind::Sequence || facts.kind == ValueKind::OptionalSequence;
}

void inferOptional(const OpView& view, std::span<Facts> outputs) {
  outputs[0].kind = ValueKind::OptionalTensor;
  if (!view.has(0)) return;
  likeFirstInput(view, outputs);
  if (holdsSequence(view.input(0))) outputs[0].kind = ValueKind::OptionalSequence;
}

void inferOptionalElement(const OpView& view, std::span<Facts> outputs) {
  likeFirstInput(view, outputs);
  if (holdsSequence(view.input(0))) outputs[0].kind = ValueKind::Sequence;
}

void inferOptionalTest(const OpView& /*view*/, std::span<Facts> outputs) {
  setOutput(outputs, 0, ElementType::Bool, Dims{});
}

/// The outputs of a graph attribute, which must number `extra` more than the node's.
const std::vector<Value*>& resultsOf(const OpView& view, std::string_view attribute, size_t extra) {
  const auto& results = view.attributes().getGraph(attribute).outputs();
  require(results.size() == view.outputCount() + extra, attribute, " has ", results.size(), " outputs, but needs ",
          view.outputCount() + extra);
  return results;
}

void requireOneType(const Facts& a, const Facts& b, std::string_view what) {
  const bool areKnown = a.type != ElementType::Undefined && b.type != ElementType::Undefined;
  require(!areKnown || a.type == b.type, what, " must have one type, not ", typeName(a.type), " and ",
          typeName(b.type));
}

void inferIf(const OpView& view, std::span<Facts> outputs) {
  const auto &whenTrue = resultsOf(view, "then_branch", 0), &whenFalse = resultsOf(view, "else_branch", 0);
  const Range condition = rangeOf(view.input(0));
  for (size_t i = 0; i < outputs.size(); ++i) {
    requireOneType(whenTrue[i]->facts(), whenFalse[i]->facts(), "the results of its branches");
    outputs[i] = either((condition.high == 0 ? whenFalse : whenTrue)[i]->facts(),
                        (condition.low == 1 ? whenTrue : whenFalse)[i]->facts());
  }
}

/// With no iteration, a carried value comes out as it went in.
Facts finalState(const Facts& initial, const Value& next) {
  requireOneType(initial, next.facts(), "a carried value");
  Facts result = either(next.facts(), initial);
  result.elements.reset();
  return result;
}

Facts stacked(const Value& slice, int64_t axis, const Dim& count) {
  Facts result = oneOf(slice.facts(), ValueKind::Tensor);
  if (!result.shape) return result;
  result.shape->insert(result.shape->begin() + checkedAxis(axis, *result.rank() + 1, "an entry of scan_output_axes"),
                       count);
  return result;
}

void inferLoop(const OpView& view, std::span<Facts> outputs) {
  const auto& results = resultsOf(view, "body", 1);
  const size_t carried = std::max<size_t>(view.inputCount(), 2) - 2;
  const size_t formals = view.attributes().getGraph("body").inputs().size();
  require(formals == carried + 2, "body has ", formals, " inputs, but needs ", carried + 2);
  const Dim trips = Dim::fresh();
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = i < carried ? finalState(view.input(i + 2), *results[i + 1]) : stacked(*results[i + 1], 0, trips);
  }
}

void inferScan(const OpView& view, std::span<Facts> outputs) {
  const auto& results = resultsOf(view, "body", 0);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].type = results[i]->type();
  const auto params = tryRead<ScanParams>(view);
  if (!params || params->batched) return;
  const Dim length = view.input(params->states).dim(params->inputs[0].axis).value_or(Dim::fresh());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = i < params->states ? finalState(view.input(i), *results[i])
                                    : stacked(*results[i], params->outputs[i - params->states].axis, length);
  }
}

}  // namespace

void addContainerOps(OpTable& table) {
  const auto add = [&](std::initializer_list<Op> ops, ShapeRule rule) { table.add(ops, {rule, 0, noFlops}); };
  add({Op::SequenceEmpty}, inferSequenceEmpty);
  add({Op::SequenceConstruct, Op::SequenceInsert}, inferSequenceGrowth);
  add({Op::SequenceErase}, inferSequenceItem);
  table.add(Op::SequenceAt, {inferSequenceItem, kExact, noFlops});
  add({Op::SequenceLength}, inferSequenceLength);
  add({Op::SplitToSequence}, inferSplitToSequence);
  add({Op::ConcatFromSequence}, inferConcatFromSequence);
  add({Op::Optional}, inferOptional);
  add({Op::OptionalGetElement}, inferOptionalElement);
  add({Op::OptionalHasElement}, inferOptionalTest);
  const std::vector<OpInfo::Revision> containers = {{13, Feature::Sequences}, {16, Feature::Optionals}};
  table.add(Op::If, {inferIf, kSeveralOutputs | kExact | kPlainArithmetic, noFlops}).history = containers;
  table.add(Op::Loop, {inferLoop, kSeveralOutputs | kExact, noFlops}).history = containers;
  table.add(Op::Scan, {inferScan, kSeveralOutputs | kExact, noFlops});
}

}  // namespace onnxfold
