#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/kernels/cases/followers.h"
#include "tests/kernels/cases/shapes.h"

namespace onnxfold {
namespace {

using enum ElementType;

void reductions(Trial& trial) {
  const Shape shape = anyShape(trial, trial.between(1, 4), trial.chance(0.15) ? 1200 : 90);
  ReduceParams params{{}, trial.chance(0.5)};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (trial.chance(0.5)) params.axes.push_back(axis);
  }
  const Value& x = trial.inAnyLayout(shape, mostlyFloat(trial), trial.chance(0.3));
  for (Op op : {Op::ReduceSum, Op::ReduceMean, Op::ReduceSumSquare, Op::ReduceL1, Op::ReduceL2, Op::ReduceProd,
                Op::ReduceMax, Op::ReduceMin}) {
    trial.output(trial.graph.add(op, {&x}, params));
  }
  trial.output(trial.graph.add(Op::ReduceLogSum, {&trial.graph.add(Op::Exp, {&x})}, params));
}

void softmax(Trial& trial) {
  const Shape shape = anyShape(trial, trial.between(1, 4), 200);
  const Value& x = trial.inAnyLayout(shape, Float, trial.chance(0.3));
  const Value& scaled = trial.graph.add(Op::Mul, {&x, &trial.graph.scalar(Float, trial.oneOf({1, 8, 256}))});
  const Attributes axis = Attributes().setInt("axis", trial.between(0, std::ssize(shape) - 1));
  for (Op op : {Op::Softmax, Op::LogSoftmax}) trial.output(addWith(trial, op, {&scaled}, axis).output());
  trial.tolerance = 1e-6;
}

/// Rows of two nearly equal elements magnify every rounding.
Shape rowsShape(Trial& trial, int64_t rank) {
  Shape shape = anyShape(trial, rank, 30);
  shape.back() = trial.between(6, 100);
  return shape;
}

void layerNorm(Trial& trial) {
  const ElementType type = mostlyFloat(trial);
  const Shape shape = rowsShape(trial, trial.between(1, 4));
  const int64_t axis = trial.between(0, std::ssize(shape) - 1);
  const Shape row(shape.begin() + axis, shape.end());
  const Op op = trial.oneOf({Op::LayerNormalization, Op::RMSNormalization});
  Operands inputs{&trial.inAnyLayout(shape, type, trial.chance(0.2)), &trial.weights(row, type)};
  if (op == Op::LayerNormalization && trial.chance(0.7)) inputs.push_back(&trial.input(row, type));
  outputWithFollowers(trial, trial.graph.add(op, inputs, NormParams{axis}), std::ssize(shape) - 1);
}

void skipNorm(Trial& trial) {
  const Shape shape = rowsShape(trial, 3), row{shape.back()};
  const Op op = trial.oneOf({Op::SkipLayerNormalization, Op::SkipSimplifiedLayerNormalization});
  Operands inputs{&trial.inAnyLayout(shape), &trial.inAnyLayout(shape)};
  for (int64_t i = trial.between(1, op == Op::SkipLayerNormalization ? 3 : 2); i > 0; --i)
    inputs.push_back(&trial.weights(row));
  const Node& node = addWith(trial, op, inputs, Attributes().setFloat("epsilon", 1e-3F), 4);
  trial.output(node.output());
  if (trial.chance(0.5)) trial.output(node.output(3));
}

void writtenOutNorm(Trial& trial) {
  Builder& graph = trial.graph;
  Shape shape = anyShape(trial, trial.between(2, 4), 30);
  const int64_t axis = trial.between(1, std::ssize(shape) - 1);
  shape[axis] = trial.between(6, 100);
  const ReduceParams mean{{axis}};
  const Value* x = &trial.inAnyLayout(shape);
  if (trial.chance(0.6)) x = &graph.add(Op::Sub, {x, &graph.add(Op::ReduceMean, {x}, mean)});
  // A value that is read outside keeps the nodes apart.
  if (trial.chance(0.15)) trial.output(graph.add(Op::Neg, {x}));
  const Value& square =
      trial.chance(0.5) ? graph.add(Op::Mul, {x, x}) : graph.add(Op::Pow, {x, &graph.scalar(Float, 2)});
  const Value& root = graph.add(
      Op::Sqrt, {&graph.add(Op::Add, {&graph.add(Op::ReduceMean, {&square}, mean), &graph.scalar(Float, 0.01)})});
  outputWithFollowers(
      trial,
      trial.chance(0.5) ? graph.add(Op::Div, {x, &root}) : graph.add(Op::Mul, {&graph.add(Op::Reciprocal, {&root}), x}),
      axis);
}

void groupNorm(Trial& trial) {
  Shape shape = rowsShape(trial, trial.between(3, 4));
  const int64_t groups = trial.between(1, 6);
  shape[0] = trial.between(1, 2);
  shape[1] = groups * trial.between(1, 5);
  const Operands inputs{&trial.inAnyLayout(shape), &trial.weights({shape[1]}), &trial.input({shape[1]})};
  const Op op = trial.oneOf({Op::InstanceNormalization, Op::GroupNormalization});
  outputWithFollowers(trial, trial.graph.add(op, inputs, NormParams{.groups = groups}), 1);
}

void recurrent(Trial& trial) {
  const Op op = trial.oneOf({Op::LSTM, Op::GRU, Op::RNN});
  const bool isLstm = op == Op::LSTM, batchFirst = trial.chance(0.3);
  const std::string direction = trial.oneOf({"forward", "reverse", "bidirectional"});
  const int64_t steps = trial.between(1, 6), batch = trial.between(1, 8), features = trial.between(1, 40);
  const int64_t hidden = trial.between(1, 70), directions = direction == "bidirectional" ? 2 : 1,
                gates = (isLstm          ? 4
                         : op == Op::GRU ? 3
                                         : 1) *
                        hidden;
  const ElementType type = trial.chance(0.2) ? Float16 : Float;
  Ints lengths(batch);
  for (int64_t& length : lengths) length = trial.between(0, steps);
  Operands inputs{&trial.inAnyLayout(batchFirst ? Shape{batch, steps, features} : Shape{steps, batch, features}, type),
                  &trial.weights({directions, gates, features}, type, 0.4),
                  &trial.weights({directions, gates, hidden}, type, 0.3),
                  trial.chance(0.7) ? &trial.weights({directions, 2 * gates}, type) : nullptr,
                  trial.chance(0.4) ? &trial.input(Tensor::ofInts(Int32, {batch}, lengths)) : nullptr};
  const Shape state = batchFirst ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  for (int i = isLstm ? 2 : 1; i > 0; --i) inputs.push_back(trial.chance(0.6) ? &trial.input(state, type) : nullptr);
  Attributes attributes;
  attributes.setInt("hidden_size", hidden).setString("direction", direction).setInt("layout", batchFirst ? 1 : 0);
  if (op == Op::GRU) attributes.setInt("linear_before_reset", trial.between(0, 1));
  const Node& node = addWith(trial, op, inputs, attributes, isLstm ? 3 : 2);
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (i == 1 || trial.chance(0.7)) trial.output(node.output(i));
  }
}

