#pragma once

#include "runtime/backend/backend.h"
#include "runtime/backend/observer.h"
#include "runtime/plan/node_evaluator.h"

/// The kernels that the planner adds itself. Their operands are dense.
namespace onnxfold {

/// Writes whatever `source` is at that time to output 0.
std::unique_ptr<Kernel> makeInputKernel(const Tensor& source);
/// Reads input 0 into a new tensor, and hands that over.
std::unique_ptr<Kernel> makeOutputKernel(std::function<void(Tensor)> take);
/// Shows input 0 to the observer as `value`, and writes what that leaves to output 0.
std::unique_ptr<Kernel> makeInterceptingKernel(Observer& observer, const Value& value);
/// Moves bytes from input 0 to output 0. One of the two is on the host.
std::unique_ptr<Kernel> makeTransferKernel(size_t bytes);
/// Has the evaluator run the node. Its operands are the inputs that are not constant, and the outputs with a shape.
std::unique_ptr<Kernel> makeReferenceKernel(const Node& node, NodeEvaluator& evaluator);

}  // namespace onnxfold
