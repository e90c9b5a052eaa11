// Tensors that are expanded for an operator which would broadcast them anyway.
#include <algorithm>

#include "core/ops/rule_support.h"
#include "core/sym/analysis.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/algebra/neutral.h"
#include "passes/simplify/simplify.h"
#include "runtime/reference/reference.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

/// The node on other inputs, if it then gives the same shape.
const Node* withSameShape(Patch& patch, const Node& node, size_t input, const Value& small) {
  const Node& direct = patch.addLike(node, node.inputsWith(input, small));
  return sameShape(direct.output().facts(), node.output().facts()) ? &direct : nullptr;
}

/// A smaller value that broadcasts to this one. Null if there is none.
const Value* beforeBroadcast(const Value& value, Patch& patch) {
  const Node* producer = value.producer();
  if (producer == nullptr) return nullptr;
  if (producer->is(Op::ConstantOfShape)) return &patch.constant(read<ConstantOfShapeParams>(*producer).value);
  return passedOnInput(*producer);
}

/// A MatMul broadcasts only its batch axes.
bool keepsMatrices(const Value& small, const Value& large) {
  if (small.rank() < 2 || large.rank() < 2) return false;
  return provablyEqual(Dims(small.shape()->end() - 2, small.shape()->end()),
                       Dims(large.shape()->end() - 2, large.shape()->end()));
}

Outcome skipBroadcast(const Node& node, Patch& patch) {
  if (!shapes::broadcastsFreely(patch) || !node.output().shape() || node.inputCount() > 3) return noMatch();
  for (size_t i = 0; i < (node.is(Op::Expand) ? 1 : node.inputCount()); ++i) {
    const Value* small = beforeBroadcast(node.input(i), patch);
    if (small == nullptr || (node.is(Op::MatMul) && !keepsMatrices(*small, node.input(i)))) continue;
    if (const Node* direct = withSameShape(patch, node, i, *small)) return patch.replace(node, *direct);
  }
  return noMatch();
}

Outcome skipLeadingOnes(const Node& node, Patch& patch) {
  for (size_t i = 0; i < node.inputCount() && node.inputCount() <= 3 && shapes::broadcastsFreely(patch); ++i) {
    const Node* reshaping = node.input(i).producer();
    const Node* direct = shapes::prependsOnes(reshaping) ? withSameShape(patch, node, i, reshaping->input(0)) : nullptr;
    if (direct != nullptr) return patch.replace(node, *direct);
  }
  return noMatch();
}

/// Gives each reader of `large` the value `small`, if they all broadcast it back.
bool narrowReaders(Patch& patch, const Value& large, const Value& small) {
  constexpr size_t kMaxReaders = 128;
  if (large.uses().size() > kMaxReaders) return false;
  std::vector<std::pair<const Node*, const Node*>> readers;
  for (const Use& use : large.uses()) {
    if (use.node == nullptr || use.node->graph() != large.graph() || !hasTrait(*use.node, kBroadcasts)) return false;
    const Operands inputs = use.node->inputs();
    readers.emplace_back(use.node, withSameShape(patch, *use.node, use.index, small));
    if (readers.back().second == nullptr || std::count(inputs.begin(), inputs.end(), &large) > 1) return false;
  }
  for (const auto& [old, now] : readers) patch.replace(*old, *now);
  return true;
}

/// An attention mask is expanded, mapped to numbers, and only then added to the scores.
Outcome narrowThroughNode(const Node& node, Patch& patch) {
  for (size_t i = 0; i < node.inputCount() && node.inputCount() <= 3 && shapes::broadcastsFreely(patch); ++i) {
    const Value* small =
        node.hasInput(i) && node.input(i).soleUser() != nullptr ? beforeBroadcast(node.input(i), patch) : nullptr;
    if (small != nullptr &&
        narrowReaders(patch, node.output(), patch.addLike(node, node.inputsWith(i, *small)).output()))
      return patch.done();
  }
  return noMatch();
}

