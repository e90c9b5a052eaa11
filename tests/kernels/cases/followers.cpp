#include "tests/kernels/cases/followers.h"

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"

namespace onnxfold {

void outputWithFollowers(Trial& trial, const Value& result, int64_t channelAxis) {
  Builder& graph = trial.graph;
  const Shape shape = shapeOf(result);
  const ElementType type = result.type();
  const Value* value = &result;
  if (trial.chance(0.3)) {
    Shape perChannel(shape.size() - channelAxis, 1);
    perChannel[0] = shape[channelAxis];
    value = &graph.add(Op::Add, {value, &trial.weights(perChannel, type)});
  }
  if (trial.chance(0.3)) value = &graph.add(Op::Add, {&trial.input(shape, type), value});
  switch (trial.between(0, 4)) {
    case 0: value = &graph.add(Op::Relu, {value}); break;
    case 1: value = &graph.add(Op::Clip, {value}, ActivationParams{Op::Clip, -0.5, 0.75}); break;
    case 2: value = &graph.add(Op::Mul, {value, &graph.add(Op::Sigmoid, {value})}); break;
    // This shows whether each tile is finished exactly once, and knows its place.
    case 3: value = &graph.add(Op::Mul, {value, &trial.input(shape, type)}); break;
    default: break;
  }
  if (trial.chance(0.3)) {
    Shape other = shape;
    other[channelAxis] = trial.between(1, 5);
    const Value& neighbour = trial.input(other, type);
    value = &graph.add(Op::Concat, {&neighbour, value, &neighbour}, AxisParams{channelAxis});
    value = &graph.add(Op::Neg, {value});
  }
  trial.output(*value);
}

}  // namespace onnxfold
