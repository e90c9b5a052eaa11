#include <numbers>

#include "passes/fuse/algebra.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/patterns.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// other * (scale * function(…) + shift).
struct Gated {
  const Value* other = nullptr;
  const Node* function = nullptr;
  double scale = 1, shift = 0;
};

std::optional<Gated> matchGated(const Node& root, Op function) {
  if ((!root.is(Op::Mul) && !root.is(Op::Div)) || !isFloatOrHalf(root.output().type())) return std::nullopt;
  const Product product = Product::of(root);
  if (product.factors.size() != 2) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Linear gate = Linear::of(*product.factors[side]);
    if (const Node* node = soleProducer(*gate.input, function)) {
      return Gated{product.factors[1 - side], node, gate.scale * product.coefficient, gate.shift * product.coefficient};
    }
  }
  return std::nullopt;
}

Outcome replaceBy(const Node& root, Patch& patch, const Value& input, const ActivationParams& params) {
  if (!patch.allows(params.op)) {
    if (patch.target() == Target::OnnxRuntime && params.op == Op::Gelu) return noMatch();
    return miss(root, cat("it ends a ", opType(params.op), ", which needs --opset ", firstOpset(params.op)));
  }
  return patch.replace(root, patch.add(params.op, {&input}, params));
}

Outcome fuseGelu(const Node& root, Patch& patch) {
  const std::optional<Gelu> gelu = matchGelu(root);
  return gelu ? replaceBy(root, patch, *gelu->input, {Op::Gelu, gelu->approximate ? 1.0 : 0.0}) : noMatch();
}

/// scale * Clip(…) + shift, if that runs from 0 to 1. It gives the HardSigmoid's input, alpha and beta.
std::optional<Linear> asHardSigmoid(const Node& clip, double scale, double shift) {
  const ElementType type = clip.output().type();
  const std::optional<ActivationParams> bounds = tryRead<ActivationParams>(clip);
  if (!bounds || !isFloatOrHalf(type) || scale <= 0 || !isAbout(scale * bounds->alpha + 1, 1 - shift, type) ||
      !isAbout(scale * bounds->beta + shift, 1, type)) {
    return std::nullopt;
  }
  const Linear inner = Linear::of(clip.input(0));
  return Linear{inner.input, scale * inner.scale, scale * inner.shift + shift};
}

Outcome fuseHardSigmoid(const Node& root, Patch& patch) {
  const Linear outer = Linear::of(root);
  const Node* clip = root.is(Op::Clip) ? &root : soleProducer(*outer.input, Op::Clip);
  const std::optional<Linear> line = clip != nullptr ? asHardSigmoid(*clip, outer.scale, outer.shift) : std::nullopt;
  if (!line || line->input == &root.input(0)) return noMatch();
  return replaceBy(root, patch, *line->input, {Op::HardSigmoid, line->scale, line->shift});
}

/// The gate of a HardSwish, where the division by 6 comes only after the product.
Outcome fuseHardGate(const Node& root, Patch& patch) {
  const std::optional<Gated> gated = matchGated(root, Op::Clip);
  const auto line = gated ? asHardSigmoid(*gated->function, gated->scale, gated->shift) : std::nullopt;
  if (!line || gated->scale == 1) return noMatch();
  const Value& gate =
      patch.add(Op::HardSigmoid, {line->input}, ActivationParams{Op::HardSigmoid, line->scale, line->shift});
  return patch.replace(root, patch.add(Op::Mul, {gated->other, &gate}));
}

bool isPlainGate(const std::optional<Gated>& gated) { return gated && gated->scale == 1 && gated->shift == 0; }

Outcome fuseHardSwish(const Node& root, Patch& patch) {
  const std::optional<Gated> gated = matchGated(root, Op::HardSigmoid);
  if (!isPlainGate(gated) || &gated->function->input(0) != gated->other) return noMatch();
  const auto params = read<ActivationParams>(*gated->function);
  const ElementType type = root.output().type();
  if (!isAbout(params.alpha, 1.0 / 6, type) || !isAbout(params.beta, 0.5, type)) return noMatch();
  return replaceBy(root, patch, *gated->other, {Op::HardSwish});
}

Outcome fuseSoftplus(const Node& log, Patch& patch) {
  const Linear sum = Linear::of(log.input(0));
  const Node* exp = soleProducer(*sum.input, Op::Exp);
  if (exp == nullptr || sum.scale != 1 || sum.shift != 1 || !isFloatOrHalf(log.output().type())) return noMatch();
  return replaceBy(log, patch, exp->input(0), {Op::Softplus});
}

Outcome fuseMish(const Node& root, Patch& patch) {
  const std::optional<Gated> gated = matchGated(root, Op::Tanh);
  const Node* softplus = isPlainGate(gated) ? soleProducer(gated->function->input(0), Op::Softplus) : nullptr;
  if (softplus == nullptr || &softplus->input(0) != gated->other) return noMatch();
  return replaceBy(root, patch, *gated->other, {Op::Mish});
}

Outcome fuseSwish(const Node& root, Patch& patch) {
  const std::optional<Swish> swish = matchSwish(root);
  return swish ? replaceBy(root, patch, *swish->input, {Op::Swish, swish->alpha}) : noMatch();
}

}  // namespace

std::optional<Gelu> matchGelu(const Node& root) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  for (const bool approximate : {false, true}) {
    const std::optional<Gated> gated = matchGated(root, approximate ? Op::Tanh : Op::Erf);
    if (!gated || gated->scale != 0.5 || gated->shift != 0.5) continue;
    const Cubic argument =
        approximate ? Cubic{0, sqrt2 * inv_sqrtpi, 0, 0.044715 * sqrt2 * inv_sqrtpi} : Cubic{0, 1 / sqrt2};
    if (hasCoefficients(asCubic(gated->function->input(0), *gated->other), argument, root.output().type())) {
      return Gelu{gated->other, approximate};
    }
  }
  return std::nullopt;
}

std::optional<Swish> matchSwish(const Node& root) {
  const std::optional<Gated> gated = matchGated(root, Op::Sigmoid);
  const auto argument = isPlainGate(gated) ? asCubic(gated->function->input(0), *gated->other) : std::nullopt;
  if (!argument || *argument != Cubic{0, (*argument)[1]}) return std::nullopt;
  return Swish{gated->other, (*argument)[1]};
}

}  // namespace fuse

Pass fuseActivationsPass() {
  return {.name = "fuse-activations",
          .description = "Finds Gelu, HardSigmoid, HardSwish and Mish where they are written out.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .changesRounding = true,
          .rules = {{"gelu", {Op::Mul, Op::Div}, fuse::fuseGelu},
                    {"hard-sigmoid", {Op::Clip, Op::Mul, Op::Div, Op::Add}, fuse::fuseHardSigmoid},
                    {"hard-gate", {Op::Mul, Op::Div}, fuse::fuseHardGate},
                    {"hard-swish", {Op::Mul}, fuse::fuseHardSwish},
                    {"mish", {Op::Mul}, fuse::fuseMish}}};
}

Pass fuseSoftplusPass() {
  return {.name = "fuse-softplus",
          .description = "Turns Log(1 + Exp(x)) into Softplus, which ONNX Runtime runs more slowly.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"softplus", {Op::Log}, fuse::fuseSoftplus}}};
}

Pass fuseSwishPass() {
  return {.name = "fuse-swish",
          .description = "Turns x * Sigmoid(x) into Swish, which ONNX Runtime runs more slowly.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"swish", {Op::Mul}, fuse::fuseSwish}}};
}

}  // namespace onnxfold
