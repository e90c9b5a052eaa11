#include <algorithm>

#include "core/sym/expression.h"

namespace onnxfold {
namespace {

using Kind = Atom::Kind;

/// Proves that a polynomial is never negative, by putting bounds in place of its atoms until intervals suffice.
class Prover {
 public:
  bool nonNegative(const Polynomial& polynomial) {
    if (polynomial.failed || steps_-- <= 0) return false;
    const Bounds bounds = polynomial.bounds();
    if (bounds.low >= 0 || bounds.high < 0) return bounds.low >= 0;
    const auto place = nextAtom(polynomial);
    if (!place) return false;
    Term factor = polynomial.terms[place->term];
    const Atom& atom = *factor.atoms[place->atom];
    factor.atoms.erase(factor.atoms.begin() + place->atom);
    const Polynomial rest = polynomial.without(place->term);
    return atom.kind == Kind::FloorDiv ? throughQuotient(rest, factor, atom) : throughChoice(rest, factor, atom);
  }

 private:
  struct Place {
    size_t term, atom;
  };

  /// Where a larger argument can only help, any one is a proof. Otherwise each must be.
  static bool oneSuffices(const Atom& choice, const Bounds& factor) {
    return (choice.kind == Kind::Max && factor.low >= 0) || (choice.kind == Kind::Min && factor.high <= 0);
  }

  /// Cases that must all be proved come first, since each may then pick its own argument of the others. After them
  /// comes the outermost atom, so that what is inside it can cancel against the other terms.
  static std::optional<Place> nextAtom(const Polynomial& polynomial) {
    std::optional<Place> best;
    std::pair<bool, int> highest;
    for (size_t t = 0; t < polynomial.terms.size(); ++t) {
      const Term& term = polynomial.terms[t];
      for (size_t a = 0; a < term.atoms.size(); ++a) {
        const Atom& atom = *term.atoms[a];
        if (atom.isLeaf() || (atom.kind == Kind::FloorDiv && !atom.arguments[1].isConstant())) continue;
        const bool splitsCases = atom.isExtremum() && !oneSuffices(atom, boundsOf(Dim(term.coefficient)));
        const std::pair priority(splitsCases, atom.summary.weight);
        if (priority <= highest) continue;
        highest = priority;
        best = Place{t, a};
      }
    }
    return best;
  }

  /// k * floor(a / k) lies between a - (k - 1) and a, and an integer is at least 0 if k times it is above -k.
  bool throughQuotient(const Polynomial& rest, const Term& factor, const Atom& quotient) {
    const Bounds sign = boundsOf(factor);
    if (sign.low < 0 && sign.high > 0) return false;
    const int64_t divisor = quotient.arguments[1].value();
    Polynomial bound(quotient.arguments[0]);
    if (sign.low >= 0) bound.add(Term{1 - divisor, {}});
    Polynomial scaled(Term{divisor - 1, {}});
    scaled.add(rest, divisor);
    scaled.add(bound, factor);
    return nonNegative(scaled);
  }

  /// The atom equals one of its arguments.
  bool throughChoice(const Polynomial& rest, const Term& factor, const Atom& choice) {
    const auto holdsWith = [&](const Dim& argument) {
      Polynomial chosen = rest;
      chosen.add(Polynomial(argument), factor);
      return nonNegative(chosen);
    };
    const Dims& options = choice.arguments;
    return oneSuffices(choice, boundsOf(factor)) ? std::any_of(options.begin(), options.end(), holdsWith)
                                                 : std::all_of(options.begin(), options.end(), holdsWith);
  }

  int steps_ = 100;
};

Polynomial difference(const Dim& a, const Dim& b) {
  Polynomial result(a);
  result.add(Polynomial(b), -1);
  return result;
}

/// Whether a - b is at least `margin`.
bool exceedsBy(const Dim& a, const Dim& b, int64_t margin) {
  Polynomial excess = difference(a, b);
  excess.add(Term{-margin, {}});
  return Prover().nonNegative(excess);
}

/// Every size is asked this again at each node that it flows through, so the answer is kept.
bool isNonNegative(const Dim& dim) {
  using Proof = Expression::Proof;
  std::atomic<Proof>& known = DimAccess::expression(dim)->nonNegative;
  if (known == Proof::NotTried) known = exceedsBy(dim, 0, 0) ? Proof::Found : Proof::NotFound;
  return known == Proof::Found;
}

}  // namespace

bool provablyAtMost(const Dim& a, const Dim& b) {
  if (a.isConstant() && b.isConstant()) return a.value() <= b.value();
  if (a == b || boundsOf(a).high <= boundsOf(b).low) return true;
  return a == 0 ? isNonNegative(b) : exceedsBy(b, a, 0);
}

bool provablyEqual(const Dim& a, const Dim& b) {
  if (a == b) return true;
  // Numbers and lone symbols equal only themselves.
  return (weightOf(a) > 1 || weightOf(b) > 1) && exceedsBy(a, b, 0) && exceedsBy(b, a, 0);
}

bool provablyEqual(const Dims& a, const Dims& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Dim& x, const Dim& y) { return provablyEqual(x, y); });
}

bool provablyDifferent(const Dim& a, const Dim& b) {
  if (a == b) return false;
  const Bounds left = boundsOf(a), right = boundsOf(b);
  if ((a.isConstant() && b.isConstant()) || left.high < right.low || right.high < left.low) return true;
  if (weightOf(a) == 1 && weightOf(b) == 1) return false;
  const Polynomial gap = difference(a, b);
  if (gap.failed) return false;
  const int64_t common = gap.commonFactor();
  if (common != 0 && gap.constantTerm() % common != 0) return true;
  return exceedsBy(a, b, 1) || exceedsBy(b, a, 1);
}

bool zeroImpliesZero(const Dim& a, const Dim& b) {
  if (a == b || b == 0 || provablyDifferent(a, 0) || exactDiv(b, a)) return true;
  const Polynomial factors(a);
  if (factors.terms.size() != 1) return false;
  const auto& atoms = factors.terms[0].atoms;
  return std::all_of(atoms.begin(), atoms.end(), [&](const Atom* atom) {
    const Dim factor = dimOf(atom);
    return atom->isLeaf() ? substitute(b, factor, 0) == 0 : exactDiv(b, factor).has_value();
  });
}

}  // namespace onnxfold