void argExtreme(Trial& trial) {
  const Shape shape = anyShape(trial, trial.between(1, 4), 40);
  // Rounding makes ties.
  const Value& x = trial.graph.add(Op::Round, {&trial.inAnyLayout(shape, Float, trial.chance(0.2))});
  const ArgParams params{trial.between(0, std::ssize(shape) - 1), trial.chance(0.5), trial.chance(0.5)};
  trial.output(trial.graph.add(trial.oneOf({Op::ArgMax, Op::ArgMin}), {&x}, params));
}

void lpPool(Trial& trial) {
  const Attributes attributes = Attributes()
                                    .setInt("p", trial.between(1, 2))
                                    .setInts("kernel_shape", {3, 2})
                                    .setInts("pads", {trial.between(0, 1), 0, 1, trial.between(0, 1)})
                                    .setInts("strides", {trial.between(1, 2), 1});
  const Value& image = trial.inAnyLayout({1, trial.between(1, 20), trial.between(3, 12), trial.between(3, 12)});
  trial.output(addWith(trial, Op::LpPool, {&image}, attributes, 1).output());
}

const KernelCases kCases = {
    {"index of an extreme", argExtreme, {"along rows", "along columns"}, 50},
    {"pool of norms", lpPool, {"average pool"}},
    {"reduce", reductions, {"along rows", "along columns"}, 50},
    {"softmax", softmax, {"along rows", "along columns"}, 30},
    {"softmax over trailing axes", softmax, {"along rows"}, 10, 11},
    {"norm of layers", layerNorm, {"layer norm", "rms norm"}, 30, 23},
    {"norm with skip", skipNorm, {"layer norm", "rms norm"}},
    {"norm written out", writtenOutNorm, {"layer norm", "rms norm"}, 40},
    {"norm of groups", groupNorm, {"NHWC norm", "NCHW norm"}},
    {"recurrent", recurrent, {"LSTM: packed gemm", "GRU: packed gemm", "RNN: packed gemm"}, 60},
};

}  // namespace
}  // namespace onnxfold
