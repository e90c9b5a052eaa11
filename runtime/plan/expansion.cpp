#include "runtime/plan/expansion.h"

#include <algorithm>
#include <numeric>

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"
#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "runtime/backend/backend.h"
#include "runtime/plan/expander.h"

namespace onnxfold {
namespace {

class CompositeExpander final : public Expander {
 public:
  CompositeExpander(const Node& node, Graph& graph, const NodeEvaluator& evaluator, bool decoding)
      : Expander(node, graph, evaluator), decoding_(decoding) {}

  Operands run() {
    if (node_.is(Op::ConvTranspose)) return narrowConvTranspose();
    if (!node_.is(Op::Attention) && !node_.is(Op::LpPool) && opDomain(node_.op()) != opDomain(Op::MsAttention))
      return {};
    for (size_t i = 0; i < node_.inputCount(); ++i) {
      // Only a KV cache, which has at least four axes, may be empty.
      if (node_.hasInput(i) && input(i) == nullptr && (node_.input(i).rank() < 4 || i == biasInput())) return {};
    }
    switch (node_.op()) {
      case Op::Attention: return attention();
      case Op::MultiHeadAttention: return multiHeadAttention();
      case Op::MsAttention:
      case Op::QAttention: return projectingAttention();
      case Op::GroupQueryAttention: return groupQueryAttention();
      case Op::EmbedLayerNormalization: return embedLayerNorm();
      case Op::LpPool: return lpPool();
      default: return {};
    }
  }

 private:
  Operands makeLike(Op op, const Operands& inputs, const Attributes& attributes, size_t outputs) {
    addNode({op, op == Op::Attention ? node_.opset() : 1, inputs, attributes, {}, outputs});
    return settle();
  }
  const Value* reshape(const Value* value, const Shape& shape) {
    return make(Op::Reshape, {value}, ReshapeParams{shape});
  }
  Operands split(const Value* value, const Ints& sizes, std::optional<int64_t> axis = {}) {
    add(Op::Split, {value}, SplitParams{axis.value_or(*value->rank() - 1), Dims(sizes.begin(), sizes.end())});
    return settle();
  }
  const Value* counting(const Shape& shape, ElementType type) {
    Ints numbers(elementCount(shape));
    std::iota(numbers.begin(), numbers.end(), 0);
    return &constant(Tensor::ofInts(type, shape, numbers));
  }

  /// Null if it is missing or empty.
  const Value* input(size_t index) const {
    return node_.hasInput(index) && sizeOf(node_.input(index)) > 0 ? &node_.input(index) : nullptr;
  }
  int64_t size(size_t index, size_t axis) const {
    require(input(index) != nullptr && axis < shapeOf(*input(index)).size(), "an input has too few axes");
    return shapeOf(*input(index))[axis];
  }
  size_t biasInput() const {
    return node_.is(Op::GroupQueryAttention) ? size_t{GroupQueryParams::Bias} : node_.is(Op::Attention) ? 3 : 5;
  }
  /// Those that the model reads.
  size_t outputCount() const {
    size_t count = node_.outputCount();
    while (count > 1 && node_.output(count - 1).name().empty()) --count;
    return count;
  }

  /// As a prompt has it.
  Operands withoutEmptyPast(size_t past) {
    if (!node_.hasInput(past) || !node_.hasInput(past + 1) || input(past) != nullptr || input(past + 1) != nullptr)
      return {};
    Operands inputs = node_.inputs();
    inputs[past] = inputs[past + 1] = nullptr;
    return makeLike(node_.op(), inputs, node_.attributes(), outputCount());
  }

  /// [batch, heads, positions, depth].
  const Value* splitHeads(const Value* value, int64_t heads) {
    require(value != nullptr && (value->rank() == 4 || (value->rank() == 3 && heads > 0)), "it has no heads");
    if (value->rank() == 4) return value;
    const Shape shape = shapeOf(*value);
    return make(Op::Transpose, {reshape(value, {shape[0], shape[1], heads, -1})}, TransposeParams{{0, 2, 1, 3}});
  }
  const Value* joinHeads(const Value* value) {
    const Shape shape = shapeOf(*value);
    return reshape(make(Op::Transpose, {value}, TransposeParams{{0, 2, 1, 3}}), {shape[0], shape[2], -1});
  }
  const Value* extend(const Value* past, const Value* fresh, int64_t heads) {
    return make(Op::Concat, {past, splitHeads(fresh, heads)}, AxisParams{2});
  }
  /// Without its past an operator cannot tell where its queries stand, so they must see all keys.
  bool takesCacheOut(const Value* past, bool causal, int64_t steps) const {
    return decoding_ && past != nullptr && (!causal || steps == 1);
  }

