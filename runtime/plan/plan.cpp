#include "runtime/plan/plan.h"

#include <algorithm>
#include <utility>

#include "core/base/checked.h"
#include "core/base/stopwatch.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/rebindable_kernel.h"
#include "runtime/plan/host_kernels.h"
#include "runtime/plan/views.h"

namespace onnxfold {
namespace {

Operand denseOperand(const Value& value) { return {&value, Layout::dense(value.type(), shapeOf(value))}; }

size_t outputIndexOf(const Value& value) { return std::ranges::find(value.uses(), nullptr, &Use::node)->index; }

Step hostStep(const Node& node, std::string method, std::unique_ptr<Kernel> kernel) {
  Step step{.nodes = {&node}, .method = std::move(method), .kernel = std::move(kernel)};
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr) step.inputs.push_back(denseOperand(*input));
  }
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (node.output(i).shape()) step.outputs.push_back(denseOperand(node.output(i)));
  }
  return step;
}

/// Tuned kernels are spared empty tensors. Resize takes one for an input that is left out.
bool readsEmptyTensor(const Node& node) {
  for (size_t i = 0; i < node.inputCount() && !node.is(Op::Resize); ++i) {
    if (node.constantInput(i) != nullptr && node.constantInput(i)->size() == 0) return true;
  }
  return false;
}

void lowerNode(const Node& node, Placement& placement, const PlanContext& context) {
  if (lowerDataMovement(node, placement, context.preferred)) return;
  const auto refusalOf = [&](const Backend& backend) {
    return readsEmptyTensor(node) ? "an input is empty" : backend.validate(node);
  };
  Backend* backend = &context.preferred;
  std::string refusal = refusalOf(*backend);
  if (!refusal.empty() && backend != &context.cpu) {
    if (!isShapeArithmetic(node.output().type(), sizeOf(node.output()))) context.fallBack(node, refusal);
    backend = &context.cpu;
    refusal = refusalOf(*backend);
  }
  placement.isolateTensorsToTransfer(node, *backend);
  placement.append(refusal.empty() ? backend->lower(node, placement)
                                   : hostStep(node, "reference", makeReferenceKernel(node, context.evaluator)),
                   *backend);
}

template <class Action>
void withNodeInErrors(const Node* node, const Action& action) {
  try {
    action();
  } catch (Error& error) {
    if (node != nullptr) error.atNode(node->describe());
    throw;
  }
}

const Node* firstNodeOf(const Task& task) { return task.nodes.empty() ? nullptr : task.nodes[0]; }

StepProfile timeTask(const Task& task) {
  StepProfile step{.kernel = task.method,
                   .backend = task.backend != nullptr ? std::string(task.backend->name()) : "host"};
  for (const Node* node : task.nodes) {
    step.ops += cat(step.ops.empty() ? "" : "+", node->type());
    step.flops += task.method == "copy" ? 0 : countFlops(*node);
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->constant() != nullptr && !node->is(Op::Gather))
        step.bytes += static_cast<double>(input->constant()->byteSize());
    }
  }
  const auto count = [&](const Place& place) {
    step.bytes += static_cast<double>(storageBytes(place.layout.type, place.layout.size()));
  };
  std::for_each(task.inputs.begin(), task.inputs.end(), count);
  std::for_each(task.outputs.begin(), task.outputs.end() - (task.scratchBytes > 0 ? 1 : 0), count);
  step.node = task.nodes.empty() ? cat((task.inputs.empty() ? task.outputs : task.inputs)[0].layout.shape)
                                 : task.nodes[0]->label();
  if (task.nodes.empty()) step.ops = cat('(', task.method, ')');
  const Stopwatch watch;
  if (task.backend == nullptr) task.kernel->run();
  step.ms = task.backend != nullptr ? task.backend->timeRun(*task.kernel) : watch.ms();
  return step;
}

}  // namespace

bool isShapeArithmetic(ElementType type, int64_t elements) {
  return (type == ElementType::Int64 || type == ElementType::Int32 || type == ElementType::Bool) &&
         elements <= Facts::kMaxElements;
}

