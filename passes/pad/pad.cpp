#include "passes/pad/pad.h"

#include <algorithm>
#include <unordered_map>

#include "passes/match/quantization.h"
#include "passes/pad/border.h"

namespace onnxfold {
namespace padding {
namespace {

using namespace match;

/// A node to rebuild on unpadded data: one in between, or a consumer.
struct Step {
  const Node* node = nullptr;
  std::optional<Absorption> absorption;
};

/// Plans to take the border away from one reader of `padded`. A node in between is rebuilt only if all of its
/// readers follow, since it would otherwise be there twice.
Refusal planUse(const Value& padded, const Use& use, Border border, const Patch& patch, int depth,
                std::vector<Step>& steps) {
  constexpr int kMaxInBetween = 8;
  if (use.node == nullptr) return cat(quote(padded.name()), " is a graph output");
  const Node& node = *use.node;
  const auto about = [&](const Refusal& refusal) { return cat(node.describe(), " ", refusal); };
  if (node.graph() != padded.graph()) return about("reads it from inside a subgraph");
  if (!isWindowed(node) && !isPassable(node)) return about("has no padding of its own");
  if (use.index != 0) return about("does not read it as its data");
  if (patch.options().keep.contains(node.label())) return about("is kept");
  if (isWindowed(node)) {
    Absorption absorption;
    if (const Refusal refusal = absorb(border, node, patch, absorption); !refusal.empty()) return about(refusal);
    steps.push_back({&node, std::move(absorption)});
    return {};
  }
  if (depth == kMaxInBetween || !node.output().isUsed()) return about("leads to no convolution or pool nearby");
  if (const Refusal refusal = carry(border, node); !refusal.empty()) return about(refusal);
  steps.push_back({&node, std::nullopt});
  for (const Use& next : node.output().uses()) {
    if (Refusal refusal = planUse(node.output(), next, border, patch, depth + 1, steps); !refusal.empty()) {
      return refusal;
    }
  }
  return {};
}

const Node& addConsumer(const Node& old, const Absorption& absorption, const Operands& inputs, Patch& patch) {
  const auto& params = absorption.params;
  if (const auto* conv = std::get_if<ConvParams>(&params)) return patch.addNode(old.op(), inputs, *conv);
  if (const auto* conv = std::get_if<ConvTransposeParams>(&params)) return patch.addNode(old.op(), inputs, *conv);
  if (const auto* pool = std::get_if<PoolParams>(&params)) {
    return patch.addNode(old.is(Op::GlobalAveragePool) ? Op::AveragePool : old.op(), inputs, *pool);
  }
  return patch.addLike(old, inputs);
}

void buildSteps(const Node& pad, const std::vector<Step>& steps, Patch& patch) {
  std::unordered_map<const Value*, const Value*> unpadded = {{&pad.output(), &pad.input(0)}};
  for (const auto& [node, absorption] : steps) {
    Operands inputs = node->inputsWith(0, *unpadded.at(&node->input(0)));
    const Node* source = inputs[0]->producer();
    if (absorption) {
      // The zero point of a DynamicQuantizeLinear that is rebuilt.
      if (source != nullptr && source->is(Op::DynamicQuantizeLinear) && node->hasInput(2) &&
          node->input(2).producer() == node->input(0).producer()) {
        inputs[2] = &source->output(node->input(2).outputIndex());
      }
      const Value& result = addConsumer(*node, *absorption, inputs, patch).output();
      if (absorption->clamp != nullptr) {
        rebuild(patch, *absorption->clamp, absorption->clamp->inputsWith(0, result));
      } else {
        patch.rewire(node->output(), result);
      }
    } else if (isQuantize(node) && isDequantize(source) && undoes(*node, *source)) {
      unpadded[&node->output()] = &source->input(0);
    } else {
      const Node& rebuilt = patch.addLike(*node, inputs);
      unpadded[&node->output()] = &rebuilt.output();
      for (size_t i = 1; i < node->outputCount(); ++i) {
        if (node->usesOutput(i)) patch.rewire(node->output(i), rebuilt.output(i));
      }
    }
  }
}

bool crops(const PadParams& params) {
  const auto isNegative = [](const Dim& amount) { return amount.isConstant() && amount.value() < 0; };
  return std::any_of(params.begin.begin(), params.begin.end(), isNegative) ||
         std::any_of(params.end.begin(), params.end.end(), isNegative);
}

Outcome padIntoConsumers(const Node& pad, Patch& patch) {
  constexpr size_t kMaxReasons = 3;
  const std::optional<PadParams> params = tryRead<PadParams>(pad);
  if (!params) return miss(pad, "its amounts are not known before the model runs");
  if (crops(*params)) return miss(pad, "a negative amount crops, which no convolution or pool can");
  const Border border = Border::of(pad, *params);
  std::vector<Step> steps;
  Strings reasons;
  for (const Use& use : pad.output().uses()) {
    const size_t planned = steps.size();
    Refusal refusal = planUse(pad.output(), use, border, patch, 0, steps);
    if (refusal.empty()) continue;
    steps.resize(planned);
    if (reasons.size() < kMaxReasons) reasons.push_back(std::move(refusal));
  }
  if (steps.empty()) return miss(pad, reasons.empty() ? "nothing reads it" : join(reasons, "; "));
  buildSteps(pad, steps, patch);
  return patch.done();
}

Outcome dropIdlePad(const Node& pad, Patch& patch) {
  const std::optional<PadParams> params = tryRead<PadParams>(pad);
  if (!params) return noMatch();
  const Dims zeros(params->begin.size(), 0);
  return params->begin == zeros && params->end == zeros ? patch.replace(pad, pad.input(0)) : noMatch();
}

std::optional<PadParams> growingConstantPad(const Node& pad) {
  std::optional<PadParams> params = tryRead<PadParams>(pad);
  if (!params || params->mode != PadMode::Constant || crops(*params)) return std::nullopt;
  return toNumbers(params->begin) && toNumbers(params->end) ? params : std::nullopt;
}

Outcome mergePads(const Node& outer, Patch& patch) {
  const Node* inner = soleProducer(outer.input(0), Op::Pad);
  if (inner == nullptr) return noMatch();
  const std::optional<PadParams> first = growingConstantPad(*inner);
  std::optional<PadParams> sum = growingConstantPad(outer);
  if (!first || !sum || first->begin.size() != sum->begin.size()) return noMatch();
  const bool sameFill = first->value && sum->value ? first->value == sum->value : inner->inputIf(2) == outer.inputIf(2);
  if (!sameFill) return noMatch();
  for (size_t axis = 0; axis < sum->begin.size(); ++axis) {
    sum->begin[axis] = sum->begin[axis] + first->begin[axis];
    sum->end[axis] = sum->end[axis] + first->end[axis];
  }
  if (!toNumbers(sum->begin) || !toNumbers(sum->end)) return noMatch();
  if (sum->value) return patch.replace(outer, *sum, {&inner->input(0)});
  return patch.replace(outer, *sum, {&inner->input(0), nullptr, &outer.input(2)});
}

/// Below opset 22 ONNX's inference counts a last window that starts in the padding, which no kernel computes.
/// ONNX Runtime then refuses the model, as soon as other rewrites let it see the sizes.
Outcome spellOutCeilMode(const Node& pool, Patch& patch) {
  std::optional<PoolParams> params = !opsetHas(pool, Feature::CeilModeDropsPadding) && pool.outputCount() == 1
                                         ? tryRead<PoolParams>(pool)
                                         : std::nullopt;
  if (!params || !params->window.ceilMode || params->window.autoPad != AutoPad::NotSet) return noMatch();
  Window& window = params->window;
  Ints overhangs;
  bool isMiscounted = false;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const std::optional<int64_t> size = pool.input(0).facts().dim(2 + axis).value_or(Dim::fresh()).constant();
    if (!size) return noMatch();
    const int64_t room = *size + window.padsBegin[axis] + window.padsEnd[axis] - window.extent(axis);
    const int64_t lastStart = (window.outputSize(axis, *size).value() - 1) * window.strides[axis];
    // The window after the last one may also lie wholly in the padding, and then floor mode would add it.
    if (room < 0 || room - lastStart >= window.strides[axis]) return noMatch();
    isMiscounted = isMiscounted || lastStart < room;
    overhangs.push_back(std::max<int64_t>(lastStart - room, 0));
  }
  if (!isMiscounted) return noMatch();
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    window.padsEnd[axis] += overhangs[axis];
    if (overhangs[axis] > 0 && (params->countIncludePad || window.padsEnd[axis] >= window.kernel[axis]))
      return noMatch();
  }
  window.ceilMode = false;
  return patch.replace(pool, *params, pool.inputs());
}

}  // namespace
}  // namespace padding

Pass foldPadPass() {
  return {.name = "fold-pad",
          .description = "Folds Pad into the convolutions and pools that read it, and merges Pads in a row.",
          .rules = {{"idle-pad", {Op::Pad}, padding::dropIdlePad},
                    {"merge-pads", {Op::Pad}, padding::mergePads},
                    {"pad-into-window", {Op::Pad}, padding::padIntoConsumers},
                    {"ceil-mode", {Op::AveragePool, Op::MaxPool}, padding::spellOutCeilMode}}};
}

}  // namespace onnxfold
