#include <cmath>

#include "core/ops/microsoft_params.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

/// [batch, length, heads * size] as [batch, heads, length, size].
Term splitHeads(const Term& x, int64_t heads) {
  if (x.rank() == 4) return x;
  const Term count = x.formula().ints({heads});
  return x.reshape({x.sizes(0, 2), count, x.size(2) / count}).transpose({0, 2, 1, 3});
}

Term mergeHeads(const Term& x) {
  return x.transpose({0, 2, 1, 3}).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

struct Heads {
  Term scores(std::optional<float> scale) const {
    // Scaled first, so that float16 does not overflow.
    const Term scaled = query * scale.value_or(1 / std::sqrt(static_cast<double>(query.staticSize(3))));
    return query.formula()(MatMul, {scaled, forEachQueryHead(key).move(-1, -2)});
  }

  Term weigh(const Term& weights) const { return query.formula()(MatMul, {weights, forEachQueryHead(value)}); }

  Term forEachQueryHead(const Term& x) const {
    if (x.shape()[1] == query.shape()[1]) return x;
    const int64_t repeats = query.staticSize(1) / x.staticSize(1);
    return x.gather(1, query.positions(1).reshapeTo({query.staticSize(1)}) / static_cast<double>(repeats));
  }

  /// Hides the keys that come after a query. The first query follows `past` keys.
  static Term causal(const Term& scores, const Term& past) {
    return where(less(scores.positions(2) + past, scores.positions(3)), -INFINITY, scores);
  }

  Term query, key, value;
};

Term softmax(const Term& scores) { return scores.formula()(Softmax, {scores}, SoftmaxParams{3}); }

/// ONNX's function body serves for windows, lengths and the output of scores.
Results attention(Formula& f) {
  const auto params = f.params<AttentionParams>();
  if (params.hasWindow() || f.has(6) || f.node().usesOutput(3) || params.softcap != 0) return {};
  Heads heads{splitHeads(f[0], params.queryHeads), splitHeads(f[1], params.keyValueHeads),
              splitHeads(f[2], params.keyValueHeads)};
  if (f.has(4)) heads = {heads.query, f.concat({f[4], heads.key}, 2), f.concat({f[5], heads.value}, 2)};
  // A shorter mask hides the keys that it lacks.
  if (f.has(3) && f[3]->facts().dim(-1) != heads.key.shape()[2]) return {};
  Term scores = heads.scores(params.scale);
  if (f.has(3))
    scores = f[3].type() == ElementType::Bool ? where(f[3], scores, -INFINITY) : scores + f[3].cast(scores.type());
  if (params.causal) scores = Heads::causal(scores, f.has(4) ? f[4].size(2) : f.integer(0));
  Term weights = softmax(scores);
  // A query that sees no key gets zeros.
  if (f.has(3) && (f[3].type() == ElementType::Bool || !std::isfinite(f[3]->facts().range.low)))
    weights = where(weights.apply(IsNaN), 0, weights);
  const Term result = heads.weigh(weights);
  return {f[0].rank() == 3 ? mergeHeads(result) : result, heads.key, heads.value};
}

/// The mask has a flag for each key, or for each query and key, or else the number of keys of each entry.
Term attendAsMicrosoft(Formula& f, const Heads& heads, size_t mask, size_t bias) {
  const auto params = f.params<MsAttentionParams>();
  if (params.rotates || params.sharesCache) unsupported("it rotates its inputs, or updates its cache in place");
  Term scores = heads.scores(params.scale);
  if (f.has(mask)) {
    const Term given = f[mask].cast(ElementType::Int64);
    if (given.rank() > 3 ||
        (given.rank() == 1 && given.shape()[0].isConstant() && given.shape()[0] != heads.query.shape()[0]))
      unsupported("its mask has an unusual shape");
    const Term isSeen = given.rank() == 1 ? less(scores.positions(3), given.unsqueeze({1, 2, 3}))
                                          : less(0, given.unsqueeze(given.rank() == 2 ? Ints{1, 2} : Ints{1}));
    scores = scores + where(isSeen, scores.like(0), params.maskValue);
  }
  if (f.has(bias)) scores = scores + f[bias];
  if (params.causal) scores = Heads::causal(scores, heads.key.size(2) - heads.query.size(2));
  return mergeHeads(heads.weigh(softmax(scores)));
}

Results multiHeadAttention(Formula& f) {
  const int64_t count = f.params<MsAttentionParams>().heads;
  if (!f.has(2) || f[0].rank() != 3 || f.has(8) || f.has(9))
    unsupported("its inputs are packed, or its cache is updated in place");
  std::vector<Term> parts;
  for (int64_t i = 0, start = 0; i < 3; ++i) {
    const int64_t end = f.has(3) ? start + f[i].staticSize(-1) * (f[i].rank() == 4 ? count : 1) : 0;
    parts.push_back(splitHeads(f.has(3) && f[i].rank() == 3 ? f[i] + f[3].slice(0, start, end) : f[i], count));
    start = end;
  }
  const Heads heads{parts[0], f.has(6) ? f.concat({f[6], parts[1]}, 2) : parts[1],
                    f.has(7) ? f.concat({f[7], parts[2]}, 2) : parts[2]};
  return {attendAsMicrosoft(f, heads, 4, 5), heads.key, heads.value};
}

/// It projects its input itself, and keeps keys and values in one cache.
Results projectingAttention(Formula& f) {
  const auto params = f.params<MsAttentionParams>();
  const bool isQuantized = f.node().is(QAttention);
  const Term product =
      isQuantized
          ? f(MatMul, {dequantize(f[0], f[3], f.node().inputIf(6), 1), dequantize(f[1], f[4], f.node().inputIf(7), 1)})
          : f(MatMul, {f[0], f[1]});
  const Term projected = f.has(2) ? product + f[2] : product;
  const Ints widths = params.hiddenSizes.empty() ? Ints(3, f[1].staticSize(1) / 3) : params.hiddenSizes;
  const size_t past = isQuantized ? 8 : 4;
  std::vector<Term> parts;
  for (int64_t i = 0, start = 0; i < 3; start += widths[i++]) {
    const Term part = splitHeads(projected.slice(2, start, start + widths[i]), params.heads);
    parts.push_back(i > 0 && f.has(past) ? f.concat({f[past].at(0, i - 1), part}, 2) : part);
  }
  Results results = attendAsMicrosoft(f, {parts[0], parts[1], parts[2]}, isQuantized ? 5 : 3, isQuantized ? 9 : 5);
  if (f.node().usesOutput(1)) results.push_back(f.concat({parts[1].unsqueeze({0}), parts[2].unsqueeze({0})}, 0));
  return results;
}

Results rotaryEmbedding(Formula& f) {
  const auto params = f.params<RotaryParams>();
  const Term heads = splitHeads(f[0], params.heads);
  const int64_t size = heads.staticSize(3), rotated = params.rotaryDim > 0 ? params.rotaryDim : size,
                half = rotated / 2;
  const auto table = [&](size_t input) {
    return (f.has(3) ? f[input].gather(0, f[3]) : f[input]).slice(2, 0, half).unsqueeze({1});
  };
  const Term a = params.interleaved ? heads.slice(3, 0, rotated, 2) : heads.slice(3, 0, half);
  const Term b = params.interleaved ? heads.slice(3, 1, rotated, 2) : heads.slice(3, half, rotated);
  const Term cos = table(1), sin = table(2);
  Term result = f.concat({a * cos - b * sin, a * sin + b * cos, heads.slice(3, rotated, size)}, 3);
  if (params.interleaved) {
    Ints order(size);
    for (int64_t i = 0; i < size; ++i) order[i] = i < rotated ? i / 2 + i % 2 * half : i;
    result = result.gather(3, f.ints(order));
  }
  return f[0].rank() == 3 ? mergeHeads(result) : result;
}

Results microsoftRotaryEmbedding(Formula& f) {
  if (f.node().attributes().getFlag("is_packed_batching", false)) return {};
  auto params = f.params<RotaryParams>();
  if (params.heads == 0 && f[0].rank() == 3) params.heads = f[0].staticSize(2) / (2 * f[2].staticSize(1));
  const Term counted = f(Range, {f.integer(0), f[0].size(-2).squeeze({0}), f.integer(1)});
  const Term positions =
      f[1].rank() == 2 ? f[1] : f(Expand, {counted + f[1], f.concat({f[0].size(0), f.ints({1})}, 0)});
  return f(RotaryEmbedding, {f[0], f[2], f[3], positions}, params);
}

Results embedLayerNorm(Formula& f) {
  Term sum = f[2].gather(0, f[0]) + f[3].gather(0, f.has(8) ? f[8] : f[0].positions(1));
  if (f.has(1)) sum = sum + f[4].gather(0, f[1]);
  const Term normal =
      f(LayerNormalization, {sum, f[5], f[6]}, NormParams{.axis = 2, .epsilon = f.params<EmbedParams>().epsilon});
  const Term flags = f.has(7) ? equal(f[7], 1).cast(ElementType::Int32) : f[0].cast(ElementType::Int32) * 0;
  return {normal, flags.reduce(ReduceSum, {1}, false), sum};
}

}  // namespace

void addAttention(Decompositions& table) {
  table.add({Attention}, attention);
  table.add({MultiHeadAttention}, multiHeadAttention);
  table.add({MsAttention, QAttention}, projectingAttention);
  table.add({RotaryEmbedding}, rotaryEmbedding);
  table.add({MsRotaryEmbedding}, microsoftRotaryEmbedding);
  table.add({EmbedLayerNormalization}, embedLayerNorm);
}

}  // namespace onnxfold::lower
