// Attention that stays written out, as it must below opset 23.
#include <algorithm>
#include <cmath>
#include <map>

#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"
#include "passes/speed/speed.h"

namespace onnxfold::speed {
namespace {

/// Where each head of keys or values serves several heads of queries, those can be rows of one matrix. Then a KV cache
/// is neither copied nor read more than once.
Rule groupedQueries() {
  const Pattern rows, heads, factor = Pattern::number();
  const Pattern scaled = Scaled(heads, factor);
  const Pattern transposed =
      Transpose(scaled).where([](const Value& value) { return permOf(value.producer()) == matrixPerm(4); });
  const Pattern outer = Pattern::number(), own = Pattern::number();
  return fusion(
      "grouped-queries", MatMul(Scaled(rows, own), Scaled(transposed, outer) | scaled),
      [=](const Match& match, Patch& patch) {
        const Value &left = match[rows], &repeated = match[heads];
        const Value* few =
            repeated.soleUser() != nullptr && left.rank() == 4 ? fuse::unrepeatedHeads(repeated) : nullptr;
        if (few == nullptr || left.facts().dim(1) != repeated.facts().dim(1) || left.type() != ElementType::Float)
          return noMatch();
        const auto groups = few->facts().dim(1)->constant(), all = repeated.facts().dim(1)->constant();
        if (!groups || !all || *groups == 0 || *all <= *groups) return noMatch();
        // A 0 copies a size, which for the rows is then 0 too. ONNX Runtime would make a -1 of a Concat's only dynamic
        // entry, and then refuse an empty batch.
        const Value& length = patch.add(Op::Gather, {&patch.add(Op::Shape, {&left}), &patch.list({2})}, AxisParams{0});
        const auto regroup = [&](const Value& value, int64_t count) {
          const Value& rowCount = patch.add(Op::Mul, {&length, &patch.list({0, 0, *all / count, 0})});
          return &patch.add(Op::Reshape, {&value, &patch.add(Op::Add, {&rowCount, &patch.list({0, count, 0, 0})})});
        };
        // The scale stays before the product, which in float16 might overflow without it.
        const Value* folded = regroup(left, *groups);
        if (const double scale = match.number(own) * match.number(factor) * match.number(outer, 1); scale != 1)
          folded = &patch.add(Op::Mul, {folded, &patch.scalar(ElementType::Float, scale)});
        const Value* right = match.find(transposed) != nullptr ? &addTranspose(patch, *few, matrixPerm(4)) : few;
        return patch.replace(match.root(), *regroup(patch.add(Op::MatMul, {folded, right}), *all));
      });
}

bool isScores(const Value& value) {
  const Node* node = withoutScalings(value).value->producer();
  if (node != nullptr && node->is(Op::Reshape)) node = withoutScalings(node->input(0)).value->producer();
  return node != nullptr && hasTrait(*node, kDotProduct) && node->inputCount() == 2 &&
         value.type() == ElementType::Float;
}

/// PyTorch tests every weight for NaN, which finite scores give only in a row that the mask hides altogether. That row
/// of the product is 0, and the mask alone tells which it is.
Rule nanGuard() {
  const Pattern scores = Pattern().where(isScores), mask = Pattern().where(std::not_fn(isScores)), values;
  const Pattern weights = Softmax(Add(scores, mask) | Where(mask, scores, -INFINITY) | scores);
  return fusion("nan-guard", MatMul(Where(IsNaN(weights), 0, weights), values), [=](const Match& match, Patch& patch) {
    const std::optional<int64_t> rank = match[weights].rank();
    const Value* hiding = match.find(mask);
    if (rank < 2 || match[values].rank() < 2 || read<SoftmaxParams>(match.node(weights)).axis != *rank - 1)
      return noMatch();
    const Value* result = &patch.add(Op::MatMul, {&match[weights], &match[values]});
    if (hiding == nullptr || (hiding->type() != ElementType::Bool && std::isfinite(hiding->facts().range.low)))
      return patch.replace(match.root(), *result);
    if (hiding->rank() < 1) return noMatch();
    // OpenVINO's ReduceMax gives no infinity, so the test must not need one.
    const bool isPlain = hiding->type() != ElementType::Bool && fuse::hidesOnlyByInfinity(*hiding);
    if (!isPlain && hiding->type() != ElementType::Bool)
      hiding = &patch.add(Op::Greater, {hiding, &patch.scalar(ElementType::Float, -INFINITY)});
    if (!isPlain) hiding = &patch.add(Op::Cast, {hiding}, CastParams{ElementType::Float});
    const Value& highest = patch.add(Op::ReduceMax, {hiding}, ReduceParams{{*hiding->rank() - 1}});
    const Value* isSeen =
        &patch.add(Op::Greater, {&highest, &patch.scalar(ElementType::Float, isPlain ? fuse::kOrdinaryMask : 0)});
    // After the heads are merged, the product can still become a fused operator.
    const Node* last = hiding->facts().dim(-3).value_or(1) == 1 ? fuse::headMerger(match.root().output()) : nullptr;
    if (last != nullptr) {
      result = &patch.addLike(*last, last->inputsWith(0, addTranspose(patch, *result, {0, 2, 1, 3}))).output();
      if (isSeen->rank() == 4) isSeen = &patch.add(Op::Squeeze, {isSeen}, AxesParams{{1}});
    }
    return patch.replace(last != nullptr ? *last : match.root(),
                         patch.add(Op::Where, {isSeen, result, &patch.scalar(ElementType::Float, 0)}));
  });
}

/// The mask of which a Where with two numbers takes a leading part.
const Value* slicedMask(const Node& node) {
  const Node* slice = node.is(Op::Where) ? soleProducer(node.input(0), Op::Slice) : nullptr;
  if (slice == nullptr || slice->input(0).constant() != nullptr || slice->constantInput(1) == nullptr ||
      slice->constantInput(1)->uniformValue() != 0 || slice->constantInput(2) != nullptr)
    return nullptr;
  const auto isNumber = [&](size_t input) {
    return scalarOf(node.input(input)) && node.input(input).rank() <= node.input(0).rank().value_or(0);
  };
  return isNumber(1) && isNumber(2) ? &slice->input(0) : nullptr;
}

/// Each layer of a decoder cuts one mask to the length of its cache, and turns that into numbers. Once is enough.
void shareMaskNumbers(const Graph& graph, Rewriter& rewriter) {
  const auto keyOf = [](const Node& node) { return std::array{slicedMask(node), node.inputIf(1), node.inputIf(2)}; };
  std::map<std::array<const Value*, 3>, int> counts;
  for (const Node* node : graph.nodes()) {
    if (slicedMask(*node) != nullptr) ++counts[keyOf(*node)];
  }
  for (const Node* node : graph.nodes()) {
    if (node->isRemoved() || slicedMask(*node) == nullptr || counts[keyOf(*node)] < 2) continue;
    rewriter.attempt("share-mask-numbers", *node, [&](Patch& patch) {
      const Node& slice = *node->input(0).producer();
      const Value& numbers = patch.addLike(*node, node->inputsWith(0, slice.input(0))).output();
      return patch.replace(*node, patch.addLike(slice, slice.inputsWith(0, numbers)));
    });
  }
}

}  // namespace

Pass groupQueriesPass() {
  return {.name = "group-queries",
          .description = "In grouped-query attention, stacks the queries of a group instead of repeating the KV cache.",
          .phase = Phase::Speed,
          .changesRounding = true,
          .rules = {groupedQueries()}};
}

Pass shareMaskWorkPass() {
  return {.name = "share-mask-work",
          .description =
              "Finds fully masked rows from the mask, not by testing all weights for NaN, and converts a mask once for "
              "all layers.",
          .phase = Phase::Speed,
          .rules = {nanGuard()},
          .graphRule = shareMaskNumbers};
}

}  // namespace onnxfold::speed
