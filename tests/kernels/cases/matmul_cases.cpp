#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "tests/kernels/cases/followers.h"

namespace onnxfold {
namespace {

Shape matrixShape(Shape batch, int64_t rows, int64_t columns, bool transposed) {
  batch.insert(batch.end(), {transposed ? columns : rows, transposed ? rows : columns});
  return batch;
}

const Value& operand(Trial& trial, const Shape& shape, ElementType type) {
  return trial.chance(0.5) ? trial.weights(shape, type, 0.3) : trial.inAnyLayout(shape, type);
}

void gemm(Trial& trial) {
  const int64_t rows = trial.oneOf<int64_t>({1, trial.between(2, 13), trial.between(14, 70)}),
                columns = trial.between(1, 140);
  const int64_t depth = trial.chance(0.2) ? trial.between(513, 700) : trial.between(1, 70);
  const ElementType type = trial.chance(0.1) ? ElementType::Float16 : ElementType::Float;
  GemmParams params{trial.oneOf({1.0F, 1.0F, 0.5F}), trial.oneOf({1.0F, 1.0F, -2.0F}), trial.chance(0.3),
                    trial.chance(0.5)};
  Operands inputs{&trial.inAnyLayout(matrixShape({}, rows, depth, params.transA), type, trial.chance(0.2)),
                  &operand(trial, matrixShape({}, depth, columns, params.transB), type)};
  if (trial.chance(0.8))
    inputs.push_back(
        &operand(trial, trial.oneOf<Shape>({{columns}, {1, columns}, {}, {rows, 1}, {rows, columns}}), type));
  if (trial.chance(0.2)) params.activation = {Op::LeakyRelu, 0.25};
  outputWithFollowers(
      trial, trial.graph.add(params.activation.op == Op::Identity ? Op::Gemm : Op::FusedGemm, inputs, params), 1);
}

void batched(Trial& trial) {
  const int64_t rows = trial.between(1, 60), depth = trial.between(1, 40), columns = trial.between(1, 80);
  const int64_t outer = trial.between(1, 3), inner = trial.between(1, 3);
  const auto batch = [&] { return trial.oneOf<Shape>({{}, {inner}, {outer, 1}, {1, inner}, {outer, inner}}); };
  const bool isFused = trial.chance(0.3), isVector = !isFused && trial.chance(0.15);
  const GemmParams params = isFused ? GemmParams{0.25F, 1, trial.chance(0.5), trial.chance(0.5)} : GemmParams{};
  const Operands inputs{&trial.inAnyLayout(isVector ? Shape{depth} : matrixShape(batch(), rows, depth, params.transA)),
                        &operand(trial, matrixShape(batch(), depth, columns, params.transB), ElementType::Float)};
  const Value& product =
      isFused ? trial.graph.add(Op::FusedMatMul, inputs, params) : trial.graph.add(Op::MatMul, inputs);
  outputWithFollowers(trial, product, product.rank().value() - 1);
}

/// Enough work to be split among threads, by rows or by columns.
void large(Trial& trial) {
  const bool isTall = trial.chance(0.5);
  const int64_t depth = trial.between(60, 100), few = trial.between(1, 60), many = trial.between(200, 500);
  const Value& a = trial.input({isTall ? many : few, depth});
  outputWithFollowers(
      trial, trial.graph.add(Op::MatMul, {&a, &operand(trial, {depth, isTall ? few : many}, ElementType::Float)}), 1);
}

void halfWeights(Trial& trial) {
  constexpr ElementType kHalf = ElementType::Float16;
  const int64_t depth = trial.oneOf({trial.between(1, 70), trial.between(513, 600)}), columns = trial.between(1, 200);
  const Value& rows = trial.inAnyLayout({trial.oneOf({trial.between(1, 7), trial.between(8, 70)}), depth}, kHalf);
  const GemmParams params{.transB = trial.chance(0.5)};
  const Value& weights = trial.weights(matrixShape({}, depth, columns, params.transB), kHalf);
  outputWithFollowers(trial, trial.graph.add(Op::Gemm, {&rows, &weights, &trial.weights({columns}, kHalf)}, params), 1);
}

/// One constant in several packed forms.
void sharedWeights(Trial& trial) {
  const int64_t size = trial.between(2, 40);
  const Value &a = trial.input({3, size}), &b = trial.weights({size, size});
  for (const GemmParams& params : {GemmParams{}, GemmParams{.transB = true}, GemmParams{.alpha = 2}}) {
    trial.output(trial.graph.add(Op::Gemm, {&a, &b}, params));
  }
}

void thin(Trial& trial) {
  const int64_t batch = trial.between(1, 3), depth = trial.between(1, 90), columns = trial.between(1, 150);
  const Value& matrix = trial.inAnyLayout({batch, depth, columns});
  const Operands inputs = trial.chance(0.3) ? Operands{&matrix, &operand(trial, {columns}, ElementType::Float)}
                                            : Operands{&trial.input({batch, trial.between(1, 8), depth}), &matrix};
  const Value& product = trial.graph.add(Op::MatMul, inputs);
  outputWithFollowers(trial, product, product.rank().value() - 1);
}

const Value& blockRows(Trial& trial, int64_t depth) {
  return trial.inAnyLayout({trial.between(1, 2), trial.oneOf<int64_t>({1, 1, trial.between(2, 70)}), depth});
}

void packedBlocks(Trial& trial) {
  using enum ElementType;
  const int64_t bits = trial.oneOf({4, 8}), block = trial.oneOf({16, 32, 128}), columns = trial.between(1, 150);
  const int64_t depth = trial.between(1, trial.chance(0.2) ? 700 : 150), blocks = ceilDiv(depth, block);
  NodeDraft draft = trial.graph.draft(
      Op::MatMulNBits, {&blockRows(trial, depth), &trial.weights({columns, blocks, block * bits / 8}, UInt8),
                        &trial.weights({columns * blocks}, Float, 0.1),
                        trial.chance(0.5) ? &trial.weights({columns, ceilDiv(blocks * bits, 8)}, UInt8) : nullptr,
                        nullptr, trial.chance(0.5) ? &trial.weights({columns}) : nullptr});
  draft.attributes.setInt("K", depth).setInt("N", columns).setInt("bits", bits).setInt("block_size", block);
  trial.output(trial.graph.add(Op::Relu, {&trial.graph.addNode(std::move(draft)).output()}));
}

void dequantizedBlocks(Trial& trial) {
  using enum ElementType;
  const ElementType type = trial.oneOf({Int4, UInt4, Int8, UInt8});
  const int64_t block = trial.oneOf({0, 0, 16, 32}), depth = trial.between(32, 300), columns = trial.between(2, 100);
  const Shape grid = block > 0 ? Shape{ceilDiv(depth, block), columns} : trial.oneOf<Shape>({{}, {columns}});
  const Operands stored{&trial.weights({depth, columns}, type), &trial.weights(grid, Float, 0.01),
                        trial.chance(0.5) ? &trial.weights(grid, type) : nullptr};
  const Value& weights =
      trial.graph.add(Op::DequantizeLinear, stored, QuantizeParams{.axis = block > 0 ? 0 : 1, .blockSize = block});
  outputWithFollowers(trial, trial.graph.add(Op::MatMul, {&blockRows(trial, depth), &weights}), 2);
}

/// It must not take the digits of the others.
void outlierOnZeroWeight(Trial& trial) {
  const ElementType type = trial.oneOf({ElementType::Int4, ElementType::Int8});
  Ints levels(size_t{64} * 20);
  for (size_t i = 20; i < levels.size(); ++i) levels[i] = trial.between(-3, 3);
  std::vector<double> row = trial.tensor({64}).toDoubles();
  // As after a Relu.
  std::fill_n(row.begin() + 1, trial.oneOf({0, 16, 30}), 0);
  row[0] = trial.oneOf({100.0, 3e3, 1e7});
  const Value& weights = trial.graph.add(
      Op::DequantizeLinear,
      {&trial.graph.constant(Tensor::ofInts(type, {64, 20}, levels)), &trial.graph.scalar(ElementType::Float, 0.5)});
  trial.output(
      trial.graph.add(Op::MatMul, {&trial.input(Tensor::ofDoubles(ElementType::Float, {1, 64}, row)), &weights}));
}

const KernelCases kCases = {
    {"matmul of an outlier", outlierOnZeroWeight, {"4-bit weights", "8-bit weights"}},
    {"matmul of few rows", thin, {"thin gemm"}, 50},
    {"matmul of packed blocks", packedBlocks, {"4-bit weights", "8-bit weights"}, 50},
    {"matmul of dequantized blocks", dequantizedBlocks, {"4-bit weights", "8-bit weights"}, 50},
    {"gemm", gemm, {"gemm"}, 60},
    {"matmul batched", batched, {"batched gemm"}, 60},
    {"matmul large", large, {"gemm"}, 12},
    {"matmul float16 weights", halfWeights, {"gemm, float16 weights"}, 24},
    {"matmul shared weights", sharedWeights, {"gemm"}, 3},
};

}  // namespace
}  // namespace onnxfold
