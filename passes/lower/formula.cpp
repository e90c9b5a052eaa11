#include "passes/lower/formula.h"

#include <algorithm>

#include "core/ops/permutation.h"
#include "passes/match/reshaping.h"

namespace onnxfold::lower {
namespace {

Ints fromFront(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  return axes;
}

}  // namespace

ElementType Term::type() const {
  if (value_->type() != ElementType::Undefined) return value_->type();
  // Behind a custom operator only the file tells it, and runtimes refuse a model whose declared types are wrong.
  const Node& node = formula_->node();
  const bool keepsType = value_ == node.inputIf(0) && !node.is(Op::Cast) &&
                         (hasTrait(node, kWellConditioned) || hasTrait(node, kComposite));
  const Value& declared = value_->declaration || !keepsType ? *value_ : node.output();
  return declared.declaration ? declared.declaration->facts.type : ElementType::Undefined;
}

const Dims& Term::shape() const {
  if (!value_->shape()) unsupported("a rank is not known");
  return *value_->shape();
}

int64_t Term::rank() const { return std::ssize(shape()); }

int64_t Term::staticSize(int64_t along) const {
  const Dim& size = shape().at(axis(along));
  if (!size.isConstant()) unsupported("a size is dynamic, which --input-shape can pin");
  return size.value();
}

Shape Term::staticShape() const {
  Shape sizes(rank());
  for (int64_t i = 0; i < rank(); ++i) sizes[i] = staticSize(i);
  return sizes;
}

Term Term::sizes(int64_t first, int64_t end) const {
  require(first >= 0 && first <= end && end <= rank(), "a tensor of rank ", rank(), " has too few axes");
  if (const auto numbers = toNumbers(Dims(shape().begin() + first, shape().begin() + end)))
    return formula().ints(*numbers);
  return end - first == rank() ? apply(Op::Shape) : apply(Op::Shape).slice(0, first, end);
}

Term Term::count(int64_t first, int64_t end) const {
  Term product = first < end ? size(first) : formula().ints({1});
  for (int64_t i = first + 1; i < end; ++i) product = product * size(i);
  return product;
}

Term Term::positions(int64_t along) const {
  Formula& f = formula();
  Ints others = identityPerm(rank() - axis(along));
  others.erase(others.begin());
  return f(Op::Range, {f.integer(0), size(along).squeeze({0}), f.integer(1)}).unsqueeze(others);
}

Term Term::like(double number) const {
  if (!isRealType(type())) unsupported("its element type is not known to be a number");
  return formula().of(Tensor::scalar(type(), number));
}

Term Term::apply(Op op) const { return formula()(op, {value_}); }

Term Term::cast(ElementType to) const {
  if (to == ElementType::Undefined) unsupported("an element type is not known");
  return value_->type() == to ? *this : formula()(Op::Cast, {value_}, CastParams{to});
}

Term Term::reshape(const std::vector<Term>& sizes) const {
  const Term target = formula().concat(sizes, 0);
  if (const std::optional<Dims>& wanted = target->facts().elements) {
    if (value_->shape() == wanted) return *this;
    if (const auto params = shapes::constantTarget(value_->shape(), *wanted, 1, kNewestOpset))
      return formula()(Op::Reshape, {value_}, *params);
  }
  return formula().with(Op::Reshape, {value_, target}, Attributes().setInt("allowzero", 1));
}

Term Term::reshapeTo(const Ints& shape) const { return reshape({formula().ints(shape)}); }

Term Term::transpose(const Ints& perm) const {
  return isIdentity(perm) ? *this : formula()(Op::Transpose, {value_}, TransposeParams{perm});
}

Term Term::move(int64_t from, int64_t to) const {
  Ints perm = identityPerm(rank());
  perm.erase(perm.begin() + axis(from));
  perm.insert(perm.begin() + axis(to), axis(from));
  return transpose(perm);
}

Term Term::unsqueeze(Ints axes) const {
  if (axes.empty()) return *this;
  const int64_t wider = rank() + std::ssize(axes);
  return formula()(Op::Unsqueeze, {value_}, AxesParams{fromFront(std::move(axes), wider)});
}

Term Term::squeeze(Ints axes) const {
  return axes.empty() ? *this : formula()(Op::Squeeze, {value_}, AxesParams{fromFront(std::move(axes), rank())});
}

Term Term::slice(int64_t along, int64_t start, int64_t end, int64_t step) const {
  return formula()(Op::Slice, {value_}, SliceParams{{{axis(along), start, end, step}}});
}

Term Term::gather(int64_t along, const Term& indices) const {
  return formula()(Op::Gather, {value_, indices}, AxisParams{axis(along)});
}

Term Term::at(int64_t along, int64_t index) const { return slice(along, index, index + 1).squeeze({along}); }

Term Term::reduce(Op op, Ints axes, bool keepDims) const {
  return axes.empty()
             ? *this
             : formula()(op, {value_}, ReduceParams{fromFront(std::move(axes), value_->rank().value_or(0)), keepDims});
}

// Last first, since a node's subgraph may use an earlier node.
Formula::~Formula() {
  while (!nodes_.empty()) nodes_.pop_back();
}

Node& Formula::store(std::unique_ptr<Node> node) {
  constexpr size_t kMaxNodes = 100'000;
  if (nodes_.size() == kMaxNodes) unsupported("it would take over ", kMaxNodes, " nodes");
  return *nodes_.emplace_back(std::move(node));
}

Term Formula::with(Op op, const Operands& inputs, const Attributes& attributes) {
  NodeDraft node = draft(op, inputs);
  node.attributes = attributes;
  return {*this, addNode(std::move(node)).output()};
}

Term Formula::concat(const std::vector<Term>& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return (*this)(Op::Concat, Operands(parts.begin(), parts.end()), AxisParams{parts.at(0).axis(axis)});
}

Term binary(Op op, const Side& left, const Side& right) {
  const Term a = left.beside(right);
  const std::optional<double> neutral = opInfo(op).neutral;
  if (!right.term && right.number == neutral) return a;
  if (!left.term && left.number == neutral && (opInfo(op).traits & kCommutative) != 0) return *right.term;
  return a.formula()(op, {a, right.beside(left)});
}

Term where(const Term& condition, const Side& chosen, const Side& other) {
  using enum ElementType;
  const Term a = chosen.beside(other), b = other.beside(chosen);
  // ONNX Runtime picks only among integers of these types. The others come back from int64 as they were.
  const bool isUsual = !isRealType(a.type()) || isFloating(a.type()) || a.type() == Int32 || a.type() == UInt8;
  const ElementType type = isUsual ? a.type() : Int64;
  return isUsual ? condition.formula()(Op::Where, {condition, a, b})
                 : condition.formula()(Op::Where, {condition, a.cast(type), b.cast(type)}).cast(a.type());
}

Term clip(const Term& x, double low, double high) {
  return x.formula()(Op::Clip, {x}, ActivationParams{Op::Clip, low, high});
}

}  // namespace onnxfold::lower
