#include "passes/fuse/patterns.h"

namespace onnxfold::fuse {
namespace {

Outcome replaceBy(const Match& match, Patch& patch, const Pattern& x, const ActivationParams& params) {
  return patch.replace(match.root(), patch.add(params.op, {&match[x]}, params));
}

Rule gelu() {
  const GeluPattern gelu;
  return fusion("gelu", gelu.any, [=](const Match& match, Patch& patch) {
    return replaceBy(match, patch, gelu.x, {Op::Gelu, match.find(gelu.approximate) != nullptr ? 1.0 : 0.0});
  });
}

/// scale * Clip(slope * x + offset, low, high) + shift.
struct ClippedLine {
  /// Nothing unless it runs from 0 to 1.
  std::optional<ActivationParams> asHardSigmoid(const Match& match) const {
    const ElementType type = match[x].type();
    const double factor = match.number(scale), addend = match.number(shift);
    if (factor <= 0 || !isAbout(factor * match.number(low) + 1, 1 - addend, type) ||
        !isAbout(factor * match.number(high) + addend, 1, type))
      return std::nullopt;
    return ActivationParams{Op::HardSigmoid, factor * match.number(slope), factor * match.number(offset) + addend};
  }

  Pattern x = floats(), slope = Pattern::number(), offset = Pattern::number(), low = Pattern::number(),
          high = Pattern::number(), scale = Pattern::number(), shift = Pattern::number();
  Pattern clip = Clip(Linear(x, slope, offset), low, high);
};

Rule hardSigmoid() {
  const ClippedLine line;
  return fusion("hard-sigmoid", Linear(line.clip, line.scale, line.shift), [=](const Match& match, Patch& patch) {
    const std::optional<ActivationParams> params = line.asHardSigmoid(match);
    return params && &match[line.x] != &match.root().input(0) ? replaceBy(match, patch, line.x, *params) : noMatch();
  });
}

/// The gate of a HardSwish, where the division by 6 comes only after the product.
Rule hardGate() {
  const ClippedLine line;
  const Pattern data;
  return fusion("hard-gate", Gated(data, line.clip, line.scale, line.shift), [=](const Match& match, Patch& patch) {
    const std::optional<ActivationParams> params = line.asHardSigmoid(match);
    if (!params || match.number(line.scale) == 1) return noMatch();
    return patch.replace(match.root(),
                         patch.add(Op::Mul, {&match[data], &patch.add(Op::HardSigmoid, {&match[line.x]}, *params)}));
  });
}

Rule hardSwish() {
  const Pattern x;
  return fusion("hard-swish", Gated(x, HardSigmoid(x, about(1.0 / 6), about(0.5))), becomes(Op::HardSwish, {x}));
}

Rule mish() {
  const Pattern x;
  return fusion("mish", Gated(x, Tanh(Softplus(x))), becomes(Op::Mish, {x}));
}

Rule softplus() {
  const Pattern x = floats();
  return fusion("softplus", Log(Linear(Exp(x), 1, 1)), becomes(Op::Softplus, {x}));
}

}  // namespace

bool endsGelu(const Node& node) {
  static const GeluPattern gelu;
  return Match::each(gelu.any, node, false, [](const Match&) { return Patch::done(); }).patched();
}

Rule swishRule(std::string_view name, Op op) {
  const Pattern x, alpha = Pattern::number();
  return fusion(name, Gated(x, Sigmoid(Polynomial(x, alpha))), [=](const Match& match, Patch& patch) {
    return op == Op::Swish || match[x].type() == ElementType::Float
               ? replaceBy(match, patch, x, {op, match.number(alpha)})
               : noMatch();
  });
}

Pass fuseActivationsPass() {
  return {.name = "fuse-activations",
          .description = "Finds Gelu, HardSigmoid, HardSwish and Mish where they are written out.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .changesRounding = true,
          .isChoice = true,
          .rules = {gelu(), hardSigmoid(), hardGate(), hardSwish(), mish()}};
}

Pass fuseSoftplusPass() {
  return {.name = "fuse-softplus",
          .description = "Turns Log(1 + Exp(x)) into Softplus, which ONNX Runtime runs more slowly.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .byDefault = false,
          .changesRounding = true,
          .isChoice = true,
          .rules = {softplus()}};
}

Pass fuseSwishPass() {
  return {.name = "fuse-swish",
          .description = "Turns SiLU, x * Sigmoid(x), into Swish, which ONNX Runtime runs more slowly.",
          .phase = Phase::Fuse,
          .needs = Form::FusedOps,
          .byDefault = false,
          .changesRounding = true,
          .isChoice = true,
          .rules = {swishRule("swish", Op::Swish)}};
}

}  // namespace onnxfold::fuse