Outcome mergeExpands(const Node& outer, Patch& patch) {
  const Node* inner = soleProducer(outer.input(0), Op::Expand);
  if (inner == nullptr || inner->constantInput(1) == nullptr || outer.constantInput(1) == nullptr) return noMatch();
  const Dims both =
      broadcastShapes(toDims(inner->constantInput(1)->toInts()), toDims(outer.constantInput(1)->toInts()));
  return patch.replace(outer, patch.add(Op::Expand, {&inner->input(0), &patch.list(*toNumbers(both))}));
}

/// An elementwise operator on a ConstantOfShape and scalars gives another ConstantOfShape.
Outcome mapFilledValue(const Node& fill, Patch& patch) {
  const Node* user = fill.output().soleUser();
  if (user == nullptr || !hasTrait(*user, kElementwise) || user->is(Op::Identity) || !hasReferenceKernel(user->op()))
    return noMatch();
  std::vector<Datum> inputs;
  for (const Value* input : user->inputs()) {
    if (input == nullptr || input == &fill.output()) {
      inputs.push_back(input == nullptr ? Datum() : read<ConstantOfShapeParams>(fill).value);
    } else if (scalarOf(*input) && *input->rank() <= fill.output().rank().value_or(0)) {
      inputs.emplace_back(input->constant()->reshaped({}));
    } else {
      return noMatch();
    }
  }
  const Tensor value = evaluateNode(*user, inputs, nullptr)[0].tensor;
  const bool fillable = value.type() != ElementType::BFloat16 && value.type() != ElementType::String &&
                        (!isFloating(value.type()) || bitWidth(value.type()) >= 16) && bitWidth(value.type()) >= 8;
  if (!fillable) return noMatch();
  return patch.replace(*user, patch.add(Op::ConstantOfShape, {&fill.input(0)}, ConstantOfShapeParams{value}));
}

/// A recurrent layer starts from zeros where it is given no state.
Outcome dropZeroStates(const Node& layer, Patch& patch) {
  constexpr size_t kFirstState = 5, kLastState = 6;
  Operands inputs = layer.inputs();
  for (size_t i = kFirstState; i <= kLastState && i < inputs.size(); ++i) {
    const Value* small =
        inputs[i] != nullptr && inputs[i]->constant() == nullptr ? beforeBroadcast(*inputs[i], patch) : inputs[i];
    if (small != nullptr && small->constant() != nullptr && small->constant()->uniformValue() == 0) inputs[i] = nullptr;
  }
  return inputs != layer.inputs() ? patch.replace(layer, patch.addLike(layer, inputs)) : noMatch();
}

}  // namespace
}  // namespace algebra

Pass dropBroadcastsPass() {
  using enum Op;
  return {.name = "drop-broadcasts",
          .description =
              "Removes an Expand or ConstantOfShape before an operator that broadcasts anyway, and merges Expands.",
          .rules = {{"skip-spreading", opsWith(kBroadcasts), algebra::skipBroadcast},
                    {"skip-batch-spreading", {MatMul, Expand}, algebra::skipBroadcast},
                    {"zero-states", {RNN, GRU, LSTM}, algebra::dropZeroStates},
                    {"expand-chain", {Expand}, algebra::mergeExpands},
                    {"map-filled-value", {ConstantOfShape}, algebra::mapFilledValue}}};
}

Pass narrowBroadcastsPass() {
  std::vector<Op> mapping = opsWith(kBroadcasts);
  mapping.insert(mapping.end(), {Op::Cast, Op::Not, Op::Neg});
  return {.name = "narrow-broadcasts",
          .description = "Leaves masks and tables in their smallest shape where all their readers broadcast them.",
          .phase = Phase::Target,
          .needs = Form::ImplicitBroadcasts,
          .rules = {{"skip-leading-ones", opsWith(kBroadcasts), algebra::skipLeadingOnes},
                    {"narrow-through-node", mapping, algebra::narrowThroughNode}}};
}

}  // namespace onnxfold