Plan::Plan(Partition partition, const Scope& scope, const PlanContext& context)
    : partition_(std::move(partition)),
      context_(context),
      inputs_(partition_.inputs.size()),
      outputs_(partition_.outputs.size()) {
  lower(scope);
  dropUnreadTasks(schedule_);
  prepare();
  weights_ = context.weights.takeLeases();
}

void Plan::findStore(Borrowed& borrowed, const Scope& scope) {
  const Held& held = *scope.find(*borrowed.value);
  const Tensor& past = held.datum.tensor;
  const bool staysInPlace =
      borrowed.count == 0 || (held.store && held.store->tryExtend(past, borrowed.axis, borrowed.count));
  borrowed.store = staysInPlace ? held.store : std::make_shared<GrowingTensor>(past, borrowed.axis, borrowed.count);
  schedule_.buffers[borrowed.buffer].borrowed = &borrowed.store->memory();
}

Place Plan::borrow(Borrowed borrowed, const Value& value, const Scope& scope) {
  borrowed.buffer = schedule_.buffers.size();
  schedule_.buffers.push_back({.backend = &context_.cpu});
  findStore(borrowed, scope);
  borrowed_.push_back(borrowed);
  return {borrowed.buffer, 0, {value.type(), shapeOf(value), borrowed.store->strides()}};
}

void Plan::lowerAppend(const Node& concat, const Value& past, const Scope& scope, Placement& placement) {
  const Value& fresh = concat.input(1);
  const int64_t axis = read<AxisParams>(concat).axis, count = shapeOf(fresh)[axis];
  const Place whole = borrow({&past, axis, count, &concat.output()}, concat.output(), scope);
  placement.copy(placement.demand(fresh, context_.cpu, placement.layoutOf(fresh)),
                 whole.narrowed(axis, whole.layout.shape[axis] - count, count), &concat);
  schedule_.tasks.back().method = "append";
  placement.assign(concat.output(), whole);
}

void Plan::lower(const Scope& scope) {
  const PlanContext& context = context_;
  const Graph& graph = *partition_.graph;
  Placement placement(schedule_, context.preferred);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Value& input = *graph.inputs()[i];
    if (scope.find(*partition_.inputs[i])->store) {
      placement.assign(input, borrow({partition_.inputs[i]}, input, scope));
      continue;
    }
    placement
        .append({.outputs = {denseOperand(input)}, .method = "input", .kernel = makeInputKernel(inputs_[i])},
                context.preferred)
        .backend = nullptr;
  }
  // On the host a result leaves at once, which frees its buffer. A device is waited for only at the end.
  std::vector<Task> deviceReads;
  const auto handOver = [&](const Value& value) {
    if (!value.isGraphOutput() || !placement.isAvailable(value)) return;
    const size_t index = outputIndexOf(value);
    Backend& backend = placement.backendOf(placement.placeOf(value));
    Task task{nullptr,
              {},
              "output",
              {placement.demand(value, backend, denseOperand(value).layout)},
              {},
              0,
              makeOutputKernel([this, index](Tensor tensor) {
                outputs_[index] = deliver(partition_.outputs[index], std::move(tensor));
              })};
    (&backend == &context.cpu ? schedule_.tasks : deviceReads).push_back(std::move(task));
  };
  for (const Node* node : graph.nodes()) {
    if (node->output().constant() != nullptr) continue;
    if (const auto append = partition_.appends.find(node); append != partition_.appends.end()) {
      withNodeInErrors(node, [&] { lowerAppend(*node, *append->second, scope, placement); });
      continue;
    }
    if (const auto observed = partition_.interceptions.find(node); observed != partition_.interceptions.end()) {
      placement.append(hostStep(*node, "observer", makeInterceptingKernel(*context.observer, *observed->second)),
                       context.cpu);
    } else if (!placement.isAbsorbed(*node)) {
      withNodeInErrors(node, [&] { lowerNode(*node, placement, context); });
    }
    for (size_t i = 0; i < node->outputCount(); ++i) handOver(node->output(i));
  }
  std::move(deviceReads.begin(), deviceReads.end(), std::back_inserter(schedule_.tasks));
}

