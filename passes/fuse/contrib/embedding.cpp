#include <algorithm>

#include "passes/fuse/patterns.h"

namespace onnxfold::fuse {
namespace {

/// The rows of a constant table that `ids` pick; without ids, its first rows in order.
struct Lookup {
  const Value *table = nullptr, *ids = nullptr;
};

bool takesFirstRows(const Node& slice) {
  const std::optional<SliceParams> params = tryRead<SliceParams>(slice);
  if (!params || params->axes.size() != 1) return false;
  const SliceParams::Axis& axis = params->axes[0];
  return axis.axis == *slice.input(0).rank() - 2 && axis.start == 0 && axis.step == 1;
}

/// For one term of a sum [batch, length, width].
std::optional<Lookup> lookupOf(const Value& term, const Value& sum, Patch& patch) {
  if (term.rank() < 2 || lastSize(term) != lastSize(sum)) return std::nullopt;
  if (const Node* gather = soleProducer(term, Op::Gather)) {
    const bool fits =
        gather->constantInput(0) != nullptr && gather->input(0).rank() == 2 && read<AxisParams>(*gather).axis == 0;
    return fits ? std::optional(Lookup{&gather->input(0), &gather->input(1)}) : std::nullopt;
  }
  if (!broadcastsInto(term, sum) || term.facts().dim(-2) != sum.facts().dim(1)) return std::nullopt;
  const Node* unsqueeze = term.producerIf(Op::Unsqueeze);
  const bool addsBatch = unsqueeze != nullptr && unsqueeze->input(0).rank() == 2 && term.facts().dim(0) == 1 &&
                         lastSize(unsqueeze->input(0)) == lastSize(term);
  const Value* rows = addsBatch ? &unsqueeze->input(0) : &term;
  const Node* slice = rows->producerIf(Op::Slice);
  if (slice != nullptr && slice->constantInput(0) != nullptr && takesFirstRows(*slice)) rows = &slice->input(0);
  const Tensor* table = rows->constant();
  if (table == nullptr || (table->rank() == 3 && table->dim(0) != 1)) return std::nullopt;
  return Lookup{table->rank() == 2 ? rows : &patch.constant(table->reshaped({table->dim(1), table->dim(2)}))};
}

Operands termsOf(const Node& add) {
  for (const size_t side : {0, 1}) {
    if (const Node* inner = soleProducer(add.input(side), Op::Add)) {
      return {&inner->input(0), &inner->input(1), &add.input(1 - side)};
    }
  }
  return add.inputs();
}

const Value* addNarrowIds(Patch& patch, const Value* ids) {
  if (ids == nullptr || ids->type() == ElementType::Int32) return ids;
  return &patch.add(Op::Cast, {ids}, CastParams{ElementType::Int32});
}

Outcome fuseEmbedding(Normalization norm, Patch& patch) {
  takeScaleAndBias(norm);
  const Node* add = norm.centered ? norm.input->producerIf(Op::Add) : nullptr;
  if (add == nullptr || norm.scale == nullptr || norm.bias == nullptr || !patch.allows(Op::Expand)) return noMatch();
  const Value& sum = add->output();
  if (sum.rank() != 3 || norm.axes != Ints{2} || !lastSize(sum) || !norm.ownsInput) return noMatch();
  if (sum.type() != ElementType::Float || norm.last->output().type() != ElementType::Float) return noMatch();

  std::vector<Lookup> lookups;
  for (const Value* term : termsOf(*add)) {
    const std::optional<Lookup> lookup = lookupOf(*term, sum, patch);
    if (!lookup) return noMatch();
    lookups.push_back(*lookup);
  }
  // Only the positions, which come last, may be the same for the whole batch.
  const Dims tokens(sum.shape()->begin(), sum.shape()->end() - 1);
  const auto isPerToken = [&](const Lookup& lookup) { return lookup.ids != nullptr && lookup.ids->shape() == tokens; };
  if (lookups.end() - std::stable_partition(lookups.begin(), lookups.end(), isPerToken) > 1) return noMatch();
  const Lookup words = lookups.front();
  Lookup positions = lookups.back();
  if (positions.ids != nullptr && !isPerToken(positions) && positions.ids->shape() != Dims{1, tokens[1]}) {
    positions.ids = &patch.add(Op::Expand, {positions.ids, &patch.add(Op::Shape, {words.ids})});
  }
  const Lookup segments = lookups.size() == 3 ? lookups[1] : Lookup{};
  if (norm.scale->constant() == nullptr || norm.bias->constant() == nullptr) return noMatch();
  const Value* scale = asNormParameter(patch, *norm.scale, norm);
  const Value* bias = asNormParameter(patch, *norm.bias, norm);
  if (scale == nullptr || bias == nullptr) return noMatch();

  NodeDraft draft =
      patch.draft(Op::EmbedLayerNormalization, {addNarrowIds(patch, words.ids), addNarrowIds(patch, segments.ids),
                                                words.table, positions.table, segments.table, scale, bias});
  if (positions.ids != nullptr) draft.inputs.insert(draft.inputs.end(), {nullptr, addNarrowIds(patch, positions.ids)});
  draft.attributes.setFloat("epsilon", norm.epsilon);
  draft.outputs = 2;
  return patch.replace(*norm.last, patch.addNode(std::move(draft)).output());
}

}  // namespace

Pass ortEmbeddingPass() {
  return {
      .name = "ort-embedding",
      .description = "Writes ONNX Runtime's EmbedLayerNormalization, which refuses the negative ids that Gather takes.",
      .phase = Phase::Fuse,
      .needs = Form::ContribOps,
      .byDefault = false,
      .changesRounding = true,
      .rules = {normRule("embedding-norm", fuseEmbedding, true)}};
}

}  // namespace onnxfold::fuse
