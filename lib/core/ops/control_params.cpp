#include "core/ops/control_params.h"

#include <algorithm>

#include "core/ops/attribute_choice.h"

namespace onnxfold {
namespace {

void requireInterface(const Graph& body, size_t inputs, size_t outputs) {
  require(body.inputs().size() == inputs && body.outputs().size() == outputs, "its subgraph must have ", inputs,
          " inputs and ", outputs, " outputs, not ", body.inputs().size(), " and ", body.outputs().size());
}

std::vector<ScanParams::Walk> readWalks(const OpView& view, std::string_view axesName, std::string_view directionsName,
                                        size_t count) {
  const auto list = [&](std::string_view name) {
    Ints values = view.attributes().getInts(name);
    require(values.empty() || values.size() == count, name, " must have ", count, " elements");
    values.resize(count);
    return values;
  };
  const Ints axes = list(axesName), directions = list(directionsName);
  std::vector<ScanParams::Walk> walks(count);
  for (size_t i = 0; i < count; ++i) walks[i] = {axes[i], directions[i] != 0};
  return walks;
}

}  // namespace

std::optional<BranchParams> BranchParams::read(const OpView& view) {
  const BranchParams params{&view.attributes().getGraph("then_branch"), &view.attributes().getGraph("else_branch")};
  for (const Graph* branch : {params.whenTrue, params.whenFalse}) requireInterface(*branch, 0, view.outputCount());
  return params;
}

void BranchParams::write(NodeDraft& draft, GraphPtr whenTrue, GraphPtr whenFalse) {
  draft.outputs = whenTrue->outputs().size();
  draft.attributes.set({"then_branch", std::move(whenTrue)}).set({"else_branch", std::move(whenFalse)});
}

std::optional<LoopParams> LoopParams::read(const OpView& view) {
  const LoopParams params{&view.attributes().getGraph("body"), std::max<size_t>(view.inputCount(), 2) - 2};
  require(view.outputCount() >= params.carried, "it carries ", params.carried, " values, but has fewer outputs");
  requireInterface(*params.body, params.carried + 2, view.outputCount() + 1);
  return params;
}

void LoopParams::write(NodeDraft& draft, GraphPtr body) {
  if (draft.opset < 11 && body->inputs().size() == 2) unsupported("below opset 11 a Loop must carry a value");
  draft.outputs = body->outputs().size() - 1;
  draft.attributes.set({"body", std::move(body)});
}

Tensor LoopParams::counterInput(size_t index, ElementType type, int64_t value) const {
  const auto& declaration = body->inputs()[index]->declaration;
  return Tensor::ofInts(type, declaration && declaration->facts.rank() == 1 ? Shape{1} : Shape{}, Ints{value});
}

std::optional<ScanParams> ScanParams::read(const OpView& view) {
  ScanParams params;
  params.body = &view.attributes().getGraph("body");
  params.batched = view.opset() < 9;
  const int64_t scanned = view.attributes().getInt("num_scan_inputs");
  const int64_t operands = static_cast<int64_t>(view.inputCount()) - (params.batched ? 1 : 0);
  require(scanned > 0 && scanned <= operands && operands - scanned <= view.outputCount(), "num_scan_inputs cannot be ",
          scanned);
  requireInterface(*params.body, operands, view.outputCount());
  params.states = operands - scanned;
  params.inputs = readWalks(view, "scan_input_axes", params.batched ? "directions" : "scan_input_directions", scanned);
  params.outputs = readWalks(view, "scan_output_axes", "scan_output_directions", view.outputCount() - params.states);
  return params;
}

std::optional<SequenceMapParams> SequenceMapParams::read(const OpView& view) {
  const Graph& body = view.attributes().getGraph("body");
  requireInterface(body, view.inputCount(), view.outputCount());
  return SequenceMapParams{&body};
}

std::optional<SequenceParams> SequenceParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  return SequenceParams{readElementType(view, "dtype", ElementType::Float), attributes.getInt("axis", 0),
                        attributes.getFlag("keepdims", true), attributes.getFlag("new_axis", false)};
}

}  // namespace onnxfold
