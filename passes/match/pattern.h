#pragma once

#include <memory>

#include "passes/match/values.h"

/// Patterns read like their formulas:
///
///   const Pattern x;
///   const Pattern hardSwish = Div(Mul(x, Clip(Add(x, 3), 0, 6)), 6);
///
/// Operands that commute match in either order, and `a | b` tries both. Every pattern is also a variable: where it
/// stands twice it matches one value, which `match[pattern]` gives. An operator's result may have no reader outside
/// the pattern, unless it is `shared()`.
namespace onnxfold::pattern {

class Match;

class Pattern {
 public:
  /// Matches the rest of the pattern. False: try another way.
  using Next = std::function<bool()>;
  using Step = std::function<bool(const Value& value, Match& match, const Next& next)>;

  /// Any value.
  Pattern() : Pattern({}, nullptr) {}
  /// This number exactly: a constant of one element that does not raise the rank, or an activation's attribute.
  Pattern(double wanted) : Pattern(number([wanted](double given, ElementType) { return given == wanted; })) {}
  /// `step` calls `next` for each way in which the value fits. Only `roots` can produce such a value; empty: any.
  Pattern(std::vector<Op> roots, Step step);
  /// Any number, or any that is accepted.
  static Pattern number(std::function<bool(double, ElementType)> accepts = nullptr);

  Pattern where(std::function<bool(const Value&)> holds) const;
  Pattern shared() const;
  /// Where `isCandidate` holds, a user would expect this to match as `what`, so any difference is a near miss.
  Pattern explained(std::string_view what, std::function<bool(const Value&)> isCandidate) const;

  const std::vector<Op>& roots() const { return body_->roots; }
  bool isNumber() const { return body_->accepts != nullptr; }
  bool matches(const Value& value, Match& match, const Next& next) const;
  bool matches(double number, ElementType type, Match& match, const Next& next) const;

 private:
  friend class Match;
  struct Body {
    std::vector<Op> roots;
    Step step;
    std::function<bool(double, ElementType)> accepts;
  };
  std::shared_ptr<Body> body_;
};

Pattern operator|(const Pattern& first, const Pattern& second);
/// As closely as the type and an exporter's six digits spell it.
Pattern about(double wanted);
/// Any float or float16 value.
Pattern floats();
Pattern anyConstant();
/// Inputs beyond the operands are parameters, and match anything. An activation's further operands are its alpha and
/// beta.
Pattern call(const std::vector<Op>& ops, const std::vector<Pattern>& operands);

struct Operator {
  template <class... Operands>
  Pattern operator()(const Operands&... operands) const {
    return call({op}, {Pattern(operands)...});
  }
  Op op;
};
#define ONNXFOLD_STANDARD_OP(name, since) inline constexpr Operator name{Op::name};
#define ONNXFOLD_DOMAIN_OP(name, domain, since) ONNXFOLD_STANDARD_OP(name, since)
#define ONNXFOLD_MICROSOFT_OP(name, type) ONNXFOLD_STANDARD_OP(name, 1)
#include "core/ir/op_list.inc"
#undef ONNXFOLD_STANDARD_OP
#undef ONNXFOLD_DOMAIN_OP
#undef ONNXFOLD_MICROSOFT_OP

class Match {
 public:
  /// Calls `found` for each way in which the root fits, until that patches. Otherwise it gives the first near miss of
  /// `found`, or with `explains` the reason why the pattern almost fits.
  static Outcome each(const Pattern& pattern, const Node& root, bool explains,
                      const std::function<Outcome(const Match&)>& found);

  const Node& root() const { return root_; }
  /// Null for a part of an alternative that was not taken.
  const Value* find(const Pattern& pattern) const;
  const Value& operator[](const Pattern& pattern) const { return *find(pattern); }
  const Node& node(const Pattern& pattern) const { return *find(pattern)->producer(); }
  double number(const Pattern& pattern, double fallback = 0) const;
  /// Those that operators have matched.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  /// Whether only those read the value.
  bool owns(const Value& value) const;

 private:
  friend class Pattern;
  friend Pattern call(const std::vector<Op>& ops, const std::vector<Pattern>& operands);
  struct Binding {
    const Pattern::Body* pattern;
    const Value* value;
    double number;
  };

  Match(const Node& root, bool explains) : root_(root), explains_(explains) {}
  const Binding* bindingOf(const Pattern& pattern) const;
  bool isExclusive();
  bool wantsReason() const { return !candidate_.empty() && nodes_.size() > progress_; }
  /// Gives false.
  bool giveReason(std::string_view difference);

  const Node& root_;
  bool explains_;
  /// What the value at hand is expected to be part of; empty if nothing is expected.
  std::string_view candidate_;
  std::vector<Binding> bindings_;
  std::vector<const Node*> nodes_;
  Operands shared_;
  /// Why the attempt failed that had matched the most nodes, and their number.
  std::string reason_;
  size_t progress_ = 0;
};

using Rewrite = std::function<Outcome(const Match& match, Patch& patch)>;
/// A rule that calls `rewrite` where a node is the pattern's last.
Rule fusion(std::string_view name, const Pattern& pattern, Rewrite rewrite);
/// Replaces the root by one operator without parameters.
Rewrite becomes(Op op, std::vector<Pattern> inputs);

}  // namespace onnxfold::pattern
