#include "passes/fuse/patterns.h"
#include "passes/match/permutation.h"
#include "passes/match/quantization.h"
#include "passes/ort/normalization.h"
#include "passes/ort/ort.h"

namespace onnxfold {
namespace ort {
namespace {

using namespace match;

/// Splits off the Add of a constant along the last axis that exists only for the pattern's `reads` uses.
std::pair<const Value*, const Value*> withoutBias(const Value& value, size_t reads) {
  const Node* add = value.uses().size() == reads ? value.producerIf(Op::Add) : nullptr;
  for (size_t side = 0; add != nullptr && side < 2; ++side) {
    const Value &data = add->input(side), &bias = add->input(1 - side);
    if (bias.constant() != nullptr && bias.rank() == 1 && lastSize(bias) == lastSize(data)) return {&data, &bias};
  }
  return {&value, nullptr};
}

Outcome fuseGelu(const Node& root, Patch& patch) {
  const bool isNode = root.is(Op::Gelu) || root.is(Op::MsGelu);
  const std::optional<fuse::Gelu> gelu =
      isNode ? fuse::Gelu{&root.input(0), root.is(Op::Gelu) && read<ActivationParams>(root).alpha != 0}
             : fuse::matchGelu(root);
  if (!gelu || root.output().type() != ElementType::Float) return noMatch();
  const auto [data, bias] = withoutBias(*gelu->input, fuse::ownsInnerValues(root, {gelu->input}).value_or(0));
  if (isNode && bias == nullptr) return noMatch();
  const Op op = gelu->approximate ? Op::FastGelu : bias != nullptr ? Op::BiasGelu : Op::MsGelu;
  return patch.replace(root, patch.add(op, {data, bias}));
}

Outcome fuseQuickGelu(const Node& root, Patch& patch) {
  const std::optional<fuse::Swish> swish = fuse::matchSwish(root);
  if (!swish || root.output().type() != ElementType::Float) return noMatch();
  return patch.replace(root, patch.add(Op::QuickGelu, {swish->input}, ActivationParams{Op::QuickGelu, swish->alpha}));
}

Outcome fuseSkipNorm(const Node& root, Patch& patch) {
  const std::optional<fuse::Normalization> norm = normalizationAt(root);
  const Node* add = norm ? norm->input->producerIf(Op::Add) : nullptr;
  if (add == nullptr || add->graph() != root.graph() || readsDequantized(*add)) return noMatch();
  const Value& sum = add->output();
  if (sum.rank() != 3 || norm->axes != Ints{2} || !sameShape(add->input(0).facts(), add->input(1).facts()))
    return noMatch();
  if (sum.type() != ElementType::Float || norm->last->output().type() != ElementType::Float || !lastSize(sum))
    return noMatch();

  if (sum.uses().size() > norm->reads) {
    return miss(*add, "it has another reader, and ONNX Runtime's CPU provider is then faster without the fusion");
  }

  const auto parameter = [&](const Value* given) {
    return given->constant() != nullptr || given->producer() == nullptr ? fuse::asNormParameter(patch, *given, *norm)
                                                                        : nullptr;
  };
  const Value* scale =
      norm->scale != nullptr ? parameter(norm->scale) : addFilled(patch, sum.type(), {*lastSize(sum)}, 1);
  const Value* shift = norm->bias != nullptr ? parameter(norm->bias) : nullptr;
  if (scale == nullptr || (norm->bias != nullptr && shift == nullptr)) return noMatch();
  const size_t side =
      withoutBias(add->input(0), 1).second == nullptr && withoutBias(add->input(1), 1).second != nullptr;
  const auto [data, bias] = withoutBias(add->input(side), 1);
  const Value* skip = &add->input(1 - side);

  NodeDraft draft = norm->centered ? patch.draft(Op::SkipLayerNormalization, {data, skip, scale, shift, bias})
                                   : patch.draft(Op::SkipSimplifiedLayerNormalization, {data, skip, scale, bias});
  draft.attributes.setFloat("epsilon", norm->epsilon);
  return patch.replace(*norm->last, patch.addNode(std::move(draft)).output());
}

Outcome fuseMultiHead(const Node& root, Patch& patch) {
  const std::optional<fuse::Attention> attention = fuse::matchAttention(root);
  const Node* merger = attention ? fuse::headMerger(root.output()) : nullptr;
  if (merger == nullptr || root.output().type() != ElementType::Float) return noMatch();
  if (attention->mask != nullptr && attention->mask->type() != ElementType::Float) return noMatch();
  NodeDraft draft = patch.draft(Op::MultiHeadAttention, {});
  const Value* key = &addMergedTranspose(patch, *attention->transposedKey, matrixPerm(4));
  for (const Value* heads : {attention->query, key, attention->value}) {
    draft.inputs.push_back(fuse::addMergedHeads(patch, *heads));
    if (draft.inputs.back() == nullptr) return noMatch();
  }
  if (attention->mask != nullptr) {
    draft.inputs.insert(draft.inputs.end(), {nullptr, nullptr, &fuse::addFullMask(patch, *attention, 4)});
  }
  draft.attributes.setInt("num_heads", attention->query->facts().dim(1)->value());
  draft.attributes.setFloat("scale", static_cast<float>(attention->scale));
  return patch.replace(*merger, patch.addNode(std::move(draft)));
}

}  // namespace

std::optional<fuse::Normalization> normalizationAt(const Node& root) {
  if (!root.is(Op::LayerNormalization) && !root.is(Op::RMSNormalization)) {
    std::optional<fuse::Normalization> norm = fuse::matchNormalization(root);
    if (norm) fuse::takeScaleAndBias(*norm);
    return norm;
  }
  const std::optional<NormParams> params = tryRead<NormParams>(root);
  if (!params || !root.input(0).rank() || root.usesOutput(1) || root.usesOutput(2)) return std::nullopt;
  return fuse::Normalization{&root.input(0), {params->axis},  params->epsilon, root.is(Op::LayerNormalization),
                             &root.input(1), root.inputIf(2), &root,           1};
}

}  // namespace ort

Pass ortTransformerPass() {
  return {.name = "ort-transformer",
          .description = "Writes ONNX Runtime's Gelu variants and MultiHeadAttention.",
          .phase = Phase::Fuse,
          .targets = kForOnnxRuntime,
          .changesRounding = true,
          .rules = {{"gelu", {Op::Gelu, Op::MsGelu, Op::Mul, Op::Div}, ort::fuseGelu},
                    {"quick-gelu", {Op::Mul}, ort::fuseQuickGelu},
                    {"multi-head-attention", {Op::MatMul}, ort::fuseMultiHead}}};
}

Pass ortSkipNormPass() {
  return {
      .name = "ort-skip-norm",
      .description = "Writes ONNX Runtime's SkipLayerNormalization, which its CPU provider may run more slowly.",
      .phase = Phase::Fuse,
      .targets = kForOnnxRuntime,
      .changesRounding = true,
      .rules = {
          {"skip-norm", {Op::LayerNormalization, Op::RMSNormalization, Op::Div, Op::Mul, Op::Add}, ort::fuseSkipNorm}}};
}

}  // namespace onnxfold
