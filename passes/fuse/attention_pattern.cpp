#include <cmath>

#include "core/ops/math_params.h"
#include "core/sym/analysis.h"
#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"

namespace onnxfold::fuse {
namespace {

Ints headsFirst() { return {0, 2, 1, 3}; }

/// Whether [batch, length, heads, size] is `merged` with its last axis split.
bool splitsLastAxis(const Value& split, const Value& merged) {
  if (split.rank() != 4) return false;
  const Dims& shape = *split.shape();
  return shape[2].isConstant() && merged.shape() == Dims{shape[0], shape[1], shape[2] * shape[3]};
}

const Value* mergedHeads(const Value& heads) {
  if (permOf(heads.producer()) != headsFirst()) return nullptr;
  const Node* reshape = heads.producer()->input(0).producerIf(Op::Reshape);
  return reshape != nullptr && splitsLastAxis(reshape->output(), reshape->input(0)) ? &reshape->input(0) : nullptr;
}

/// Whether the mask leaves the scores' shape as it is. Along the keys, the product with the values may see to that.
bool fitsScores(const Value& mask, const Value& scores, const Value& values) {
  if (broadcastsInto(mask, scores)) return true;
  if (mask.rank() < 1 || mask.rank() > scores.rank()) return false;
  const Dim keys = scores.shape()->back();
  if (keys != values.facts().dim(-2) && !provablyAtMost(mask.shape()->back(), keys)) return false;
  return std::equal(mask.shape()->rbegin() + 1, mask.shape()->rend(), scores.shape()->rbegin() + 1,
                    [](const Dim& own, const Dim& wanted) { return own == 1 || broadcast(own, wanted) == wanted; });
}

/// Whether the value comes from such a node through a few elementwise nodes, moves and conversions.
bool comesFrom(const Value& value, const std::function<bool(const Node&)>& isSource) {
  constexpr size_t kMaxValues = 24;
  Operands pending = {&value};
  for (size_t next = 0; next < std::min(pending.size(), kMaxValues); ++next) {
    const Node* node = pending[next]->producer();
    if (node == nullptr) continue;
    if (isSource(*node)) return true;
    if (hasTrait(*node, kElementwise) || hasTrait(*node, kMovesData) || isQuantize(node) || isDequantize(node))
      std::ranges::copy(node->allInputs(), std::back_inserter(pending));
  }
  return false;
}

bool looksLikeWeights(const Value& value) {
  const auto isScores = [](const Node& node) {
    return hasTrait(node, kDotProduct) && node.constantInput(1) == nullptr;
  };
  return comesFrom(value, [&](const Node& node) { return node.is(Op::Softmax) && comesFrom(node.input(0), isScores); });
}

/// Why no operator takes it; empty if one may.
std::string refusalOf(const AttentionInputs& attention, const Node& softmax, const Value& scores) {
  if (attention.query->rank() != 4 || attention.transposedKey->rank() != 4 || attention.value->rank() != 4)
    return "its inputs are not known to be [batch, heads, length, size]";
  if (softmax.output().rank() != 4 || read<SoftmaxParams>(softmax).axis != 3)
    return "its Softmax does not run along the keys";
  for (const int64_t axis : {0, 1}) {
    const std::optional<Dim> size = attention.query->facts().dim(axis);
    if (attention.transposedKey->facts().dim(axis) != size || attention.value->facts().dim(axis) != size)
      return cat("queries, keys and values are not known to have the same ",
                 axis == 0 ? "batch size" : "number of heads");
  }
  if (attention.mask != nullptr &&
      (attention.mask->rank() < 1 || !fitsScores(*attention.mask, scores, *attention.value)))
    return "its mask is not known to broadcast to the scores";
  // Runtimes take the scale's root, and read 0 as "the default".
  if (attention.scale <= 0 || !std::isnormal(static_cast<float>(attention.scale))) return "its scale is not positive";
  return isFloatOrHalf(scores.type()) ? "" : cat("it computes in ", typeName(scores.type()));
}

bool repeatsEachHead(const Node& gather) {
  const std::optional<Ints> picks = gather.input(1).facts().ints();
  if (!picks || picks->empty() || gather.input(1).rank() != 1 || gather.input(0).rank() != 4) return false;
  const int64_t heads = (*gather.input(0).shape())[1].constant().value_or(0), count = std::ssize(*picks);
  if (read<AxisParams>(gather).axis != 1 || heads == 0 || count % heads != 0) return false;
  for (int64_t i = 0; i < count; ++i) {
    if ((*picks)[i] != i / (count / heads)) return false;
  }
  return true;
}

}  // namespace

const Value* unrepeatedHeads(const Value& heads) {
  if (const Node* gather = heads.producerIf(Op::Gather)) return repeatsEachHead(*gather) ? &gather->input(0) : nullptr;
  const Node* reshape = heads.producerIf(Op::Reshape);
  const Node* expand = reshape != nullptr ? reshape->input(0).producerIf(Op::Expand) : nullptr;
  const Node* unsqueeze = expand != nullptr ? expand->input(0).producer() : nullptr;
  if (unsqueeze == nullptr || !hasTrait(*unsqueeze, kReshaping)) return nullptr;
  const Value& source = unsqueeze->input(0);
  if (source.rank() != 4 || expand->output().rank() != 5) return nullptr;
  const Dims& few = *source.shape();
  const Dim repeats = (*expand->output().shape())[2];
  const bool fits = unsqueeze->output().shape() == Dims{few[0], few[1], 1, few[2], few[3]} &&
                    expand->output().shape() == Dims{few[0], few[1], repeats, few[2], few[3]} &&
                    heads.shape() == Dims{few[0], few[1] * repeats, few[2], few[3]};
  return fits ? &source : nullptr;
}

bool hidesOnlyByInfinity(const Value& mask) {
  if (const Node* slice = mask.producerIf(Op::Slice)) return hidesOnlyByInfinity(slice->input(0));
  const Node* where = mask.producerIf(Op::Where);
  const auto isPlain = [](const Value& side) {
    return scalarOf(side) == -INFINITY || side.facts().range.low > kOrdinaryMask;
  };
  return mask.type() == ElementType::Bool || (where != nullptr && isPlain(where->input(1)) && isPlain(where->input(2)));
}

Rule attentionRule(std::string_view name, const std::function<Outcome(AttentionInputs, const Node&, Patch&)>& rewrite) {
  const Pattern query, key, value, mask;
  const Pattern scale = Pattern::number(), queryScale = Pattern::number(), keyScale = Pattern::number();
  const Pattern product = call({Op::MatMul, Op::FusedMatMul}, {Scaled(query, queryScale), Scaled(key, keyScale)});
  const Pattern scores = Scaled(product, scale);
  const Pattern softmax = Softmax(Add(scores, mask) | Where(mask, scores, -INFINITY) | scores);
  const Pattern guard = Where(IsNaN(softmax), 0, softmax);
  const Pattern weights = (softmax | guard).explained("attention", looksLikeWeights);
  const Pattern pattern = call({Op::MatMul, Op::FusedMatMul, Op::Einsum}, {weights, value});
  return fusion(name, pattern, [=](const Match& match, Patch& patch) {
    const auto refuse = [&](std::string_view reason) {
      return miss(match.root(), cat("it ends attention, but ", reason));
    };
    const Node& first = match.node(product);
    const auto params = first.is(Op::FusedMatMul) ? read<FusedMatMulParams>(first) : FusedMatMulParams();
    if (!match.root().is(Op::MatMul) || params.transA || params.transBatchA || params.transBatchB || !match[key].rank())
      return refuse("its products are no plain MatMuls");
    if (readsDequantized(first)) return refuse("it belongs to a Q/DQ group");
    const AttentionInputs attention{
        &match[query],
        params.transB ? &addMergedTranspose(patch, match[key], matrixPerm(*match[key].rank())) : &match[key],
        &match[value],
        match.find(mask),
        match.number(scale) * match.number(queryScale) * match.number(keyScale) * params.alpha,
        match.find(guard) != nullptr};
    const std::string reason = refusalOf(attention, match.node(softmax), match[scores]);
    return reason.empty() ? rewrite(attention, match.root(), patch) : refuse(reason);
  });
}

const Value* addMergedHeads(Patch& patch, const Value& heads) {
  const Node* split = heads.producerIf(Op::Split);
  if (split == nullptr) return mergedHeads(heads);
  const Value* all = mergedHeads(split->input(0));
  std::optional<SplitParams> params = tryRead<SplitParams>(*split);
  if (all == nullptr || !params || params->axis != 1 || !toNumbers(params->sizes) || !lastSize(heads)) return nullptr;
  params->axis = 2;
  for (Dim& size : params->sizes) size = size * *lastSize(heads);
  return &patch.addNode(Op::Split, {all}, *params).output(heads.outputIndex());
}

const Node* headMerger(const Value& heads) {
  if (permOf(heads.soleUser()) != headsFirst()) return nullptr;
  const Node* reshape = heads.soleUser()->output().soleUserIf(Op::Reshape);
  return reshape != nullptr && splitsLastAxis(reshape->input(0), reshape->output()) ? reshape : nullptr;
}

const Value& addFullMask(Patch& patch, const AttentionInputs& attention, int64_t rank) {
  const Value* mask = attention.mask;
  const auto spread = [&](int64_t axis, const Value& heads) {
    if (mask->rank() >= rank && mask->facts().dim(axis) == heads.facts().dim(2)) return;
    // The heads are about to go, so their length is read from what they were cut from.
    const Value* merged = mergedHeads(heads);
    mask = &addExpand(patch, *mask, rank, rank + axis, merged != nullptr ? *merged : heads, merged != nullptr ? 1 : 2);
  };
  if (mask->facts().dim(-1) != attention.transposedKey->facts().dim(3)) spread(-1, *attention.value);
  spread(-2, *attention.query);
  return *mask;
}

}  // namespace onnxfold::fuse
