#pragma once

#include <memory>

#include "passes/match/values.h"

namespace onnxfold::lower {

class Formula;

/// A value of a formula. Arithmetic on it adds nodes, and a number takes its type.
/// Axes may count from the end. What needs a rank or a static size that is not known throws Unsupported.
class Term {
 public:
  Term(Formula& formula, const Value& value) : formula_(&formula), value_(&value) {}

  operator const Value*() const { return value_; }
  const Value* operator->() const { return value_; }
  Formula& formula() const { return *formula_; }

  ElementType type() const;
  int64_t rank() const;
  const Dims& shape() const;
  int64_t axis(int64_t given) const { return given < 0 ? given + rank() : given; }
  int64_t staticSize(int64_t along) const;
  Shape staticShape() const;
  /// The sizes of the axes from `first` to before `end`, as a list.
  Term sizes(int64_t first, int64_t end) const;
  Term size(int64_t along) const { return sizes(axis(along), axis(along) + 1); }
  /// Their product, as a list of one.
  Term count(int64_t first, int64_t end) const;
  /// 0, 1, 2, … for an axis, in a shape that broadcasts along it.
  Term positions(int64_t along) const;

  Term like(double number) const;
  Term apply(Op op) const;
  Term cast(ElementType to) const;
  /// To the sizes that these lists hold together.
  Term reshape(const std::vector<Term>& sizes) const;
  Term reshapeTo(const Ints& shape) const;
  Term transpose(const Ints& perm) const;
  /// One axis goes to another place, and the others keep their order.
  Term move(int64_t from, int64_t to) const;
  Term unsqueeze(Ints axes) const;
  Term squeeze(Ints axes) const;
  Term slice(int64_t along, int64_t start, int64_t end, int64_t step = 1) const;
  Term gather(int64_t along, const Term& indices) const;
  /// One entry, without its axis.
  Term at(int64_t along, int64_t index) const;
  Term reduce(Op op, Ints axes, bool keepDims = true) const;

 private:
  Formula* formula_;
  const Value* value_;
};

/// What a node computes, written in other operators of the newest opset. Its nodes are only a proposal: those that
/// are needed get folded or legalized in turn. So it may use Shape and the like freely, and static sizes cost nothing.
class Formula final : public NodeFactory {
 public:
  Formula(const Node& node, Patch& patch)
      : NodeFactory(kNewestOpset, patch.options().schemas), node_(node), patch_(patch) {}
  ~Formula() override;

  const Node& node() const { return node_; }
  const Patch& patch() const { return patch_; }
  bool has(size_t input) const { return node_.hasInput(input); }
  Term operator[](size_t input) { return {*this, node_.input(input)}; }
  /// For its facts only.
  Term result() { return {*this, node_.output()}; }
  template <class Params>
  Params params() const {
    return read<Params>(node_);
  }

  const Value& constant(Tensor value) override { return patch_.constant(std::move(value)); }
  Term of(Tensor value) { return {*this, constant(std::move(value))}; }
  Term ints(const Ints& numbers) { return of(Tensor::list(numbers)); }
  Term integer(int64_t number) { return of(Tensor::list({number}).reshaped({})); }
  Term operator()(Op op, const Operands& inputs) { return {*this, add(op, inputs)}; }
  template <class Params>
  Term operator()(Op op, const Operands& inputs, const Params& params) {
    return {*this, add(op, inputs, params)};
  }
  Term with(Op op, const Operands& inputs, const Attributes& attributes);
  /// The node's own operator and attributes on other inputs.
  const Node& again(const Operands& inputs) { return addLike(node_, inputs); }
  Term concat(const std::vector<Term>& parts, int64_t axis);

  /// Each after its producers.
  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }

 protected:
  Node& store(std::unique_ptr<Node> node) override;

 private:
  const Node& node_;
  Patch& patch_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

/// One side of a binary operator: a term, or a number beside one.
struct Side {
  Side(const Term& given) : term(given) {}
  Side(double given) : number(given) {}
  Term beside(const Side& other) const { return term ? *term : other.term->like(number); }

  std::optional<Term> term;
  double number = 0;
};
Term binary(Op op, const Side& left, const Side& right);
Term where(const Term& condition, const Side& chosen, const Side& other);

#define ONNXFOLD_TERM_OPERATOR(symbol, op)                                                   \
  inline Term operator symbol(const Term& a, const Term& b) { return binary(Op::op, a, b); } \
  inline Term operator symbol(const Term& a, double b) { return binary(Op::op, a, b); }      \
  inline Term operator symbol(double a, const Term& b) { return binary(Op::op, a, b); }
ONNXFOLD_TERM_OPERATOR(+, Add)
ONNXFOLD_TERM_OPERATOR(-, Sub)
ONNXFOLD_TERM_OPERATOR(*, Mul)
ONNXFOLD_TERM_OPERATOR(/, Div)
#undef ONNXFOLD_TERM_OPERATOR
inline Term operator-(const Term& a) { return a.apply(Op::Neg); }
inline Term less(const Side& a, const Side& b) { return binary(Op::Less, a, b); }
inline Term equal(const Side& a, const Side& b) { return binary(Op::Equal, a, b); }
Term clip(const Term& x, double low, double high);

}  // namespace onnxfold::lower
