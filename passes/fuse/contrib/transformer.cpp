#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"

namespace onnxfold::fuse {
namespace {

/// Splits off the Add of a constant along the last axis, if `isOwn` says that it exists only for the pattern.
std::pair<const Value*, const Value*> withoutBias(const Value& value, bool isOwn) {
  const Node* add = isOwn ? value.producerIf(Op::Add) : nullptr;
  for (size_t side = 0; add != nullptr && side < 2; ++side) {
    const Value &data = add->input(side), &bias = add->input(1 - side);
    if (bias.constant() != nullptr && bias.rank() == 1 && lastSize(bias) == lastSize(data)) return {&data, &bias};
  }
  return {&value, nullptr};
}

std::pair<const Value*, const Value*> withoutBias(const Value& value) {
  return withoutBias(value, value.uses().size() == 1);
}

bool leadsOnlyTo(const Node* node, const Node& root) {
  for (int step = 0; step < 16 && node != nullptr && node != &root && hasTrait(*node, kElementwise); ++step)
    node = node->output().soleUser();
  return node == &root;
}

Rule gelu() {
  const GeluPattern written;
  const Pattern node = call({Op::Gelu, Op::MsGelu}, {written.x});
  return fusion("gelu", node | written.any, [=](const Match& match, Patch& patch) {
    const Node& root = match.root();
    const Value& x = match[written.x];
    const auto [data, bias] =
        withoutBias(x, std::ranges::all_of(x.uses(), [&](const Use& use) { return leadsOnlyTo(use.node, root); }));
    if (x.type() != ElementType::Float || (match.find(node) != nullptr && bias == nullptr)) return noMatch();
    const bool approximate =
        root.is(Op::Gelu) ? read<ActivationParams>(root).alpha != 0 : match.find(written.approximate) != nullptr;
    return patch.replace(root, patch.add(approximate       ? Op::FastGelu
                                         : bias != nullptr ? Op::BiasGelu
                                                           : Op::MsGelu,
                                         {data, bias}));
  });
}

Outcome fuseSkipNorm(Normalization norm, Patch& patch) {
  takeScaleAndBias(norm);
  const Node* add = norm.input->producerIf(Op::Add);
  if (add == nullptr || add->graph() != norm.last->graph() || readsDequantized(*add)) return noMatch();
  const Value& sum = add->output();
  if (sum.rank() != 3 || norm.axes != Ints{2} || !sameShape(add->input(0).facts(), add->input(1).facts()))
    return noMatch();
  if (sum.type() != ElementType::Float || norm.last->output().type() != ElementType::Float || !lastSize(sum))
    return noMatch();

  if (!norm.ownsInput) {
    return miss(*add, "it has another reader, and ONNX Runtime's CPU provider is then faster without the fusion");
  }

  const auto parameter = [&](const Value* given) {
    return given->constant() != nullptr || given->producer() == nullptr ? asNormParameter(patch, *given, norm)
                                                                        : nullptr;
  };
  const Value* scale =
      norm.scale != nullptr ? parameter(norm.scale) : addFilled(patch, sum.type(), {*lastSize(sum)}, 1);
  const Value* shift = norm.bias != nullptr ? parameter(norm.bias) : nullptr;
  if (scale == nullptr || (norm.bias != nullptr && shift == nullptr)) return noMatch();
  const size_t side = withoutBias(add->input(0)).second == nullptr && withoutBias(add->input(1)).second != nullptr;
  const auto [data, bias] = withoutBias(add->input(side));
  const Value* skip = &add->input(1 - side);

  NodeDraft draft = norm.centered ? patch.draft(Op::SkipLayerNormalization, {data, skip, scale, shift, bias})
                                  : patch.draft(Op::SkipSimplifiedLayerNormalization, {data, skip, scale, bias});
  draft.attributes.setFloat("epsilon", norm.epsilon);
  return patch.replace(*norm.last, patch.addNode(std::move(draft)).output());
}

Outcome fuseMultiHead(const AttentionInputs& attention, const Node& root, Patch& patch) {
  const auto refuse = [&](std::string_view reason) {
    return miss(root, cat("it ends attention, but MultiHeadAttention ", reason));
  };
  const Node* merger = headMerger(root.output());
  if (root.output().type() != ElementType::Float ||
      (attention.mask != nullptr && attention.mask->type() != ElementType::Float))
    return refuse("takes only float inputs and masks");
  if (attention.isGuarded) return refuse("has no guard against NaN");
  NodeDraft draft = patch.draft(Op::MultiHeadAttention, {});
  const Value* key = &addMergedTranspose(patch, *attention.transposedKey, matrixPerm(4));
  for (const Value* heads : {attention.query, key, attention.value})
    draft.inputs.push_back(addMergedHeads(patch, *heads));
  // It would also take a cache's keys and values as they are, but is then slower than the nodes that it replaces.
  if (merger == nullptr || std::ranges::count(draft.inputs, nullptr) > 0)
    return refuse("must cut its inputs into heads and join them itself");
  if (attention.mask != nullptr)
    draft.inputs.insert(draft.inputs.end(), {nullptr, nullptr, &addFullMask(patch, attention, 4)});
  draft.attributes.setInt("num_heads", attention.query->facts().dim(1)->value());
  draft.attributes.setFloat("scale", static_cast<float>(attention.scale));
  return patch.replace(*merger, patch.addNode(std::move(draft)));
}

}  // namespace

Pass ortTransformerPass() {
  return {
      .name = "ort-transformer",
      .description = "Writes ONNX Runtime's Gelu variants and MultiHeadAttention.",
      .phase = Phase::Fuse,
      .needs = Form::ContribOps,
      .changesRounding = true,
      .isChoice = true,
      .rules = {gelu(), swishRule("quick-gelu", Op::QuickGelu), attentionRule("multi-head-attention", fuseMultiHead)}};
}

Pass ortSkipNormPass() {
  return {.name = "ort-skip-norm",
          .description = "Writes ONNX Runtime's SkipLayerNormalization, which its CPU provider may run more slowly.",
          .phase = Phase::Fuse,
          .needs = Form::ContribOps,
          .byDefault = false,
          .changesRounding = true,
          .isChoice = true,
          .rules = {normRule("skip-norm", fuseSkipNorm, true)}};
}

}  // namespace onnxfold::fuse
