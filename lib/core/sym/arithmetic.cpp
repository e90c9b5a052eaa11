#include <algorithm>
#include <limits>
#include <numeric>

#include "core/sym/expression.h"

namespace onnxfold {
namespace {

using Kind = Atom::Kind;

int64_t floorOfQuotient(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

bool canDivide(int64_t a, int64_t b) { return b != 0 && (b != -1 || a != std::numeric_limits<int64_t>::min()); }

Dim sum(const Dim& a, const Dim& b, int64_t factor) {
  Polynomial result(a);
  result.add(Polynomial(b), factor);
  return result.toDim();
}

void sortSet(Dims& dims) {
  std::sort(dims.begin(), dims.end(), [](const Dim& a, const Dim& b) { return compare(a, b) < 0; });
  dims.erase(std::unique(dims.begin(), dims.end()), dims.end());
}

/// A Dim as the least or the greatest of some others: 3 - min(a, b) is the greatest of 3 - a and 3 - b.
struct Choice {
  Kind kind;
  Dims options;
};

std::optional<Choice> asChoice(const Polynomial& polynomial) {
  const auto isExtremum = [](const Term& term) { return term.atoms.size() == 1 && term.atoms[0]->isExtremum(); };
  const auto& terms = polynomial.terms;
  if (std::count_if(terms.begin(), terms.end(), isExtremum) != 1) return std::nullopt;
  const auto term = std::find_if(terms.begin(), terms.end(), isExtremum);
  Choice choice{(term->atoms[0]->kind == Kind::Max) == (term->coefficient > 0) ? Kind::Max : Kind::Min, {}};
  for (const Dim& argument : term->atoms[0]->arguments) {
    Polynomial option = polynomial.without(term - terms.begin());
    option.add(Polynomial(argument), term->coefficient);
    if (option.failed) return std::nullopt;
    choice.options.push_back(option.toDim());
  }
  return choice;
}

Dim extremum(Kind kind, const Dims& operands) {
  Dims options;
  for (const Dim& operand : operands) {
    const auto choice = asChoice(Polynomial(operand));
    if (choice && choice->kind == kind) {
      options.insert(options.end(), choice->options.begin(), choice->options.end());
    } else {
      options.push_back(operand);
    }
  }
  sortSet(options);
  for (size_t i = options.size(); i-- > 0;) {
    const auto beats = [&](const Dim& other) {
      if (other == options[i]) return false;
      return kind == Kind::Max ? provablyAtMost(options[i], other) : provablyAtMost(other, options[i]);
    };
    if (std::any_of(options.begin(), options.end(), beats)) options.erase(options.begin() + i);
  }
  constexpr size_t kMaxOptions = 8;
  if (options.size() == 1) return options[0];
  const bool oversized = options.size() > kMaxOptions;
  const Dim result = makeAtom(kind, std::move(options));
  if (!oversized) return result;
  return boundsOf(result).low >= 0 ? Dim::fresh() : Dim::freshSigned();
}

/// floor((floor(a / m) + rest) / k) is floor((a + m * rest) / (m * k)).
std::optional<Dim> mergeQuotients(const Polynomial& dividend, int64_t divisor) {
  for (size_t i = 0; i < dividend.terms.size(); ++i) {
    const Term& term = dividend.terms[i];
    if (term.coefficient != 1 || term.atoms.size() != 1 || term.atoms[0]->kind != Kind::FloorDiv) continue;
    const Dims& inner = term.atoms[0]->arguments;
    int64_t both = 0;
    if (!inner[1].isConstant() || __builtin_mul_overflow(inner[1].value(), divisor, &both)) continue;
    Polynomial merged(inner[0]);
    merged.add(dividend.without(i), inner[1].value());
    return floorDiv(merged.toDim(), both);
  }
  return std::nullopt;
}

/// For a dividend whose coefficients all lie below the positive divisor and above 0.
Dim divideRemainder(Polynomial dividend, int64_t divisor) {
  const int64_t common = std::gcd(dividend.commonFactor(), divisor);
  Polynomial reduced;
  for (Term& term : dividend.terms) reduced.add(Term{term.coefficient / common, std::move(term.atoms)});
  divisor /= common;
  if (divisor == 1) return reduced.toDim();
  if (const auto merged = mergeQuotients(reduced, divisor)) return *merged;
  const Dim quotient = makeAtom(Kind::FloorDiv, {reduced.toDim(), divisor});
  const Bounds bounds = boundsOf(quotient);
  return bounds.low == bounds.high ? Dim(static_cast<int64_t>(bounds.low)) : quotient;
}

Dim divideByPositive(const Polynomial& dividend, int64_t divisor) {
  if (dividend.failed) return Dim::freshSigned();
  // With min and max outermost, the sizes of a deep network stay as short as those of its first layer.
  if (auto choice = asChoice(dividend)) {
    for (Dim& option : choice->options) option = floorDiv(option, divisor);
    return extremum(choice->kind, choice->options);
  }
  Polynomial whole, remainder;
  for (const Term& term : dividend.terms) {
    const int64_t left = term.coefficient % divisor;
    whole.add(Term{floorOfQuotient(term.coefficient, divisor), term.atoms});
    remainder.add(Term{left < 0 ? left + divisor : left, term.atoms});
  }
  return whole.toDim() + divideRemainder(std::move(remainder), divisor);
}

std::optional<Term> divideTerm(Term dividend, const Term& divisor) {
  if (dividend.coefficient % divisor.coefficient != 0) return std::nullopt;
  dividend.coefficient /= divisor.coefficient;
  for (const Atom* atom : divisor.atoms) {
    const auto found = std::find(dividend.atoms.begin(), dividend.atoms.end(), atom);
    if (found == dividend.atoms.end()) return std::nullopt;
    dividend.atoms.erase(found);
  }
  return dividend;
}

/// Whether `a` broadcast with `b` is `a`: only where `a` is 1 and `b` is not could it be otherwise.
bool absorbs(const Dim& a, const Dim& b) {
  if (provablyDifferent(a, 1)) return true;
  const Atom* atom = soleAtom(a);
  // Substituting comes back here for each broadcast inside `b`, which takes time exponential in their nesting.
  constexpr int kHeaviest = 32;
  return atom && atom->isLeaf() && weightOf(b) <= kHeaviest && substitute(b, a, 1) == 1;
}

/// Whether `part` is min(positive, whole), which is 1 wherever `whole` is.
bool isCutTo(const Dim& part, const Dim& whole) {
  const Atom* atom = soleAtom(part);
  if (!atom || atom->kind != Kind::Min || std::ranges::count(atom->arguments, whole) == 0) return false;
  return std::ranges::all_of(atom->arguments,
                             [&](const Dim& other) { return other == whole || provablyPositive(other); });
}

}  // namespace

Dim operator+(const Dim& a, const Dim& b) {
  int64_t result = 0;
  if (!a.isConstant() || !b.isConstant()) return b == 0 ? a : sum(a, b, 1);
  return __builtin_add_overflow(a.value(), b.value(), &result) ? Dim::freshSigned() : result;
}

Dim operator-(const Dim& a, const Dim& b) {
  int64_t result = 0;
  if (!a.isConstant() || !b.isConstant()) return b == 0 ? a : sum(a, b, -1);
  return __builtin_sub_overflow(a.value(), b.value(), &result) ? Dim::freshSigned() : result;
}

Dim operator-(const Dim& a) { return Dim(0) - a; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.isConstant() && b.isConstant()) {
    int64_t result = 0;
    return __builtin_mul_overflow(a.value(), b.value(), &result) ? Dim::freshSigned() : result;
  }
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const Polynomial left(a), right(b);
  Polynomial result;
  result.failed = left.failed || right.failed;
  for (const Term& term : right.terms) result.add(left, term);
  return result.toDim();
}

Dim floorDiv(const Dim& a, const Dim& b) {
  if (!b.isConstant()) {
    const auto exact = exactDiv(a, b);
    return exact ? *exact : makeAtom(Kind::FloorDiv, {a, b});
  }
  if (a.isConstant())
    return canDivide(a.value(), b.value()) ? floorOfQuotient(a.value(), b.value()) : Dim::freshSigned();
  if (b == 0) return Dim::freshSigned();
  if (b == 1) return a;
  return b.value() < 0 ? floorDiv(-a, -b) : divideByPositive(Polynomial(a), b.value());
}

Dim ceilDiv(const Dim& a, const Dim& b) {
  const bool shifts = !a.isConstant() && b.isConstant() && b.value() > 0;
  return shifts ? floorDiv(a + (b.value() - 1), b) : -floorDiv(-a, b);
}

Dim min(const Dim& a, const Dim& b) {
  if (provablyAtMost(a, b)) return a;
  return provablyAtMost(b, a) ? b : extremum(Kind::Min, {a, b});
}

Dim max(const Dim& a, const Dim& b) {
  if (provablyAtMost(b, a)) return a;
  return provablyAtMost(a, b) ? b : extremum(Kind::Max, {a, b});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.isConstant() || b.isConstant()) return a.isConstant() ? a : b;
  if (isCutTo(b, a)) return a;
  if (isCutTo(a, b)) return b;
  Dims options;
  for (const Dim& operand : {a, b}) {
    const Atom* atom = soleAtom(operand);
    const Dims parts = atom && atom->kind == Kind::Broadcast ? atom->arguments : Dims{operand};
    options.insert(options.end(), parts.begin(), parts.end());
  }
  sortSet(options);
  for (size_t i = options.size(); i-- > 0;) {
    const auto covers = [&](const Dim& other) {
      return other != options[i] && (absorbs(other, options[i]) || provablyEqual(other, options[i]));
    };
    if (std::any_of(options.begin(), options.end(), covers)) options.erase(options.begin() + i);
  }
  constexpr size_t kMaxOptions = 6;
  if (options.size() > kMaxOptions) return Dim::fresh();
  return options.size() == 1 ? options[0] : makeAtom(Kind::Broadcast, std::move(options));
}

std::optional<Dim> exactDiv(const Dim& a, const Dim& b) {
  if (a.isConstant() && b.isConstant()) {
    if (!canDivide(a.value(), b.value()) || a.value() % b.value() != 0) return std::nullopt;
    return a.value() / b.value();
  }
  const Polynomial divisor(b);
  Polynomial remainder(a), quotient;
  if (divisor.terms.empty() || divisor.failed) return std::nullopt;
  while (!remainder.terms.empty() && !remainder.failed && !quotient.failed) {
    const auto term = divideTerm(remainder.terms[0], divisor.terms[0]);
    if (!term) return std::nullopt;
    remainder.add(divisor, Term{-term->coefficient, term->atoms});
    quotient.add(*term);
  }
  if (remainder.failed || quotient.failed) return std::nullopt;
  return quotient.toDim();
}

Dim product(const Dims& dims) {
  if (std::find(dims.begin(), dims.end(), Dim(0)) != dims.end()) return 0;
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

}  // namespace onnxfold
