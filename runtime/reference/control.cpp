#include <algorithm>

#include "core/base/limits.h"
#include "core/ops/control_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"

namespace onnxfold::reference {
namespace {

const Tensor& tensorOf(const Datum& datum) {
  require(datum.isTensor(), "its subgraph gives no tensor where one is needed");
  return datum.tensor;
}

bool isTrue(const Tensor& condition) {
  require(condition.size() == 1, "a condition must have one element, but its shape is ", condition.shape());
  return condition.intAt(0) != 0;
}

/// Each trip adds a tensor to each of `stacks` lists. Those that share their elements are counted nowhere else.
void countTrip(int64_t trip, size_t stacks) {
  requireRoomFor(2 * trip * stacks * sizeof(Tensor));
  if (trip >= limits::kLoopTrips) unsupported("it runs more often than the limit of ", limits::kLoopTrips, " times");
}

/// Where a body never ran, only what the file declares tells what it would have given.
const Facts& declared(const Value& output) { return output.declaration ? output.declaration->facts : output.facts(); }

Tensor stackTrips(std::vector<Tensor> slices, const Value& bodyOutput, int64_t axis) {
  if (!slices.empty()) return stack(std::move(slices), axis);
  const Facts& facts = declared(bodyOutput);
  const ElementType type = facts.type != ElementType::Undefined ? facts.type : bodyOutput.type();
  if (type == ElementType::Undefined)
    unsupported("it never runs, and the type of ", quote(bodyOutput.name()), " is not declared");
  Shape shape;
  for (const Dim& size : facts.shape.value_or(Dims())) shape.push_back(size.constant().value_or(0));
  shape.insert(shape.begin() + (facts.shape ? normalizeAxis(axis, std::ssize(shape) + 1) : 0), 0);
  return expand(zeroOf(type), shape);
}

void branch(Call& call) {
  const auto params = call.params<BranchParams>();
  call.giveAll(call.context().runBody(isTrue(call.input(0)) ? *params.whenTrue : *params.whenFalse, {}));
}

/// The body's condition counts even where the node has none to start with, as in ONNX Runtime and ONNX's evaluator.
void loop(Call& call) {
  const auto params = call.params<LoopParams>();
  const int64_t trips = call.has(0) ? call.integer(0) : INT64_MAX;
  std::vector<Datum> state(call.data().begin(), call.data().end());
  state.resize(params.carried + 2);
  state[1] = params.counterInput(1, ElementType::Bool, !call.has(1) || isTrue(call.input(1)));
  std::vector<std::vector<Tensor>> stacked(call.outputCount() - params.carried);
  for (int64_t trip = 0; trip < trips && isTrue(tensorOf(state[1])); ++trip) {
    countTrip(trip, stacked.size());
    state[0] = params.counterInput(0, ElementType::Int64, trip);
    std::vector<Datum> results = call.context().runBody(*params.body, state);
    for (size_t i = 0; i < stacked.size(); ++i) stacked[i].push_back(tensorOf(results[params.carried + 1 + i]));
    for (size_t i = 0; i <= params.carried; ++i) state[i + 1] = std::move(results[i]);
  }
  state.erase(state.begin(), state.begin() + 2);
  for (auto& slices : stacked)
    state.emplace_back(stackTrips(std::move(slices), *params.body->outputs()[state.size() + 1], 0));
  call.giveAll(std::move(state));
}

std::vector<Tensor> scanOnce(RunContext& context, const ScanParams& params, const std::vector<Tensor>& operands) {
  const int64_t length = operands[params.states].dim(params.inputs[0].axis);
  for (size_t i = 0; i < params.inputs.size(); ++i) {
    require(operands[params.states + i].dim(params.inputs[i].axis) == length, "the scanned inputs differ in length");
  }
  std::vector<Datum> inputs(operands.begin(), operands.end());
  std::vector<std::vector<Tensor>> stacked(params.outputs.size());
  for (int64_t step = 0; step < length; ++step) {
    countTrip(step, stacked.size());
    for (size_t i = params.states; i < inputs.size(); ++i) {
      const ScanParams::Walk& walk = params.inputs[i - params.states];
      inputs[i] = sliceAt(operands[i], walk.axis, walk.reverse ? length - 1 - step : step);
    }
    std::vector<Datum> results = context.runBody(*params.body, inputs);
    for (size_t i = 0; i < stacked.size(); ++i) stacked[i].push_back(tensorOf(results[params.states + i]));
    for (size_t i = 0; i < params.states; ++i) inputs[i] = std::move(results[i]);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(params.states + stacked.size());
  for (size_t i = 0; i < params.states; ++i) outputs.push_back(tensorOf(inputs[i]));
  for (size_t i = 0; i < stacked.size(); ++i) {
    if (params.outputs[i].reverse) std::reverse(stacked[i].begin(), stacked[i].end());
    outputs.push_back(
        stackTrips(std::move(stacked[i]), *params.body->outputs()[params.states + i], params.outputs[i].axis));
  }
  return outputs;
}

/// Opset 8 scans each entry of a batch for its own length, and fills the outputs up with zeros.
void scanBatch(Call& call, const ScanParams& params) {
  const int64_t batch = call.input(1).dim(0), longest = call.input(1 + params.states).dim(1);
  std::vector<std::vector<Tensor>> entries(call.outputCount());
  for (int64_t b = 0; b < batch; ++b) {
    countTrip(b, entries.size());
    const int64_t length = call.has(0) ? call.inputOfShape(0, {batch}).intAt(b) : longest;
    std::vector<Tensor> operands = call.tensors(1);
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = sliceAt(operands[i], 0, b);
      if (i >= params.states) operands[i] = narrow(operands[i], 0, 0, length);
    }
    const std::vector<Tensor> results = scanOnce(call.context(), params, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      entries[i].push_back(i < params.states ? results[i]
                                             : growTo(results[i], withDim(results[i].shape(), 0, longest)));
    }
  }
  for (size_t i = 0; i < entries.size(); ++i) call.setOutput(i, stack(std::move(entries[i]), 0));
}

void scan(Call& call) {
  const auto params = call.params<ScanParams>();
  if (params.batched) return scanBatch(call, params);
  const std::vector<Tensor> outputs = scanOnce(call.context(), params, call.tensors());
  call.giveAll({outputs.begin(), outputs.end()});
}

void sequenceMap(Call& call) {
  const Graph& body = *call.params<SequenceMapParams>().body;
  const size_t length = call.sequence(0).items.size();
  std::vector<Datum> inputs(call.data().begin(), call.data().end()), outputs;
  for (const Datum& input : inputs)
    require(!input.isSequence() || input.items.size() == length, "the sequences differ in length");
  for (const Value* output : body.outputs()) outputs.push_back(Datum::sequence(declared(*output).type, {}));
  for (size_t item = 0; item < length; ++item) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (call.datum(i).isSequence()) inputs[i] = call.datum(i).items[item];
    }
    const std::vector<Datum> results = call.context().runBody(body, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].items.push_back(tensorOf(results[i]));
      outputs[i].itemType = results[i].tensor.type();
    }
  }
  call.giveAll(std::move(outputs));
}

}  // namespace

void addControlKernels(KernelTable& table) {
  table.add({Op::If}, branch);
  table.add({Op::Loop}, loop);
  table.add({Op::Scan}, scan);
  table.add({Op::SequenceMap}, sequenceMap);
}

}  // namespace onnxfold::reference
