// Relu, Clip, and Min or Max with one number.
#include <algorithm>
#include <cmath>

#include "core/ops/ranges.h"
#include "passes/match/values.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Clamp {
  static std::optional<Clamp> of(const Node& node) {
    if (node.is(Op::Relu)) return Clamp{&node.input(0), 0, kInfinity};
    std::optional<Clamp> clamp;
    if (const auto params = node.is(Op::Clip) ? tryRead<ActivationParams>(node) : std::nullopt) {
      // Where the bounds cross, the upper one wins.
      clamp = {&node.input(0), params->alpha > params->beta ? params->beta : params->alpha, params->beta};
    }
    if (const auto bound = node.is(Op::Min) || node.is(Op::Max) ? scalarOperation(node) : std::nullopt) {
      if (isInteger(node.output().type()) && std::abs(bound->number) >= 0x1p53) return std::nullopt;
      clamp = node.is(Op::Max) ? Clamp{bound->operand, bound->number, kInfinity}
                               : Clamp{bound->operand, -kInfinity, bound->number};
    }
    return clamp && !std::isnan(clamp->low) && !std::isnan(clamp->high) ? clamp : std::nullopt;
  }

  const Value* input;
  double low, high;
};

Outcome dropIdleClamp(const Node& node, Patch& patch) {
  const auto clamp = Clamp::of(node);
  if (!clamp) return noMatch();
  const Range range = rangeOf(clamp->input->facts());
  return range.low >= clamp->low && range.high <= clamp->high ? patch.replace(node, *clamp->input) : noMatch();
}

bool clipsEverywhere(ElementType type, const Patch& patch) {
  using enum ElementType;
  return type == Float ||
         (opsetHas(patch, Op::Clip, Feature::AllTypes) &&
          (type == Float16 || type == Double || type == Int64 || type == Int32 || type == Int8 || type == UInt8));
}

Outcome mergeClamps(const Node& node, Patch& patch) {
  const auto outer = Clamp::of(node);
  if (!outer || outer->input->soleUser() == nullptr || outer->input->producer() == nullptr) return noMatch();
  const Node& first = *outer->input->producer();
  const auto inner = Clamp::of(first);
  if (!inner) return noMatch();
  const double low = std::clamp(inner->low, outer->low, outer->high),
               high = std::clamp(inner->high, outer->low, outer->high);
  if (low == outer->low && high == outer->high) {
    return patch.replace(node,
                         patch.addLike(node, node.inputsWith(&node.input(0) == outer->input ? 0 : 1, *inner->input)));
  }
  if (!clipsEverywhere(node.output().type(), patch))
    return miss(node, "runtimes have no Clip for its type in this opset");
  return patch.replace(node, patch.add(Op::Clip, {inner->input}, ActivationParams{Op::Clip, low, high}));
}

}  // namespace
}  // namespace algebra

Pass mergeClampsPass() {
  const std::vector<Op> clamps = {Op::Relu, Op::Clip, Op::Min, Op::Max};
  return {
      .name = "merge-clamps",
      .description = "Merges Relu, Clip, Min and Max in a row, and removes those that their input's range makes idle.",
      .rules = {{"idle-clamp", clamps, algebra::dropIdleClamp}, {"clamp-chain", clamps, algebra::mergeClamps}}};
}

}  // namespace onnxfold