  Operands attention() {
    auto params = read<AttentionParams>(node_);
    if (input(5) == nullptr || node_.hasInput(6) || outputCount() > 3 || params.hasWindow() ||
        !takesCacheOut(input(4), params.causal, size(1, node_.input(1).rank() == 4 ? 2 : 1)))
      return withoutEmptyPast(4);
    const Value* queries = splitHeads(input(0), params.queryHeads);
    const Value* keys = extend(input(4), input(1), params.keyValueHeads);
    const Value* values = extend(input(5), input(2), params.keyValueHeads);
    params.causal = false;
    params.queryHeads = params.keyValueHeads = 0;
    const Value* result = make(Op::Attention, {queries, keys, values, input(3)}, params);
    return {input(0)->rank() == 3 ? joinHeads(result) : result, keys, values};
  }

  bool takesMicrosoftCacheOut(const Value* past) const {
    const auto params = read<MsAttentionParams>(node_);
    return !params.sharesCache && !params.rotates && takesCacheOut(past, params.causal, size(0, 1));
  }

  /// What a mask of flags or of lengths adds to the scores, with `bias`.
  const Value* additiveMask(const Value* mask, const Value* bias, int64_t keys, ElementType type) {
    if (mask == nullptr) return bias;
    const Shape shape = shapeOf(*mask);
    require(
        shape.size() == 1 ? shape[0] == size(0, 0) : (shape.size() == 2 || shape.size() == 3) && shape.back() == keys,
        "the mask has another form");
    const Value* flags = shape.size() == 1
                             ? make(Op::Greater, {reshape(mask, {shape[0], 1, 1, 1}), counting({keys}, mask->type())})
                             : make(Op::Greater, {reshape(mask, {shape[0], 1, -1, keys}), &scalar(mask->type(), 0)});
    const Value* terms =
        make(Op::Where, {flags, &scalar(type, 0), &scalar(type, read<MsAttentionParams>(node_).maskValue)});
    return bias != nullptr ? make(Op::Add, {terms, bias}) : terms;
  }

  Operands multiHeadAttention() {
    const bool appends = takesMicrosoftCacheOut(input(6));
    if (input(3) == nullptr && input(4) == nullptr && !appends) return withoutEmptyPast(6);
    Operands inputs = {input(0), input(1), input(2)};
    if (node_.inputCount() > 8 || outputCount() > 3 || (input(6) == nullptr) != (input(7) == nullptr) ||
        std::ranges::any_of(inputs, [](const Value* value) { return value == nullptr || value->rank() != 3; }))
      return {};
    const Operands biases = input(3) != nullptr ? split(input(3), {size(0, 2), size(1, 2), size(2, 2)}) : Operands();
    for (size_t i = 0; i < biases.size(); ++i) inputs[i] = make(Op::Add, {inputs[i], biases[i]});
    const int64_t keys = size(1, 1) + (input(6) != nullptr ? size(6, 2) : 0);
    inputs.insert(inputs.end(), {nullptr, nullptr, additiveMask(input(4), input(5), keys, inputs[0]->type())});
    if (!appends) {
      inputs.insert(inputs.end(), {input(6), input(7)});
      return makeLike(Op::MultiHeadAttention, inputs, node_.attributes(), outputCount());
    }
    for (size_t i : {1, 2}) inputs[i] = extend(input(5 + i), inputs[i], read<MsAttentionParams>(node_).heads);
    return {makeLike(Op::MultiHeadAttention, inputs, node_.attributes(), 1)[0], inputs[1], inputs[2]};
  }

