#include "passes/match/values.h"

#include <algorithm>
#include <cmath>

#include "core/base/checked.h"

namespace onnxfold::match {

const Node* soleProducer(const Value& value, Op op) {
  return value.soleUser() != nullptr ? value.producerIf(op) : nullptr;
}

std::vector<const Node*> fewUsers(const Value& value) {
  constexpr size_t kFew = 16;
  if (value.uses().size() > kFew) return {};
  std::vector<const Node*> users;
  for (const Use& use : value.uses()) {
    if (use.node == nullptr || use.node->graph() != value.graph()) return {};
    if (std::find(users.begin(), users.end(), use.node) == users.end()) users.push_back(use.node);
  }
  std::sort(users.begin(), users.end(), [](const Node* a, const Node* b) { return a->id() < b->id(); });
  return users;
}

const Value& otherInput(const Node& node, const Value& known) { return node.input(&node.input(0) == &known ? 1 : 0); }

bool isAbout(double number, double wanted, ElementType type) {
  return std::abs(number - wanted) <= std::max(epsilon(type), 5e-6) * std::abs(wanted);
}

std::optional<ScalarOperation> scaling(const Node& node) {
  if ((!node.is(Op::Mul) && !node.is(Op::Div)) || !isFloating(node.output().type())) return std::nullopt;
  std::optional<ScalarOperation> operation = scalarOperation(node);
  if (!operation || (node.is(Op::Div) && operation->numberFirst)) return std::nullopt;
  if (node.is(Op::Div)) operation->number = 1 / operation->number;
  return std::isnormal(operation->number) ? operation : std::nullopt;
}

ScaledValue withoutScalings(const Value& value) {
  constexpr int kMaxScalings = 4;
  ScaledValue result{&value};
  for (int i = 0; i < kMaxScalings && result.value->producer() != nullptr && result.value->soleUser() != nullptr; ++i) {
    const std::optional<ScalarOperation> step = scaling(*result.value->producer());
    if (!step) break;
    result = {step->operand, result.factor * step->number};
  }
  return result;
}

bool broadcastsInto(const Value& value, const Value& target) {
  if (!value.shape() || !target.shape() || *value.rank() > *target.rank()) return false;
  return std::equal(value.shape()->rbegin(), value.shape()->rend(), target.shape()->rbegin(),
                    [](const Dim& own, const Dim& wanted) {
                      if (own == 1 || provablyEqual(own, wanted)) return true;
                      return !own.isConstant() && !wanted.isConstant() && broadcast(own, wanted) == wanted;
                    });
}

std::optional<int64_t> lastSize(const Value& value) {
  const std::optional<Dim> size = value.facts().dim(-1);
  return size ? size->constant() : std::nullopt;
}

bool mayRewriteConstant(const Value& value) {
  constexpr size_t kSmallBytes = 1024;
  return value.constant() != nullptr && (value.uses().size() == 1 || value.constant()->byteSize() <= kSmallBytes);
}

bool isFloatOrHalf(ElementType type) { return type == ElementType::Float || type == ElementType::Float16; }

std::optional<Ints> reshapeTarget(const Dims& shape, const Dims& input) {
  Ints target;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = shape[axis];
    if (size.isConstant() && size.value() > 0) {
      target.push_back(size.value());
    } else {
      target.push_back(axis < input.size() && provablyEqual(size, input[axis]) ? 0 : -1);
    }
  }
  // Beside a copied size, which may be 0, a -1 would have no one meaning.
  const auto inferred = std::count(target.begin(), target.end(), -1);
  if (inferred > 1 || (inferred == 1 && std::count(target.begin(), target.end(), 0) > 0)) return std::nullopt;
  return target;
}

const Value* addFilled(Patch& patch, ElementType type, const Dims& dims, double number) {
  const std::optional<Shape> shape = toNumbers(dims);
  if (!shape || storageBytes(type, elementCount(*shape)) > patch.options().maxGrowthBytes) return nullptr;
  return &patch.constant(Tensor::filled(type, *shape, number));
}

const Value& addReshape(Patch& patch, const Value& value, const Ints& target) {
  return patch.add(Op::Reshape, {&value}, ReshapeParams{target});
}

const Value& addExpand(Patch& patch, const Value& value, size_t rank, size_t axis, const Value& like,
                       int64_t likeAxis) {
  if (const std::optional<int64_t> size = (*like.shape())[likeAxis].constant()) {
    Ints shape(rank, 1);
    shape[axis] = *size;
    return patch.add(Op::Expand, {&value, &patch.list(shape)});
  }
  Operands parts;
  if (axis > 0) parts.push_back(&patch.list(Ints(axis, 1)));
  parts.push_back(&patch.add(Op::Gather, {&patch.add(Op::Shape, {&like}), &patch.list({likeAxis})}, AxisParams{0}));
  if (axis + 1 < rank) parts.push_back(&patch.list(Ints(rank - axis - 1, 1)));
  return patch.add(Op::Expand, {&value, &patch.add(Op::Concat, parts, AxisParams{0})});
}

const Node& rebuild(Patch& patch, const Node& like, const Operands& inputs) {
  const Node& node = patch.addLike(like, inputs);
  patch.replace(like, node);
  return node;
}

}  // namespace onnxfold::match
