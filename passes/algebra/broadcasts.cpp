// Tensors that are spread out for an operator which would broadcast them anyway.
#include "core/ops/rule_support.h"
#include "core/sym/analysis.h"
#include "passes/algebra/algebra.h"
#include "passes/algebra/neutral.h"
#include "passes/match/quantization.h"
#include "runtime/reference/reference.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

/// A smaller value that broadcasts to this one. Null if there is none.
const Value* unspread(const Value& value, Patch& patch) {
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

Outcome skipSpreading(const Node& node, Patch& patch) {
  if (patch.opset() < 8 || !node.output().shape() || node.inputCount() > 3) return noMatch();
  for (size_t i = 0; i < (node.is(Op::Expand) ? 1 : node.inputCount()); ++i) {
    const Value* small = unspread(node.input(i), patch);
    if (small == nullptr || (node.is(Op::MatMul) && !keepsMatrices(*small, node.input(i)))) continue;
    const Node& direct = patch.addLike(node, node.inputsWith(i, *small));
    if (sameShape(direct.output().facts(), node.output().facts())) return patch.replace(node, direct);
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

}  // namespace
}  // namespace algebra

Pass dropBroadcastsPass() {
  using enum Op;
  return {.name = "drop-broadcasts",
          .description =
              "Removes an Expand or ConstantOfShape before an operator that broadcasts anyway, and merges Expands.",
          .rules = {{"skip-spreading",
                     {Add,        Sub,       Mul,        Div,   Pow,    Mod,   Min,         Max,     Sum,
                      Mean,       And,       Or,         Xor,   Equal,  Less,  LessOrEqual, Greater, GreaterOrEqual,
                      BitwiseAnd, BitwiseOr, BitwiseXor, Where, MatMul, Expand},
                     algebra::skipSpreading},
                    {"expand-chain", {Expand}, algebra::mergeExpands},
                    {"map-filled-value", {ConstantOfShape}, algebra::mapFilledValue}}};
}

}  // namespace onnxfold
