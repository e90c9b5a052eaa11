#include <cmath>

#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"

namespace onnxfold::fuse {
namespace {

/// ONNX Runtime's Attention refuses an empty batch, no queries and no keys. Keys may come from a cache, so a lack of
/// them is not given up with the empty inputs.
bool hasElements(const AttentionInputs& attention, const Patch& patch) {
  const Dims& query = *attention.query->shape();
  const Dim& keys = (*attention.transposedKey->shape())[3];
  return std::ranges::all_of(query, [&](const Dim& size) { return patch.mayRequireNonZero(size); }) &&
         (patch.isNeverZero(keys) || provablyAtMost(query[2], keys));
}

/// A mask's number from which on a key counts as hidden. In float16 a large sum has no digits left for the score.
double hidingNumber(ElementType type) { return type == ElementType::Float ? lowestValue(type) : -64; }

/// tract gives zeros from here on, and no mask makes it weigh such a row as Softmax does.
constexpr double kHiddenForTract = -5e4;

bool mayHideWholeRow(const Value& mask, double hidden) {
  if (mask.type() == ElementType::Bool) hidden = 0;
  if (mask.facts().range.low > hidden) return false;
  if (mask.constant() == nullptr || mask.constant()->size() == 0) return true;
  const std::vector<double> numbers = mask.constant()->toDoubles();
  const int64_t length = mask.constant()->dim(-1);
  for (auto row = numbers.begin(); row != numbers.end(); row += length) {
    if (*std::max_element(row, row + length) <= hidden) return true;
  }
  return false;
}

/// The operator gives zeros for a row that hides all keys. Softmax gives even weights where that is done with the
/// lowest float, and NaN where it is done with -inf. This mask makes the operator do the same.
const Value& addSoftmaxMask(Patch& patch, const Value& given, bool isGuarded) {
  constexpr ElementType kFloat = ElementType::Float;
  const Value* mask = &given;
  if (given.type() == ElementType::Bool) {
    mask = &patch.add(Op::Where, {mask, &patch.scalar(kFloat, 0), &patch.scalar(kFloat, -INFINITY)});
  } else {
    mask = &patch.add(Op::Mul, {mask, &patch.scalar(kFloat, std::nextafter(1.0F, 0.0F))});
  }
  if (isGuarded || (given.type() == kFloat && std::isfinite(given.facts().range.low))) return *mask;
  const Value& highest = patch.add(Op::ReduceMax, {mask}, ReduceParams{.axes = {*mask->rank() - 1}, .keepDims = true});
  return patch.add(Op::Add, {mask, &patch.add(Op::Sub, {&highest, &highest})});
}

Outcome fuseAttention(AttentionInputs attention, const Node& root, Patch& patch) {
  if (!patch.allows(Op::Attention)) return miss(root, patch.refusalOf(Op::Attention));
  if (!hasElements(attention, patch))
    return miss(root, "it ends an Attention, which ONNX Runtime refuses for an empty batch or sequence");
  if (const Value* mask = attention.mask; mask != nullptr && patch.target().has(Fault::AttentionMaskedRows) &&
                                          mask->type() == ElementType::Float && !hidesOnlyByInfinity(*mask) &&
                                          mayHideWholeRow(*mask, kHiddenForTract))
    return miss(root, "it ends an Attention, which in tract gives zeros where a mask hides all keys");
  if (attention.mask != nullptr && !(attention.isGuarded && hidesOnlyByInfinity(*attention.mask)) &&
      mayHideWholeRow(*attention.mask, hidingNumber(attention.mask->type()))) {
    if (root.output().type() != ElementType::Float)
      return miss(root, "it ends an Attention, which in float16 gives other results where a mask hides all keys");
    attention.mask = &addSoftmaxMask(patch, *attention.mask, attention.isGuarded);
  }
  const Value& key = addMergedTranspose(patch, *attention.transposedKey, matrixPerm(4));
  const Value* mask = attention.mask != nullptr ? &addFullMask(patch, attention, 2) : nullptr;
  const AttentionParams params{.scale = static_cast<float>(attention.scale)};
  return patch.replace(root, patch.add(Op::Attention, {attention.query, &key, attention.value, mask}, params));
}

/// An Attention on heads with no cache, or nothing.
std::optional<AttentionParams> plainAttention(const Node& node) {
  if (node.inputCount() > 4 || node.outputCount() > 1 || node.input(0).rank() != 4) return std::nullopt;
  return tryRead<AttentionParams>(node);
}

Outcome shareKeyHeads(const Node& node, Patch& patch) {
  std::optional<AttentionParams> params = plainAttention(node);
  const Value *key = unrepeatedHeads(node.input(1)), *value = unrepeatedHeads(node.input(2));
  if (!params || key == nullptr || value == nullptr || key->facts().dim(1) != value->facts().dim(1)) return noMatch();
  params->queryHeads = params->keyValueHeads = 0;
  return patch.replace(node, *params, {&node.input(0), key, value, node.inputIf(3)});
}

Outcome takeHeadSplits(const Node& node, Patch& patch) {
  std::optional<AttentionParams> params = plainAttention(node);
  const Node* merger = params ? headMerger(node.output()) : nullptr;
  if (merger == nullptr) return noMatch();
  Operands inputs = node.inputs();
  for (size_t i = 0; i < 3; ++i) {
    inputs[i] = addMergedHeads(patch, node.input(i));
    if (inputs[i] == nullptr) return noMatch();
  }
  params->queryHeads = node.input(0).facts().dim(1)->value();
  params->keyValueHeads = node.input(1).facts().dim(1)->value();
  return patch.replace(*merger, patch.add(Op::Attention, inputs, *params));
}

}  // namespace

Pass fuseAttentionPass() {
  return {.name = "fuse-attention",
          .description = "Finds Attention, with its scale, mask, grouped-query heads and the splitting into heads.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .changesRounding = true,
          .isChoice = true,
          .rules = {attentionRule("attention", fuseAttention),
                    {"shared-key-heads", {Op::Attention}, shareKeyHeads},
                    {"head-splits", {Op::Attention}, takeHeadSplits}}};
}

}  // namespace onnxfold::fuse
