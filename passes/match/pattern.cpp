#include "passes/match/pattern.h"

#include <algorithm>
#include <utility>

namespace onnxfold::pattern {
namespace {

using Next = Pattern::Next;

/// Undoes the push unless the rest matches.
template <class Item>
bool withItem(std::vector<Item>& items, const Item& item, const Next& next) {
  items.push_back(item);
  if (next()) return true;
  items.pop_back();
  return false;
}

std::string describeMismatch(const Value& value, const std::vector<Op>& expected) {
  Strings types;
  for (const Op op : expected) {
    if (isStandardDomain(opDomain(op))) types.emplace_back(opType(op));
  }
  const std::string_view source = value.constant() != nullptr   ? "a constant"
                                  : value.producer() != nullptr ? value.producer()->type()
                                                                : "an input";
  return cat(quote(value.name()), " comes from ", source, ", not from ", join(types, " or "));
}

bool matchInputs(const Node& node, const std::vector<Pattern>& operands, size_t index, bool swapped, Match& match,
                 const Next& next) {
  if (index == operands.size()) return next();
  const Pattern& operand = operands[index];
  const Next rest = [&] { return matchInputs(node, operands, index + 1, swapped, match, next); };
  const bool isElementwise = hasTrait(node, kElementwise);
  if (index > 0 && isElementwise && !hasTrait(node, kBroadcasts) && !node.is(Op::PRelu)) {
    const auto params = tryRead<ActivationParams>(node);
    return params && operand.matches(index == 1 ? params->alpha : params->beta, node.output().type(), match, rest);
  }
  const Value* input = node.inputIf(swapped ? 1 - index : index);
  if (input == nullptr) return false;
  const bool mayRaiseRank = operand.isNumber() && isElementwise && operands.size() == 2;
  if (mayRaiseRank && input->rank() > match::otherInput(node, *input).rank().value_or(0)) return false;
  return operand.matches(*input, match, rest);
}

}  // namespace

Pattern::Pattern(std::vector<Op> roots, Step step) : body_(std::make_shared<Body>()) {
  std::ranges::sort(roots);
  roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
  *body_ = {std::move(roots), std::move(step)};
}

Pattern Pattern::number(std::function<bool(double, ElementType)> accepts) {
  Pattern result;
  result.body_->accepts = accepts ? std::move(accepts) : [](double, ElementType) { return true; };
  return result;
}

Pattern Pattern::where(std::function<bool(const Value&)> holds) const {
  return {roots(), [inner = *this, holds = std::move(holds)](const Value& value, Match& match, const Next& next) {
            return holds(value) && inner.matches(value, match, next);
          }};
}

Pattern Pattern::shared() const {
  return {roots(), [inner = *this](const Value& value, Match& match, const Next& next) {
            return withItem(match.shared_, &value, [&] { return inner.matches(value, match, next); });
          }};
}

Pattern Pattern::explained(std::string_view what, std::function<bool(const Value&)> isCandidate) const {
  return {
      {},
      [inner = *this, what, isCandidate = std::move(isCandidate)](const Value& value, Match& match, const Next& next) {
        const auto outer = std::exchange(match.candidate_, match.explains_ && isCandidate(value) ? what : "");
        const bool found = inner.matches(value, match, next);
        match.candidate_ = outer;
        return found;
      }};
}

bool Pattern::matches(const Value& value, Match& match, const Next& next) const {
  if (isNumber()) {
    const std::optional<double> number = scalarOf(value);
    if (number && !body_->accepts(*number, value.type()) && match.wantsReason())
      match.giveReason(cat(quote(value.name()), " is ", *number));
    return number && matches(*number, value.type(), match, next);
  }
  if (const Match::Binding* bound = match.bindingOf(*this)) return bound->value == &value && next();
  if (!roots().empty() &&
      (value.producer() == nullptr || !std::ranges::binary_search(roots(), value.producer()->op()))) {
    if (match.wantsReason()) match.giveReason(describeMismatch(value, roots()));
    return false;
  }
  return withItem(match.bindings_, {body_.get(), &value},
                  [&] { return body_->step ? body_->step(value, match, next) : next(); });
}

bool Pattern::matches(double number, ElementType type, Match& match, const Next& next) const {
  if (const Match::Binding* bound = match.bindingOf(*this)) return bound->number == number && next();
  return isNumber() && body_->accepts(number, type) && withItem(match.bindings_, {body_.get(), nullptr, number}, next);
}

Pattern operator|(const Pattern& first, const Pattern& second) {
  std::vector<Op> roots = first.roots();
  roots.insert(roots.end(), second.roots().begin(), second.roots().end());
  if (first.roots().empty() || second.roots().empty()) roots.clear();
  return {roots, [=](const Value& value, Match& match, const Next& next) {
            return first.matches(value, match, next) || second.matches(value, match, next);
          }};
}

Pattern about(double wanted) {
  return Pattern::number([wanted](double given, ElementType type) { return match::isAbout(given, wanted, type); });
}

Pattern floats() {
  return Pattern().where([](const Value& value) { return match::isFloatOrHalf(value.type()); });
}

Pattern anyConstant() {
  return Pattern().where([](const Value& value) { return value.constant() != nullptr; });
}

Pattern call(const std::vector<Op>& ops, const std::vector<Pattern>& operands) {
  return {ops, [operands](const Value& value, Match& match, const Next& next) {
            const Node& node = *value.producer();
            // Before opset 7 an Add may broadcast in another way.
            const bool isUsual = hasTrait(node, kElementwise) == ((opInfo(node.op()).traits & kElementwise) != 0);
            const bool commutes = hasTrait(node, kCommutative);
            if (!isUsual || value.outputIndex() != 0) return false;
            if ((commutes || node.is(Op::Concat)) && node.inputCount() != operands.size()) return false;
            const Next inputs = [&] {
              return matchInputs(node, operands, 0, false, match, next) ||
                     (commutes && operands.size() == 2 && matchInputs(node, operands, 0, true, match, next)) ||
                     (match.wantsReason() && match.giveReason(node.describe() + " has other operands"));
            };
            return withItem(match.nodes_, &node, inputs);
          }};
}

const Match::Binding* Match::bindingOf(const Pattern& pattern) const {
  const auto found = std::ranges::find(bindings_, pattern.body_.get(), &Binding::pattern);
  return found != bindings_.end() ? &*found : nullptr;
}

const Value* Match::find(const Pattern& pattern) const {
  const Binding* bound = bindingOf(pattern);
  return bound != nullptr ? bound->value : nullptr;
}

double Match::number(const Pattern& pattern, double fallback) const {
  const Binding* bound = bindingOf(pattern);
  return bound != nullptr ? bound->number : fallback;
}

bool Match::owns(const Value& value) const {
  return value.soleUser() != nullptr || std::ranges::all_of(value.uses(), [&](const Use& use) {
           return use.graph == value.graph() && std::ranges::count(nodes_, use.node) > 0;
         });
}

bool Match::giveReason(std::string_view difference) {
  progress_ = nodes_.size();
  reason_ = cat("it looks like ", candidate_, ", but ", difference);
  return false;
}

bool Match::isExclusive() {
  const auto stays = std::ranges::find_if(nodes_, [&](const Node* node) {
    // The replacement will read what a variable stands for.
    const auto isOperand = [&](const Binding& bound) { return bound.value == &node->output() && !bound.pattern->step; };
    return node != &root_ && std::ranges::count(shared_, &node->output()) == 0 &&
           (!owns(node->output()) || std::ranges::any_of(bindings_, isOperand));
  });
  // Two nodes in a row are too common to count as a pattern that almost fits.
  if (stays != nodes_.end() && explains_ && nodes_.size() > 2) {
    progress_ = SIZE_MAX;
    reason_ = cat(quote((*stays)->output().name()), " has another reader");
  }
  return stays == nodes_.end();
}

Outcome Match::each(const Pattern& pattern, const Node& root, bool explains,
                    const std::function<Outcome(const Match&)>& found) {
  Match match(root, explains);
  Outcome outcome;
  bool fits = false;
  pattern.matches(root.output(), match, [&] {
    if (!match.isExclusive()) return false;
    fits = true;
    Outcome next = found(match);
    if (next.patched() || outcome.kind == Outcome::Kind::NoMatch) outcome = std::move(next);
    return outcome.patched();
  });
  return fits || match.reason_.empty() ? outcome : miss(root, match.reason_);
}

Rule fusion(std::string_view name, const Pattern& pattern, Rewrite rewrite) {
  return {name, pattern.roots(), [pattern, rewrite = std::move(rewrite)](const Node& root, Patch& patch) {
            return Match::each(pattern, root, patch.options().explain,
                               [&](const Match& match) { return rewrite(match, patch); });
          }};
}

Rewrite becomes(Op op, std::vector<Pattern> inputs) {
  return [op, inputs = std::move(inputs)](const Match& match, Patch& patch) {
    Operands values;
    for (const Pattern& input : inputs) values.push_back(match.find(input));
    return patch.replace(match.root(), patch.add(op, values));
  };
}

}  // namespace onnxfold::pattern