  Operands projectingAttention() {
    const auto params = read<MsAttentionParams>(node_);
    const bool isQuantized = node_.is(Op::QAttention);
    if (params.rotates || params.sharesCache || input(0) == nullptr) return {};
    const int64_t width = size(1, 1);
    const Value* projected = isQuantized ? make(Op::MatMulIntegerToFloat,
                                                {input(0), input(1), input(3), input(4), input(6), input(7), input(2)})
                                         : make(Op::MatMul, {input(0), input(1)});
    if (!isQuantized && input(2) != nullptr) projected = make(Op::Add, {projected, input(2)});
    Operands inputs = split(projected, params.hiddenSizes.empty() ? Ints(3, width / 3) : params.hiddenSizes);
    const Value* past = input(isQuantized ? 8 : 4);
    const int64_t cached = past != nullptr ? size(isQuantized ? 8 : 4, 3) : 0, keys = cached + size(0, 1);
    inputs.insert(inputs.end(), {nullptr, nullptr,
                                 additiveMask(input(isQuantized ? 5 : 3), isQuantized ? nullptr : input(5), keys,
                                              projected->type())});
    const auto halfOf = [&](const Value* cache, int64_t half) {
      return make(Op::Gather, {cache, &scalar(ElementType::Int64, half)}, AxisParams{0});
    };
    const auto stack = [&](const Value* first, const Value* second) {
      Shape half = shapeOf(*first);
      half.insert(half.begin(), 1);
      return make(Op::Concat, {reshape(first, half), reshape(second, half)}, AxisParams{0});
    };
    if (takesMicrosoftCacheOut(past)) {
      const Value* fresh = stack(splitHeads(inputs[1], params.heads), splitHeads(inputs[2], params.heads));
      const Value* present = make(Op::Concat, {past, fresh}, AxisParams{3});
      for (int64_t half : {0, 1}) inputs[1 + half] = halfOf(present, half);
      return {makeLike(Op::MultiHeadAttention, inputs, node_.attributes(), 1)[0], present};
    }
    if (past != nullptr) inputs.insert(inputs.end(), {halfOf(past, 0), halfOf(past, 1)});
    const Operands results =
        makeLike(Op::MultiHeadAttention, inputs, node_.attributes(), past != nullptr || outputCount() > 1 ? 3 : 1);
    if (outputCount() == 1) return {results[0]};
    return {results[0], stack(results[1], results[2])};
  }

  /// Whether each row's new keys go to the end of the past. Otherwise the present is no extension of it.
  bool appendsToAllRows() const {
    using enum GroupQueryParams::Input;
    const Tensor* lengths = node_.constantInput(Lengths);
    const int64_t total = size(PastKeys, 2) + size(Queries, 1);
    return lengths != nullptr && lengths->toInts() == Ints(size(Queries, 0), total - 1) &&
           node_.constantInput(Total)->intAt(0) == total;
  }

  /// What is left has separate queries, keys and values, which are rotated already.
  Operands groupQueryAttention() {
    using enum GroupQueryParams::Input;
    const auto params = read<GroupQueryParams>(node_);
    const Tensor* total = node_.constantInput(Total);
    if (params.isExtended || total == nullptr || total->size() != 1 || input(Lengths) == nullptr) return {};
    const int64_t batch = size(Queries, 0), steps = size(Queries, 1), few = params.keyValueHeads;
    const int64_t depth = size(Queries, 2) / (params.heads + (node_.hasInput(Keys) ? 0 : 2 * few));
    Operands inputs = node_.hasInput(Keys) ? Operands{input(Queries), input(Keys), input(Values)}
                                           : split(input(Queries), {params.heads * depth, few * depth, few * depth});
    const Value* positions = input(Positions);
    if (params.rotates && positions == nullptr) {
      const Value* last = reshape(make(Op::Cast, {input(Lengths)}, CastParams{ElementType::Int64}), {batch, 1});
      const Value* start = total->intAt(0) == steps ? &constant(Tensor::filled(ElementType::Int64, {batch, 1}, 0))
                                                    : make(Op::Sub, {last, &scalar(ElementType::Int64, steps - 1)});
      positions = make(Op::Add, {start, counting({steps}, ElementType::Int64)});
    }
    for (size_t i = 0; params.rotates && i < 2; ++i) {
      require(inputs[i] != nullptr && input(Cosines) != nullptr && input(Sines) != nullptr &&
                  shapeOf(*input(Sines)) == shapeOf(*input(Cosines)) && shapeOf(*positions) == Shape{batch, steps},
              "an input is missing, or has another shape");
      inputs[i] = make(Op::RotaryEmbedding, {inputs[i], input(Cosines), input(Sines), positions},
                       RotaryParams{params.interleaved, i == 0 ? params.heads : few, 2 * size(Cosines, 1)});
    }
    if (takesCacheOut(input(PastKeys), true, steps) && input(PastValues) != nullptr && input(Bias) == nullptr &&
        params.window != 0 && appendsToAllRows()) {
      const Operands present = {extend(input(PastKeys), inputs[Keys], few),
                                extend(input(PastValues), inputs[Values], few)};
      const int64_t length = total->intAt(0), seen = params.window > 0 ? std::min(params.window, length) : length;
      const auto window = [&](const Value* cache) {
        return seen < length ? split(cache, {length - seen, seen}, 2)[1] : cache;
      };
      const Value* result =
          make(Op::Attention, {splitHeads(inputs[Queries], params.heads), window(present[0]), window(present[1])},
               AttentionParams{.scale = params.scale, .softcap = params.softcap});
      return {joinHeads(result), present[0], present[1]};
    }
    inputs.insert(inputs.end(), {input(PastKeys), input(PastValues), input(Lengths), input(Total), nullptr, nullptr,
                                 nullptr, input(Bias)});
    Attributes attributes = node_.attributes();
    return makeLike(Op::GroupQueryAttention, inputs, attributes.setInt("do_rotary", 0), 3);
  }

