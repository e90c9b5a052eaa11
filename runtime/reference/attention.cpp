#include <algorithm>
#include <cmath>

#include "core/ops/attribute_choice.h"
#include "core/ops/microsoft_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

constexpr ElementType kWide = ElementType::Double;

/// [batch, steps, heads * size] as [batch, heads, steps, size]. A tensor of rank 4 has that form already.
Tensor splitHeads(const Tensor& x, int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0, "the shape ", x.shape(), " does not split into ", heads,
          " heads");
  return permute(x.reshaped({x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

Tensor mergeHeads(const Tensor& x) {
  return permute(x, {0, 2, 1, 3}).reshaped({x.dim(0), x.dim(2), checkedMul(x.dim(1), x.dim(3))});
}

/// Queries, keys and values, split into heads, and what is added to their scores.
class Heads {
 public:
  Heads(Tensor q, Tensor k, Tensor v) : query(std::move(q)), key(std::move(k)), value(std::move(v)) {
    requireSameType(query, key);
  }

  void prependKvCache(const Tensor& pastKey, const Tensor& pastValue) {
    requireSameType(pastKey, key);
    requireSameType(pastValue, value);
    key = concatenate({pastKey, key}, 2);
    value = concatenate({pastValue, value}, 2);
    pastSteps_ = pastKey.dim(2);
  }
  void addBias(const Tensor& bias) { biases_.push_back(castTo(bias, kWide)); }
  /// Adds `masked` where `allowed` is 0.
  void addMask(const Tensor& allowed, double masked) {
    addBias(mapElements(kWide, [=](double flag) { return flag > 0 ? 0 : masked; }, allowed));
  }
  /// Lets each entry of the batch see only the keys in [first, end).
  void limitKeys(const Tensor& first, const Tensor& end, double masked) {
    const Shape shape = {query.dim(0), 1, 1, 1};
    const auto isSeen = [](int64_t step, int64_t from, int64_t to) { return step >= from && step < to; };
    addMask(mapElements<int64_t>(ElementType::Bool, isSeen, offsetsOf({key.dim(2)}), alongAxis(first, shape, 0),
                                 alongAxis(end, shape, 0)),
            masked);
  }
  /// Lets a query see so many keys before and after its own; -1 stands for all. The queries follow the KV cache, or
  /// with `lengths` they are the last of each entry's keys.
  void limitDistance(int64_t before, int64_t after, const Tensor& lengths = {}) {
    const int64_t steps = query.dim(2);
    const auto isSeen = [&](int64_t row, int64_t column, int64_t end) {
      const int64_t ahead = column - (std::clamp<int64_t>(end, 0, INT64_MAX / 2) - steps + row);
      return (before < 0 || -ahead <= before) && (after < 0 || ahead <= after);
    };
    const Tensor ends = lengths ? alongAxis(lengths, {query.dim(0), 1, 1, 1}, 0) : Tensor::list({pastSteps_ + steps});
    addMask(mapElements<int64_t>(ElementType::Bool, isSeen, offsetsOf({steps, 1}), offsetsOf({key.dim(2)}), ends),
            -HUGE_VAL);
  }

  /// In double. Leaves in `stages` the scores after the product, the cap, the biases and the softmax.
  Tensor attend(std::optional<float> scale, double softcap = 0) {
    const int64_t batch = query.dim(0), heads = query.dim(1), groups = key.dim(1), steps = query.dim(2);
    require(groups > 0 && heads % groups == 0 && key.dim(0) == batch &&
                subShape(key.shape(), 0, 3) == subShape(value.shape(), 0, 3),
            "queries ", query.shape(), ", keys ", key.shape(), " and values ", value.shape(), " do not fit together");
    // The heads that share their keys count as further rows.
    const auto product = [&](const Tensor& rows, const Tensor& matrices) {
      const Tensor grouped = rows.reshaped({batch, groups, checkedMul(heads / groups, steps), rows.dim(3)});
      return matrixProduct(grouped, matrices).reshaped({batch, heads, steps, matrices.dim(3)});
    };
    const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(query.dim(3)));
    stages[0] = activate({Op::Mul, factor, 0}, product(query, transposedIf(true, key)), kWide);
    stages[1] = softcap > 0 ? mapElements(
                                  kWide, [=](double x) { return softcap * std::tanh(x / softcap); }, stages[0])
                            : stages[0];
    stages[2] = stages[1];
    for (const Tensor& bias : biases_) stages[2] = arithmetic(Op::Add, stages[2], fitting(bias, stages[0].shape()));
    stages[3] = softmax(stages[2], {3});
    if (zeroesBlindQueries) {
      const auto weigh = [](double weight, double top) { return top == -HUGE_VAL ? 0 : weight; };
      stages[3] = mapElements(kWide, weigh, stages[3], foldAxes(Op::Max, stages[2], {3}));
    }
    return product(stages[3], value);
  }

  Tensor query, key, value;
  std::array<Tensor, 4> stages;
  /// A query that sees no key gives zeros, not NaN.
  bool zeroesBlindQueries = false;

 private:
  std::vector<Tensor> biases_;
  int64_t pastSteps_ = 0;
};

/// A mask may be shorter than the keys; it hides those that it lacks.
void addStandardMask(Heads& heads, const Tensor& mask) {
  const Shape shape = withDim(mask.shape(), -1, heads.key.dim(2));
  if (mask.type() == ElementType::Bool) return heads.addMask(growTo(mask, shape), -HUGE_VAL);
  heads.addBias(growTo(mask, shape));
  if (mask.shape() != shape) heads.limitKeys(Tensor::list({0}), Tensor::list({mask.dim(-1)}), -HUGE_VAL);
}

void attention(Call& call) {
  const auto params = call.params<AttentionParams>();
  const Tensor& query = call.input(0);
  Heads heads(splitHeads(query, params.queryHeads), splitHeads(call.input(1), params.keyValueHeads),
              splitHeads(call.input(2), params.keyValueHeads));
  heads.zeroesBlindQueries = true;
  if (call.has(4) || call.has(5)) heads.prependKvCache(call.input(4), call.input(5));
  if (call.has(3)) addStandardMask(heads, call.input(3));
  if (call.has(6)) heads.limitKeys(Tensor::list({0}), call.input(6), -HUGE_VAL);
  if (params.causal || params.hasWindow())
    heads.limitDistance(params.leftWindow, params.causal ? 0 : params.rightWindow, call.datum(6).tensor);
  const Tensor result = castTo(heads.attend(params.scale, params.softcap), query.type());
  call.give(query.rank() == 3 ? mergeHeads(result) : result);
  call.setOutput(1, heads.key);
  call.setOutput(2, heads.value);
  if (call.wants(3)) call.setOutput(3, castTo(heads.stages[normalizeIndex(params.scoresOutputMode, 4)], query.type()));
}

/// Flags for each key, or for each query and key; or each entry's end, perhaps followed by each entry's start.
void addMicrosoftMask(Heads& heads, const Tensor& mask, double masked) {
  const int64_t batch = heads.query.dim(0);
  if (mask.rank() == 2 || mask.rank() == 3) {
    return heads.addMask(mask.reshaped({mask.dim(0), 1, mask.rank() == 3 ? mask.dim(1) : 1, mask.dim(-1)}), masked);
  }
  if (mask.rank() != 1 || (mask.size() != batch && mask.size() != 2 * batch))
    unsupported("a mask of the shape ", mask.shape(), " is not supported");
  heads.limitKeys(mask.size() > batch ? narrow(mask, 0, batch, batch) : Tensor::list({0}), narrow(mask, 0, 0, batch),
                  masked);
}

Tensor attendAsMicrosoft(Heads& heads, const MsAttentionParams& params, const Tensor& mask, const Tensor& bias) {
  if (params.rotates || params.sharesCache) unsupported("do_rotary and past_present_share_buffer are not supported");
  if (mask) addMicrosoftMask(heads, mask, params.maskValue);
  if (bias) heads.addBias(bias);
  if (params.causal && heads.query.dim(2) > 1) heads.limitDistance(-1, 0);
  return castTo(mergeHeads(heads.attend(params.scale)), heads.query.type());
}

/// Attention and QAttention project their input themselves, and keep keys and values in one cache.
void projectingAttention(Call& call) {
  const auto params = call.params<MsAttentionParams>();
  const Tensor &x = call.inputOfRank(0, 3), &weights = call.inputOfRank(1, 2), bias = call.inputOr(2, 0);
  const bool quantized = call.is(Op::QAttention);
  if (quantized) requireSameType(call.input(2), call.input(3));
  const Tensor projected = quantized ? scaledProduct({x, call.scalar(3), call.inputOr(6, 0)},
                                                     {weights, call.input(4), call.inputOr(7, 0)}, bias)
                                     : affine(matrixProduct(x, weights), Tensor::scalar(kWide, 1), bias, x.type());
  const auto parts =
      splitAlong(projected, 2, params.hiddenSizes.empty() ? Ints(3, weights.dim(1) / 3) : params.hiddenSizes);
  Heads heads(splitHeads(parts[0], params.heads), splitHeads(parts[1], params.heads),
              splitHeads(parts[2], params.heads));
  if (const size_t past = quantized ? 8 : 4; call.has(past))
    heads.prependKvCache(sliceAt(call.input(past), 0, 0), sliceAt(call.input(past), 0, 1));
  call.give(attendAsMicrosoft(heads, params, call.datum(quantized ? 5 : 3).tensor,
                              quantized ? Tensor() : call.datum(5).tensor));
  if (call.wants(1) && heads.key.shape() == heads.value.shape()) call.setOutput(1, stack({heads.key, heads.value}, 0));
}

/// Query, key and value, whichever of them came packed as [batch, steps, heads, parts, size].
std::vector<Tensor> unpackedOperands(const Call& call) {
  std::vector<Tensor> operands;
  for (size_t i = 0; operands.size() < 3; ++i) {
    const Tensor& x = call.input(i);
    if (x.rank() != 5) operands.push_back(x);
    for (size_t part = 0; x.rank() == 5 && operands.size() < 3; ++part) {
      operands.push_back(sliceAt(x, 3, part).reshaped({x.dim(0), x.dim(1), checkedMul(x.dim(2), x.dim(4))}));
    }
  }
  return operands;
}

void multiHeadAttention(Call& call) {
  const auto params = call.params<MsAttentionParams>();
  if (call.has(8) || call.has(9)) unsupported("a cache that is updated in place is not supported");
  require(call.input(0).rank() != 4, "the query must not be split into heads");
  std::vector<Tensor> operands = unpackedOperands(call);
  int64_t offset = 0;
  for (Tensor& x : operands) {
    // Keys and values that are split already come from a cache, and have their bias.
    if (call.has(3) && x.rank() == 3) x = arithmetic(Op::Add, x, narrow(call.inputOfRank(3, 1), 0, offset, x.dim(2)));
    x = splitHeads(x, params.heads);
    requireSameType(x, operands[0]);
    require(x.dim(1) == params.heads, "the shape ", x.shape(), " does not have ", params.heads, " heads");
    offset = checkedAdd(offset, checkedMul(x.dim(1), x.dim(3)));
  }
  Heads heads(operands[0], operands[1], operands[2]);
  if (call.has(6) || call.has(7)) heads.prependKvCache(call.input(6), call.input(7));
  call.give(attendAsMicrosoft(heads, params, call.datum(4).tensor, call.datum(5).tensor));
  call.setOutput(1, heads.key);
  call.setOutput(2, heads.value);
  if (call.wants(3)) call.setOutput(3, castTo(heads.stages[2], heads.query.type()));
}

/// RoPE. The tables are [batch, length, pairs], or broadcast to that.
Tensor rotate(const Tensor& input, const Tensor& cosineTable, const Tensor& sineTable, const RotaryParams& params) {
  const Tensor x = splitHeads(input, params.heads);
  const int64_t size = x.dim(3), rotated = params.rotaryDim > 0 ? params.rotaryDim : size, half = rotated / 2;
  require(rotated <= size && rotated % 2 == 0, rotated, " elements of a head of ", size, " cannot be rotated");
  const Shape pairs = withDim(x.shape(), 3, half);
  const auto forAllHeads = [&](const Tensor& table) {
    return Reals(expand(narrow(table, 2, 0, half).reshaped({table.dim(0), 1, table.dim(1), half}), pairs));
  };
  const Reals values(x), cosines = forAllHeads(cosineTable), sines = forAllHeads(sineTable);
  const int64_t step = params.interleaved ? 2 : 1, partner = params.interleaved ? 1 : half;
  Lanes(x.shape(), 3).forEach([&](int64_t start, int64_t row) {
    for (int64_t i = 0; i < half; ++i) {
      const double cosine = cosines[row * half + i], sine = sines[row * half + i];
      double &a = values[start + i * step], &b = values[start + i * step + partner];
      const double first = cosine * a - sine * b;
      b = sine * a + cosine * b;
      a = first;
    }
  });
  const Tensor result = values.to(x.type());
  return input.rank() == 3 ? mergeHeads(result) : result;
}

/// What the subgraph of this name makes of the scores, or they themselves.
Tensor modified(const Call& call, std::string_view name, const Tensor& scores) {
  if (!call.node().attributes().has(name)) return scores;
  const std::vector<Datum> results =
      call.context().runBody(call.node().attributes().getGraph(name), std::vector<Datum>{scores});
  require(results.size() == 1 && results[0].isTensor() && results[0].tensor.type() == scores.type() &&
              results[0].tensor.shape() == scores.shape(),
          name, " must give one ", describe(scores));
  return results[0].tensor;
}

void flexAttention(Call& call) {
  const Tensor& query = call.inputOfRank(0, 4);
  const auto perQueryHead = [&](size_t input) {
    const Tensor& x = call.inputOfRank(input, 4);
    requireSameType(query, x);
    require(x.dim(0) == query.dim(0) && x.dim(1) > 0 && query.dim(1) % x.dim(1) == 0, describe(x),
            " does not fit the queries ", describe(query));
    const Integers heads = Integers::filled({query.dim(1)});
    for (int64_t head = 0; head < heads.size(); ++head) heads[head] = head / (query.dim(1) / x.dim(1));
    return takeAlong(x, 1, heads);
  };
  const Attributes& attributes = call.node().attributes();
  const double scale = attributes.has("scale") ? attributes.getFloat("scale", 1) : 1 / std::sqrt(query.dim(3));
  const ElementType precision = readElementType(
      call.node(), "softmax_precision", query.type() == ElementType::Double ? query.type() : ElementType::Float);
  const Tensor products = matrixProduct(query, transposedIf(true, perQueryHead(1)));
  const Tensor scores =
      modified(call, "score_mod", mapElements(precision, [=](double x) { return x * scale; }, products));
  const Tensor weights = modified(call, "prob_mod", castTo(softmax(scores, {.axis = 3}), precision));
  call.give(castTo(matrixProduct(castTo(weights, query.type()), perQueryHead(2)), query.type()));
}

void rotaryEmbedding(Call& call) {
  const auto table = [&](size_t input) {
    return call.has(3) ? gatherAlong(call.inputOfRank(input, 2), 0, call.inputOfRank(3, 2))
                       : call.inputOfRank(input, 3);
  };
  call.give(rotate(call.input(0), table(1), table(2), call.params<RotaryParams>()));
}

/// ONNX Runtime's takes the positions first. A single number stands for those from there on.
void microsoftRotaryEmbedding(Call& call) {
  if (call.node().attributes().getFlag("is_packed_batching", false)) unsupported("it has packed batches");
  auto params = call.params<RotaryParams>();
  const Tensor &input = call.input(0), &cosines = call.inputOfRank(2, 2);
  if (params.heads == 0 && input.rank() == 3 && cosines.dim(1) > 0) params.heads = input.dim(2) / (2 * cosines.dim(1));
  const Tensor positions = call.input(1).rank() < 2 ? arithmetic(Op::Add, offsetsOf({1, input.dim(-2)}), call.scalar(1))
                                                    : call.inputOfRank(1, 2);
  call.give(
      rotate(input, gatherAlong(cosines, 0, positions), gatherAlong(call.inputOfRank(3, 2), 0, positions), params));
}

/// The past up to each row's start, then the new keys or values, then zeros.
Tensor extendedCache(const Tensor& past, const Tensor& fresh, const Ints& starts, int64_t length) {
  std::vector<Tensor> rows;
  for (int64_t row = 0; row < fresh.dim(0); ++row) {
    std::vector<Tensor> parts = {narrow(fresh, 0, row, 1)};
    if (starts[row] > 0) parts.insert(parts.begin(), narrow(narrow(past, 0, row, 1), 2, 0, starts[row]));
    rows.push_back(growTo(concatenate(parts, 2), {1, fresh.dim(1), length, fresh.dim(3)}));
  }
  return concatenate(rows, 0);
}

void groupQueryAttention(Call& call) {
  using enum GroupQueryParams::Input;
  const auto params = call.params<GroupQueryParams>();
  if (params.isExtended) unsupported("only causal attention with a float cache and no sinks is supported");
  const Tensor& query = call.inputOfRank(Queries, 3);
  const int64_t batch = query.dim(0), steps = query.dim(1), few = params.keyValueHeads, total = call.integer(Total);
  require(query.size() > 0, "its query is empty");
  std::vector<Tensor> parts =
      call.has(Keys) ? std::vector{splitHeads(query, params.heads), splitHeads(call.inputOfRank(Keys, 3), few),
                                   splitHeads(call.inputOfRank(Values, 3), few)}
                     : splitAlong(splitHeads(query, params.heads + 2 * few), 1, {params.heads, few, few});
  const Shape fresh = {batch, few, steps, parts[0].dim(3)};
  require(parts[1].shape() == fresh && parts[2].shape() == fresh, "its keys and values do not fit its query");
  const int64_t cached = call.has(PastKeys) ? call.inputOfRank(PastKeys, 4).dim(2) : 0,
                length = std::max(cached, total);
  for (const size_t past : {PastKeys, PastValues}) {
    if (cached > 0) call.inputOfShape(past, withDim(fresh, 2, cached));
  }
  Ints ends = call.input(Lengths).toInts(), starts;
  require(std::ssize(ends) == batch && total >= steps, "seqlens_k or total_sequence_length does not fit its query");
  for (int64_t& end : ends) {
    require(end >= 0 && end < length, "seqlens_k is ", end, ", but there are ", length, " keys");
    ++end;
    starts.push_back(total == steps ? 0 : end - steps);
    require(starts.back() >= 0 && starts.back() <= cached, "seqlens_k is ", end - 1, ", but the past has ", cached,
            " keys");
  }
  const Tensor places = arithmetic(Op::Add, Tensor::of({batch, 1}, starts), offsetsOf({1, steps}));
  for (size_t i = 0; params.rotates && i < 2; ++i) {
    const Tensor positions = call.has(Positions) ? call.inputOfShape(Positions, places.shape()) : places;
    const Tensor& cosines = call.inputOfRank(Cosines, 2);
    parts[i] = rotate(parts[i], gatherAlong(cosines, 0, positions),
                      gatherAlong(call.inputOfShape(Sines, cosines.shape()), 0, positions),
                      {.interleaved = params.interleaved, .rotaryDim = 2 * cosines.dim(1)});
  }
  Heads heads(parts[0], extendedCache(call.datum(PastKeys).tensor, parts[1], starts, length),
              extendedCache(call.datum(PastValues).tensor, parts[2], starts, length));
  heads.zeroesBlindQueries = true;
  const auto isSeen = [&](int64_t place, int64_t key, int64_t end) {
    return key <= place && key < end && (params.window < 0 || place - key < params.window);
  };
  heads.addMask(mapElements<int64_t>(ElementType::Bool, isSeen, places.reshaped({batch, 1, steps, 1}),
                                     offsetsOf({length}), Tensor::of({batch, 1, 1, 1}, ends)),
                -HUGE_VAL);
  if (call.has(Bias)) heads.addBias(growTo(call.inputOfRank(Bias, 4), withDim(call.input(Bias).shape(), 3, length)));
  call.give(castTo(mergeHeads(heads.attend(params.scale, params.softcap)), query.type()));
  call.setOutput(1, heads.key);
  call.setOutput(2, heads.value);
}

void embedLayerNorm(Call& call) {
  const Tensor& tokens = call.inputOfRank(0, 2);
  Tensor sum = gatherAlong(call.inputOfRank(2, 2), 0, tokens);
  const auto add = [&](size_t table, const Tensor& indices) {
    sum = arithmetic(Op::Add, sum, fitting(gatherAlong(call.inputOfRank(table, 2), 0, indices), sum.shape()));
  };
  add(3, call.has(8) ? call.input(8) : offsetsOf({tokens.dim(1)}));
  if (call.has(1)) add(4, call.input(1));
  call.give(
      affine(normalize(sum, 2, call.params<EmbedParams>().epsilon).values, call.input(5), call.input(6), sum.type()));
  const Tensor mask = expand(call.inputOr(7, 0), tokens.shape());
  const Tensor isOne = mapElements(ElementType::Bool, [](double flag) { return flag == 1; }, mask);
  call.setOutput(1, castTo(foldAxes(Op::Add, isOne, {1}), ElementType::Int32).reshaped({tokens.dim(0)}));
  call.setOutput(2, sum);
}

}  // namespace

void addAttentionKernels(KernelTable& table) {
  table.add({Op::Attention}, attention);
  table.add({Op::FlexAttention}, flexAttention);
  table.add({Op::MsAttention, Op::QAttention}, projectingAttention);
  table.add({Op::MultiHeadAttention}, multiHeadAttention);
  table.add({Op::GroupQueryAttention}, groupQueryAttention);
  table.add({Op::RotaryEmbedding}, rotaryEmbedding);
  table.add({Op::MsRotaryEmbedding}, microsoftRotaryEmbedding);
  table.add({Op::EmbedLayerNormalization}, embedLayerNorm);
}

}  // namespace onnxfold::reference
