#include <cmath>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/kernels/cases/shapes.h"

namespace onnxfold {
namespace {

using enum ElementType;

/// Any bias, or one that hides keys as exporters do: now and then all that a query has, or the first hundred.
const Value& additiveMask(Trial& trial, const Shape& shape) {
  if (trial.chance(0.4))
    return trial.chance(0.5) ? trial.weights(shape) : trial.inAnyLayout(shape, Float, trial.chance(0.3));
  const double hidden = trial.chance(0.5) ? -HUGE_VAL : lowestValue(Float);
  const int64_t hiddenFirst = trial.oneOf({0, 100});
  std::vector<double> values = trial.tensor(shape).toDoubles();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i < hiddenFirst || values[i] < -0.5 ? hidden : 0;
  return trial.input(Tensor::ofDoubles(Float, shape, values));
}

const Value& masked(Trial& trial, const Value& scores, const Shape& shape) {
  Builder& graph = trial.graph;
  const Shape own = broadcastable(trial, shape);
  if (trial.chance(0.7)) {
    const Value& mask = additiveMask(trial, own);
    return graph.add(Op::Add, trial.chance(0.8) ? Operands{&scores, &mask} : Operands{&mask, &scores});
  }
  const Value &flags = trial.inAnyLayout(own, Bool), &fill = graph.scalar(Float, trial.oneOf({-1e4, -HUGE_VAL}));
  return graph.add(Op::Where, trial.chance(0.5) ? Operands{&flags, &scores, &fill} : Operands{&flags, &fill, &scores});
}

void writtenOut(Trial& trial) {
  Builder& graph = trial.graph;
  const int64_t batch = trial.between(1, 2), heads = trial.between(1, 3), shared = trial.chance(0.2) ? 1 : heads;
  const int64_t queries = trial.between(5, 80), keys = trial.between(1, trial.chance(0.4) ? 220 : 50),
                depth = trial.between(1, 36);
  const auto maybeScaled = [&](const Value& x) {
    return trial.chance(0.4) ? &graph.add(trial.oneOf({Op::Mul, Op::Div}), {&x, &graph.scalar(Float, 0.8)}) : &x;
  };
  const Value* q = maybeScaled(trial.inAnyLayout({batch, heads, queries, depth}));
  const Value* k = maybeScaled(trial.inAnyLayout({batch, shared, depth, keys}));
  const Value* scores = maybeScaled(graph.add(Op::MatMul, {q, k}));
  const Shape shape{batch, heads, queries, keys}, merged{batch * heads, queries, keys};
  if (trial.chance(0.7)) scores = &masked(trial, *scores, shape);
  if (trial.chance(0.3)) {
    const Value& other = masked(trial, graph.add(Op::Reshape, {scores}, ReshapeParams{merged}), merged);
    scores = &graph.add(Op::Reshape, {&other}, ReshapeParams{shape});
  }
  const Value& weights = graph.add(Op::Softmax, {scores}, SoftmaxParams{3});
  if (trial.chance(0.1)) trial.output(weights);
  const Value& result =
      graph.add(Op::MatMul, {&weights, &trial.inAnyLayout({batch, shared, keys, trial.between(1, 36)})});
  trial.output(trial.chance(0.5) ? result : graph.add(Op::Transpose, {&result}, TransposeParams{{0, 2, 1, 3}}));
}

/// As `group-queries` writes it.
void stackedHeads(Trial& trial) {
  Builder& graph = trial.graph;
  const int64_t batch = trial.between(1, 2), few = trial.between(1, 2), group = trial.between(1, 4);
  const int64_t queries = trial.oneOf<int64_t>({1, trial.between(2, 30)}), keys = trial.between(1, 150),
                depth = trial.between(2, 70);
  const Shape stacked{batch, few, group * queries, keys}, apart{batch, few * group, queries, keys};
  const Value *q = &trial.inAnyLayout({batch, few, group * queries, depth}),
              *k = &trial.input({batch, few, keys, depth});
  const Value* scores =
      trial.chance(0.5) ? &graph.add(Op::FusedMatMul, {q, k}, GemmParams{.alpha = 0.3F, .transB = true})
                        : &graph.add(Op::MatMul, {q, &graph.add(Op::Transpose, {k}, TransposeParams{{0, 1, 3, 2}})});
  if (trial.chance(0.3)) scores = &masked(trial, *scores, stacked);
  scores = &masked(trial, graph.add(Op::Reshape, {scores}, ReshapeParams{apart}), apart);
  const Value& weights =
      graph.add(Op::Reshape, {&graph.add(Op::Softmax, {scores}, SoftmaxParams{3})}, ReshapeParams{stacked});
  trial.output(graph.add(Op::MatMul, {&weights, &trial.input({batch, few, keys, depth})}));
}

void attention(Trial& trial) {
  const int64_t batch = trial.between(1, 2), shared = trial.between(1, 2), heads = shared * trial.between(1, 2);
  const int64_t queries = trial.between(1, 80), keys = trial.between(1, 110),
                past = trial.chance(0.4) ? trial.between(1, 30) : 0;
  const int64_t depth = trial.between(1, 24), valueDepth = trial.between(1, 24);
  const bool joinsHeads = trial.chance(0.5);
  const auto stack = [&](int64_t count, int64_t rows, int64_t columns) {
    return &trial.inAnyLayout(joinsHeads ? Shape{batch, rows, count * columns} : Shape{batch, count, rows, columns});
  };
  Operands inputs{stack(heads, queries, depth), stack(shared, keys, depth), stack(shared, keys, valueDepth), nullptr};
  Shape mask = broadcastable(trial, {batch, heads, queries});
  mask.push_back(past + keys);
  if (trial.chance(0.6)) inputs[3] = trial.chance(0.5) ? &trial.inAnyLayout(mask, Bool) : &additiveMask(trial, mask);
  if (past > 0)
    inputs.insert(inputs.end(),
                  {&trial.input({batch, shared, past, depth}), &trial.input({batch, shared, past, valueDepth})});
  Attributes attributes;
  attributes.setInt("is_causal", trial.between(0, 1)).setFloat("softcap", trial.oneOf({0.F, 0.F, 1.5F}));
  if (trial.chance(0.5)) attributes.setFloat("scale", 0.7F);
  if (joinsHeads) attributes.setInt("q_num_heads", heads).setInt("kv_num_heads", shared);
  const Node& node = addWith(trial, Op::Attention, inputs, attributes, past > 0 || trial.chance(0.2) ? 3 : 1);
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (i == 0 || trial.chance(0.7)) trial.output(node.output(i));
  }
}

/// As in a step of decoding.
void fewQueries(Trial& trial) {
  const int64_t batch = trial.between(1, 2), shared = trial.between(1, 2),
                heads = shared * trial.oneOf({1, 2, 3, 5, 11});
  const int64_t queries = trial.oneOf<int64_t>({1, trial.between(2, 8)}), keys = trial.between(1, 200);
  const int64_t depth = trial.oneOf<int64_t>({64, trial.between(1, 90)}), valueDepth = trial.between(1, 90);
  Shape mask = broadcastable(trial, {batch, heads, queries});
  mask.push_back(keys);
  Operands inputs{&trial.inAnyLayout({batch, heads, queries, depth}), &trial.input({batch, shared, keys, depth}),
                  &trial.input({batch, shared, keys, valueDepth})};
  if (trial.chance(0.7))
    inputs.push_back(trial.chance(0.5) ? &trial.inAnyLayout(mask, Bool) : &additiveMask(trial, mask));
  const AttentionParams params{.causal = trial.chance(0.2), .softcap = trial.oneOf({0.F, 0.F, 1.5F})};
  trial.output(trial.graph.add(Op::Attention, inputs, params));
}

void multiHead(Trial& trial) {
  const int64_t batch = trial.between(1, 2), heads = trial.between(1, 3), depth = trial.between(1, 24);
  const int64_t queries = trial.oneOf<int64_t>({1, trial.between(2, 70)}), keys = trial.between(1, 70);
  const int64_t past = trial.chance(0.4) ? trial.between(1, 30) : 0;
  const auto joined = [&](int64_t rows) { return &trial.inAnyLayout({batch, rows, heads * depth}); };
  const bool isCached = past == 0 && trial.chance(0.3);
  const auto memory = [&] { return isCached ? &trial.inAnyLayout({batch, heads, keys, depth}) : joined(keys); };
  Operands inputs{
      joined(queries), memory(), memory(),
      nullptr,         nullptr,  trial.chance(0.5) ? &additiveMask(trial, {1, heads, queries, past + keys}) : nullptr};
  for (int i = 0; i < 2 && past > 0; ++i) inputs.push_back(&trial.input({batch, heads, past, depth}));
  const Attributes attributes = Attributes().setInt("num_heads", heads).setInt("unidirectional", trial.between(0, 1));
  const Node& node = addWith(trial, Op::MultiHeadAttention, inputs, attributes, past > 0 ? 3 : 1);
  for (size_t i = 0; i < node.outputCount(); ++i) trial.output(node.output(i));
}

void splitKeysWithPast(Trial& trial) {
  const auto cache = [&](int64_t length) { return &trial.input({2, 2, length, 8}); };
  const int64_t fresh = trial.between(1, 5), past = trial.between(1, 200);
  const Operands inputs{
      &trial.input({2, 1, 16}), cache(fresh), cache(fresh), nullptr, nullptr, nullptr, cache(past), cache(past)};
  const Node& node = addWith(trial, Op::MultiHeadAttention, inputs, Attributes().setInt("num_heads", 2), 3);
  for (size_t i = 0; i < 3; ++i) trial.output(node.output(i));
}

void rotary(Trial& trial) {
  const int64_t batch = trial.between(1, 2), heads = trial.between(1, 3), tokens = trial.between(1, 9);
  const int64_t pairs = trial.between(1, 40), depth = 2 * (pairs + trial.between(0, 2));
  const bool hasPositions = trial.chance(0.5);
  const Shape table = hasPositions ? Shape{256, pairs} : Shape{batch, tokens, pairs};
  Operands inputs{
      &trial.inAnyLayout(trial.chance(0.5) ? Shape{batch, tokens, heads * depth} : Shape{batch, heads, tokens, depth}),
      &trial.weights(table), &trial.input(table)};
  if (hasPositions)
    inputs.push_back(&trial.graph.add(Op::Cast, {&trial.input({batch, tokens}, UInt8)}, CastParams{Int64}));
  trial.output(trial.graph.add(Op::RotaryEmbedding, inputs, RotaryParams{trial.chance(0.5), heads, 2 * pairs}));
}

/// Flags or lengths. Each query sees the first key.
const Value* paddingMask(Trial& trial, int64_t batch, int64_t keys) {
  if (trial.chance(0.3)) return nullptr;
  const bool hasFlags = trial.chance(0.6);
  Ints numbers(hasFlags ? batch * keys : batch);
  for (int64_t i = 0; i < std::ssize(numbers); ++i)
    numbers[i] = !hasFlags ? trial.between(1, keys) : i % keys == 0 ? 1 : trial.between(0, 1);
  const Tensor mask = Tensor::ofInts(Int32, hasFlags ? Shape{batch, keys} : Shape{batch}, numbers);
  return trial.chance(0.7) ? &trial.input(mask) : &trial.graph.constant(mask);
}

void withProjectionOrBias(Trial& trial) {
  const int64_t batch = trial.between(1, 2), heads = trial.between(1, 3), depth = trial.between(1, 16),
                width = heads * depth;
  const int64_t tokens = trial.between(1, 40), past = trial.oneOf({-1, 0, 7}),
                keys = tokens + std::max<int64_t>(past, 0);
  const bool projects = trial.chance(0.5);
  const auto joined = [&] { return &trial.inAnyLayout({batch, tokens, width}); };
  const Value *bias = &trial.weights({3 * width}), *mask = paddingMask(trial, batch, keys);
  Operands inputs = projects ? Operands{joined(), &trial.weights({width, 3 * width}, Float, 0.3), bias, mask}
                             : Operands{joined(), joined(), joined(), bias, mask, nullptr};
  if (past >= 0 && projects) inputs.push_back(&trial.input({2, batch, heads, past, depth}));
  for (int i = 0; past >= 0 && !projects && i < 2; ++i) inputs.push_back(&trial.input({batch, heads, past, depth}));
  const Attributes attributes = Attributes().setInt("num_heads", heads).setInt("unidirectional", trial.between(0, 1));
  const Node& node = addWith(trial, projects ? Op::MsAttention : Op::MultiHeadAttention, inputs, attributes,
                             past < 0   ? 1
                             : projects ? 2
                                        : 3);
  for (size_t i = 0; i < node.outputCount(); ++i) trial.output(node.output(i));
}

void groupQuery(Trial& trial) {
  const int64_t batch = trial.between(1, 2), few = trial.between(1, 2), heads = few * trial.between(1, 3);
  const int64_t depth = 2 * trial.between(1, 12), tokens = trial.oneOf<int64_t>({1, trial.between(2, 80)});
  const int64_t past = trial.oneOf<int64_t>({0, trial.between(1, 30)}), total = past + tokens,
                room = trial.oneOf({past, total + 5});
  const bool isPacked = trial.chance(0.4), rotates = trial.chance(0.5);
  const auto joined = [&](int64_t count) { return &trial.inAnyLayout({batch, tokens, count * depth}); };
  Operands inputs = isPacked ? Operands{joined(heads + 2 * few), nullptr, nullptr}
                             : Operands{joined(heads), joined(few), joined(few)};
  for (int i = 0; i < 2; ++i) inputs.push_back(&trial.input({batch, few, room, depth}));
  Ints lengths(batch, total - 1);
  lengths[0] -= trial.between(0, past > 0 ? past : tokens - 1);
  inputs.insert(inputs.end(),
                {&trial.input(Tensor::ofInts(Int32, {batch}, lengths)), &trial.graph.scalar(Int32, total)});
  const int64_t pairs = trial.between(1, depth / 2);
  for (int i = 0; rotates && i < 2; ++i) inputs.push_back(&trial.weights({total, pairs}));
  const Attributes attributes = Attributes()
                                    .setInt("num_heads", heads)
                                    .setInt("kv_num_heads", few)
                                    .setInt("do_rotary", rotates ? 1 : 0)
                                    .setInt("rotary_interleaved", trial.between(0, 1))
                                    .setFloat("softcap", trial.oneOf({0.F, 2.F}));
  const Node& node = addWith(trial, Op::GroupQueryAttention, inputs, attributes, 3);
  for (size_t i = 0; i < 3; ++i) trial.output(node.output(i));
}

const KernelCases kCases = {
    {"attention with a projection or a bias", withProjectionOrBias, {"fused attention"}, 50},
    {"attention of grouped queries", groupQuery, {"fused attention", "RoPE"}, 60},
    {"attention of few queries", fewQueries, {"fused attention"}, 60, 23},
    {"attention of many heads", multiHead, {"fused attention"}, 30},
    {"attention of split keys with a past", splitKeysWithPast, {}, 4},
    {"rotary embedding", rotary, {"RoPE"}, 30, 23},
    {"attention written out", writtenOut, {"fused attention"}, 60},
    {"attention of stacked heads", stackedHeads, {"fused attention"}, 60},
    {"attention operator", attention, {"fused attention"}, 40, 23},
};

}  // namespace
}  // namespace onnxfold
