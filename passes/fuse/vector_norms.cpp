#include "passes/fuse/algebra.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/patterns.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

/// Whether the value is the square of `x`, or with `p` 1 its magnitude.
bool isPowerOf(const Value& value, const Value& x, int64_t p) {
  if (p == 2) return asCubic(value, x) == Cubic{0, 0, 1};
  const Node* abs = value.producerIf(Op::Abs);
  return abs != nullptr && &abs->input(0) == &x;
}

/// The reduction, if the value is the p-norm of `x`.
const Node* normReduction(const Value& value, const Value& x, int64_t p) {
  const Node* node = value.producer();
  if (node == nullptr) return nullptr;
  if (node->is(p == 2 ? Op::ReduceL2 : Op::ReduceL1)) return &node->input(0) == &x ? node : nullptr;
  if (p == 2) node = node->is(Op::Sqrt) ? node->input(0).producer() : nullptr;
  if (node == nullptr) return nullptr;
  if (p == 2 && node->is(Op::ReduceSumSquare)) return &node->input(0) == &x ? node : nullptr;
  return node->is(Op::ReduceSum) && isPowerOf(node->input(0), x, p) ? node : nullptr;
}

Outcome fuseLpNorm(const Node& div, Patch& patch) {
  const Value& x = div.input(0);
  if (x.type() != ElementType::Float || !hasTrait(div, kElementwise)) return noMatch();
  const Node* guard = div.input(1).producer();
  const bool isGuarded = guard != nullptr && (guard->is(Op::Clip) || guard->is(Op::Max) || guard->is(Op::Add));
  for (const int64_t p : {2, 1}) {
    const Node* reduction = normReduction(isGuarded ? guard->input(0) : div.input(1), x, p);
    const auto params = reduction != nullptr ? tryRead<ReduceParams>(*reduction) : std::nullopt;
    if (!params || !params->keepDims || params->axes.size() != 1) continue;
    if (isGuarded) return miss(div, "LpNormalization has no epsilon, so it would differ for short vectors");
    if (!ownsInnerValues(div, {&x})) return miss(div, "the norm has another reader");
    NodeDraft draft = patch.draft(Op::LpNormalization, {&x});
    draft.attributes.setInt("axis", params->axes[0]).setInt("p", p);
    return patch.replace(div, patch.addNode(std::move(draft)));
  }
  return noMatch();
}

}  // namespace
}  // namespace fuse

Pass fuseLpNormPass() {
  return {.name = "fuse-lp-norm",
          .description = "Finds LpNormalization, which gives 0 for a vector of zeros where the division gave NaN.",
          .phase = Phase::Fuse,
          .targets = kForFusingTargets,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"lp-normalization", {Op::Div}, fuse::fuseLpNorm}}};
}

}  // namespace onnxfold