void Plan::prepare() {
  const auto makeArena = [&](Backend& backend) {
    const size_t bytes = planArena(schedule_, backend);
    arenaBytes_ += bytes;
    return bytes > 0 ? backend.allocate(bytes) : nullptr;
  };
  hostArena_ = makeArena(context_.cpu);
  if (&context_.preferred != &context_.cpu) deviceArena_ = makeArena(context_.preferred);
  const auto bind = [&](const std::vector<Place>& places) {
    std::vector<Binding> bindings;
    bindings.reserve(places.size());
    for (const Place& place : places) {
      const Buffer& buffer = schedule_.buffers[place.buffer];
      Memory& memory = buffer.constant                   ? context_.weights.plain(buffer)
                       : buffer.borrowed != nullptr      ? *buffer.borrowed
                       : buffer.backend == &context_.cpu ? *hostArena_
                                                         : *deviceArena_;
      bindings.push_back({&memory, buffer.offset + place.offset, place.layout});
    }
    return bindings;
  };
  const auto isBorrowed = [&](const Place& place) { return schedule_.buffers[place.buffer].borrowed != nullptr; };
  for (const Task& task : schedule_.tasks) {
    BoundTask bound{&task};
    withNodeInErrors(firstNodeOf(task), [&] {
      bound.outputs = bind(task.outputs);
      if (task.scratchBytes > 0) {
        bound.scratch = std::move(bound.outputs.back());
        bound.outputs.pop_back();
      }
      bound.inputs = bind(task.inputs);
      prepare(bound);
    });
    if (std::ranges::none_of(task.inputs, isBorrowed) && std::ranges::none_of(task.outputs, isBorrowed)) continue;
    borrowers_.push_back(std::move(bound));
    canRebind_ = canRebind_ && dynamic_cast<const RebindableKernel*>(task.kernel.get()) != nullptr;
  }
}

void Plan::prepare(const BoundTask& bound) const {
  bound.task->kernel->prepare({bound.inputs, bound.outputs, bound.scratch, context_.weights});
}

void Plan::rebind(const Scope& scope) {
  for (Borrowed& borrowed : borrowed_) findStore(borrowed, scope);
  const auto update = [&](std::vector<Binding>& bindings, const std::vector<Place>& places) {
    for (size_t i = 0; i < bindings.size(); ++i) {
      if (Memory* memory = schedule_.buffers[places[i].buffer].borrowed) bindings[i].memory = memory;
    }
  };
  for (BoundTask& bound : borrowers_) {
    update(bound.inputs, bound.task->inputs);
    update(bound.outputs, bound.task->outputs);
    prepare(bound);
  }
  // It holds these already.
  context_.weights.takeLeases();
}

bool Plan::fits(const Scope& scope) const {
  return canRebind_ &&
         std::ranges::all_of(partition_.guards, [&](const Partition::Guard& guard) { return guard.holds(scope); });
}

Tensor Plan::deliver(const Partition::Result& result, Tensor tensor) const {
  if (result.isObserved) {
    Datum shown = tensor;
    context_.observer->observe(*result.value, shown);
  }
  return result.isNeeded ? std::move(tensor) : Tensor();
}

void Plan::run(Scope& scope, std::vector<StepProfile>* profile) {
  if (std::exchange(hasRun_, true) && !borrowed_.empty()) rebind(scope);
  for (const Partition::Result& result : partition_.knownResults) {
    if (Tensor tensor = deliver(result, result.tensor)) scope.set(*result.value, {std::move(tensor), true});
  }
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = scope.find(*partition_.inputs[i])->datum.tensor;
  for (const Task& task : schedule_.tasks) {
    withNodeInErrors(firstNodeOf(task),
                     [&] { profile != nullptr ? profile->push_back(timeTask(task)) : task.kernel->run(); });
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i]) scope.set(*partition_.outputs[i].value, {std::move(outputs_[i])});
  }
  for (Borrowed& borrowed : borrowed_) {
    const std::shared_ptr<GrowingTensor> store = std::move(borrowed.store);
    if (borrowed.count == 0) continue;
    const int64_t length = scope.find(*borrowed.value)->datum.tensor.dim(borrowed.axis) + borrowed.count;
    scope.set(*partition_.outputs[outputIndexOf(*borrowed.extended)].value, {store->snapshot(length), false, store});
  }
  // The plan must not keep its inputs alive.
  std::ranges::fill(inputs_, Tensor());
}

}  // namespace onnxfold