  Operands embedLayerNorm() {
    if (input(6) == nullptr || (input(7) != nullptr && input(7)->shape() != node_.input(0).shape())) return {};
    if (input(0) == nullptr || input(2) == nullptr || input(3) == nullptr ||
        (input(1) == nullptr) != (input(4) == nullptr))
      return {};
    const auto rows = [&](size_t table, const Value* indices) {
      return make(Op::Gather, {input(table), indices}, AxisParams{0});
    };
    const Value* sum =
        make(Op::Add,
             {rows(2, input(0)), rows(3, input(8) != nullptr ? input(8) : counting({size(0, 1)}, ElementType::Int64))});
    if (input(1) != nullptr) sum = make(Op::Add, {sum, rows(4, input(1))});
    const Value* counts = &constant(Tensor::filled(ElementType::Int32, {size(0, 0)}, 0));
    if (input(7) != nullptr) {
      const Value* flags =
          make(Op::Cast, {make(Op::Equal, {input(7), &scalar(input(7)->type(), 1)})}, CastParams{ElementType::Int32});
      counts = make(Op::ReduceSum, {flags}, ReduceParams{.axes = {1}, .keepDims = false});
    }
    return {make(Op::LayerNormalization, {sum, input(5), input(6)}, NormParams{2, read<EmbedParams>(node_).epsilon}),
            counts, sum};
  }

  /// Where windows do not overlap, a window's few outputs together fill the vectors that one pixel's would not.
  Operands narrowConvTranspose() {
    constexpr int64_t kMaxColumns = 32;
    const Shape from = shapeOf(node_.input(0)), weights = shapeOf(node_.input(1)), to = shapeOf(node_.output());
    if (from.size() != 4 || weights.size() != 4 || input(0) == nullptr || input(1) == nullptr) return {};
    const auto params = read<ConvTransposeParams>(node_).withExplicitPads({from[2], from[3]});
    const int64_t side = weights[2], columns = elementCount(std::span(weights).subspan(1));
    const Ints square(2, side), none(2, 0);
    const Window blocks{square, square, {1, 1}, none, none};
    if (params.group != 1 || params.window != blocks || weights[3] != side || side == 1 || columns > kMaxColumns ||
        to != Shape{from[0], weights[1], from[2] * side, from[3] * side})
      return {};
    const Value* filters =
        reshape(make(Op::Transpose, {input(1)}, TransposeParams{{2, 3, 1, 0}}), {columns, weights[0], 1, 1});
    const Value* bias = nullptr;
    if (node_.hasInput(2)) bias = make(Op::Concat, Operands(side * side, &node_.input(2)), AxisParams{0});
    return {make(Op::DepthToSpace, {make(Op::Conv, {input(0), filters, bias}, ConvParams{Window::ofKernel({1, 1})})},
                 BlockParams{side})};
  }

  Operands lpPool() {
    auto params = read<PoolParams>(node_);
    const Value* data = input(0);
    // An average leaves out what overhangs, and powers leave float16 too soon.
    if (data == nullptr || data->type() != ElementType::Float || params.window.ceilMode ||
        (params.p != 1 && params.p != 2))
      return {};
    params.countIncludePad = true;
    const Value* means =
        make(Op::AveragePool, {params.p == 1 ? make(Op::Abs, {data}) : make(Op::Mul, {data, data})}, params);
    const Value* sums = make(Op::Mul, {means, &scalar(ElementType::Float, elementCount(params.window.kernel))});
    return {params.p == 1 ? sums : make(Op::Sqrt, {sums})};
  }

  bool decoding_;
};

}  // namespace

Operands expand(const Node& node, Graph& graph, const NodeEvaluator& evaluator, bool decoding) {
  try {
    if (hasTrait(node, kQuantizes) || hasTrait(node, kRequantizes) || node.is(Op::ConvInteger) || node.is(Op::Resize))
      return expandQuantized(node, graph, evaluator);
    return CompositeExpander(node, graph, evaluator, decoding).run();
  } catch (const Error&) {
    // The node's own kernel takes what is odd, and words what is wrong.
    return {};
  }
}

}  // namespace onnxfold
