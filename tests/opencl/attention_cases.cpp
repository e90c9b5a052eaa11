#include <cmath>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/kernels/cases/shapes.h"
#include "tests/opencl/device_case.h"

namespace onnxfold {
namespace {

using enum ElementType;

/// Heads that are deeper than one slab, and more keys than one run.
void maskedAndCapped(Trial& trial) {
  const int64_t shared = trial.between(1, 2), heads = shared * 2, depth = 64 + evenSize(trial, 16);
  const int64_t queries = trial.between(20, 40), keys = 60 + raggedSize(trial, 80);
  const Operands inputs{&trial.input({2, queries, heads * depth}), &trial.input({2, keys, shared * depth}),
                        &trial.input({2, keys, shared * (64 + raggedSize(trial, 16))}),
                        &trial.input({2, heads, queries, keys})};
  const AttentionParams params{.causal = true, .queryHeads = heads, .keyValueHeads = shared, .softcap = 3};
  trial.output(trial.graph.add(Op::Attention, inputs, params));
}

/// A query whose flags are all false gives zeros.
template <int kDepth, int kValueDepth>
void float16WithCache(Trial& trial) {
  const int64_t steps = trial.between(20, 90), past = evenSize(trial, 100) + (5 - steps % 4);
  const auto heads = [&](int64_t count, int64_t rows, int64_t depth) {
    return &trial.input(trial.tensor({2, count, rows, depth}, Float16, 2));
  };
  std::vector<double> flags = trial.tensor({steps, past + steps}, Bool).toDoubles();
  std::fill_n(flags.begin(), past + steps, 0);
  const Operands inputs{
      heads(4, steps, kDepth),      heads(2, steps, kDepth),
      heads(2, steps, kValueDepth), &trial.input(Tensor::ofDoubles(Bool, {steps, past + steps}, flags)),
      heads(2, past, kDepth),       heads(2, past, kValueDepth)};
  const Node& node = addWith(trial, Op::Attention, inputs, Attributes().setInt("is_causal", trial.between(0, 1)), 3);
  for (size_t i = 0; i < 3; ++i) trial.output(node.output(i));
}

void float16WithoutMask(Trial& trial) {
  const int64_t queries = trial.between(20, 150), keys = trial.between(1, 150);
  const auto heads = [&](int64_t rows) { return &trial.input(trial.tensor({2, rows, 96}, Float16, 3)); };
  const AttentionParams params{.causal = trial.chance(0.5), .queryHeads = 3, .keyValueHeads = 3};
  trial.output(trial.graph.add(Op::Attention, {heads(queries), heads(keys), heads(keys)}, params));
}

/// One token of a batch whose rows have different lengths, in a cache with room to spare.
void decodingStep(Trial& trial) {
  const int64_t depth = evenSize(trial, 32), total = trial.between(3, 90);
  const auto joined = [&](int64_t heads) { return &trial.input({2, 1, heads * depth}); };
  const auto cache = [&] { return &trial.input({2, 2, total + 3, depth}); };
  const Operands inputs{joined(6),
                        joined(2),
                        joined(2),
                        cache(),
                        cache(),
                        &trial.input(Tensor::ofInts(Int32, {2}, Ints{trial.between(0, total - 1), total - 1})),
                        &trial.graph.scalar(Int32, total)};
  const Attributes attributes = Attributes().setInt("num_heads", 6).setInt("kv_num_heads", 2);
  const Node& node = addWith(trial, Op::GroupQueryAttention, inputs, attributes, 3);
  for (size_t i = 0; i < 3; ++i) trial.output(node.output(i));
}

/// The heads are joined with the batch between the two products.
void writtenOut(Trial& trial) {
  Builder& graph = trial.graph;
  const int64_t heads = trial.between(2, 3), queries = trial.between(20, 40), keys = raggedSize(trial, 90);
  const int64_t depth = evenSize(trial, 32);
  const auto split = [&](int64_t rows, const Ints& perm) {
    return &graph.add(Op::Transpose, {&trial.input({2, rows, heads, depth})}, TransposeParams{perm});
  };
  const Value& products = graph.add(Op::MatMul, {split(queries, {0, 2, 1, 3}), split(keys, {0, 2, 3, 1})});
  const Value& scaled = graph.add(Op::Div, {&products, &graph.scalar(Float, 3)});
  const Value& scores =
      graph.add(Op::Where, {&trial.input({2, 1, 1, keys}, Bool), &graph.scalar(Float, -1e4), &scaled});
  const Value& joined = graph.add(Op::Reshape, {&scores}, ReshapeParams{{2 * heads, queries, keys}});
  const Value& weights = graph.add(Op::Softmax, {&joined}, SoftmaxParams{2});
  trial.output(graph.add(Op::MatMul, {&weights, &trial.input({2 * heads, keys, depth})}));
}

}  // namespace

std::vector<DeviceCase> attentionCases() {
  constexpr int kTrials = 4;
  const std::vector<std::string> fused{"fused attention"};
  return {
      {{"attention with a mask and a cap", maskedAndCapped, fused, kTrials, 23}},
      {{"float16 attention with a cache", float16WithCache<64, 64>, fused, kTrials, 23}},
      {{"float16 attention of unlike depths", float16WithCache<104, 24>, fused, kTrials, 23}},
      {{"float16 attention without a mask", float16WithoutMask, fused, kTrials, 23}},
      {{"one token of grouped queries", decodingStep, fused, kTrials}},
      {{"attention written out", writtenOut, fused, kTrials}},
  };
}

}  // namespace onnxfold
