#include "core/sym/expression.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "core/base/hash.h"

namespace onnxfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kMaxTerms = 64;
constexpr int kMaxWeight = 256;

const Expression kFreshMarker{{}, {{0, kInfinity}, 1, 1, true}};
const Expression kFreshSignedMarker{{}, {{-kInfinity, kInfinity}, 2, 1, true}};

bool sameContents(const Atom& a, const Atom& b) {
  return a.kind == b.kind && a.serial == b.serial && a.name == b.name && a.arguments == b.arguments;
}

/// Holds each atom and expression once, for the life of the process.
class Interner {
 public:
  static Interner& instance() {
    static Interner interner;
    return interner;
  }

  const Atom* intern(Atom atom) {
    const std::scoped_lock lock(mutex_);
    for (auto [it, end] = atomIndex_.equal_range(atom.summary.hash); it != end; ++it) {
      if (sameContents(*it->second, atom)) return it->second;
    }
    const Atom& stored = atoms_.emplace_back(std::move(atom));
    atomIndex_.emplace(stored.summary.hash, &stored);
    return &stored;
  }

  const Expression* intern(const std::vector<Term>& terms, const Summary& summary) {
    const std::scoped_lock lock(mutex_);
    for (auto [it, end] = expressionIndex_.equal_range(summary.hash); it != end; ++it) {
      if (it->second->terms == terms) return it->second;
    }
    Expression& stored = expressions_.emplace_back();
    stored.terms = terms;
    stored.summary = summary;
    expressionIndex_.emplace(summary.hash, &stored);
    return &stored;
  }

 private:
  std::mutex mutex_;
  std::deque<Atom> atoms_;
  std::deque<Expression> expressions_;
  std::unordered_multimap<uint64_t, const Atom*> atomIndex_;
  std::unordered_multimap<uint64_t, const Expression*> expressionIndex_;
};

/// Doubles stop being exact at 2^53, so larger bounds move outwards.
Bounds widened(Bounds bounds) {
  if (std::abs(bounds.low) >= 0x1p53) bounds.low = bounds.low > 0 ? 0x1p52 : -kInfinity;
  if (std::abs(bounds.high) >= 0x1p53) bounds.high = bounds.high < 0 ? -0x1p52 : kInfinity;
  return bounds;
}

Bounds multiplied(Bounds a, Bounds b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return widened({low, high});
}

Bounds quotientBounds(const Dim& dividend, const Dim& divisor) {
  const Bounds top = boundsOf(dividend);
  if (divisor.isConstant() && divisor.value() > 0 && divisor.value() < (int64_t{1} << 53)) {
    const auto divide = [&](double x) {
      return std::isinf(x) ? x : static_cast<double>(floorDiv(Dim(static_cast<int64_t>(x)), divisor).value());
    };
    return {divide(top.low), divide(top.high)};
  }
  return top.low >= 0 && boundsOf(divisor).low >= 0 ? Bounds{0, top.high} : Bounds{-kInfinity, kInfinity};
}

Bounds atomBounds(const Atom& atom) {
  using Kind = Atom::Kind;
  if (atom.isLeaf()) return {atom.kind == Kind::FreshSigned ? -kInfinity : 0, kInfinity};
  if (atom.kind == Kind::FloorDiv) return quotientBounds(atom.arguments[0], atom.arguments[1]);
  Bounds result = boundsOf(atom.arguments[0]);
  for (const Dim& argument : atom.arguments) {
    const Bounds next = boundsOf(argument);
    result.low = atom.kind == Kind::Max ? std::max(result.low, next.low) : std::min(result.low, next.low);
    result.high = atom.kind == Kind::Min ? std::min(result.high, next.high) : std::max(result.high, next.high);
  }
  return result;
}

const Atom* internAtom(Atom atom) {
  Summary& summary = atom.summary;
  summary.bounds = atomBounds(atom);
  summary.hash = hashCombine(hashText(atom.name, static_cast<uint64_t>(atom.kind)), atom.serial);
  summary.hasFresh = atom.kind == Atom::Kind::Fresh || atom.kind == Atom::Kind::FreshSigned;
  for (const Dim& argument : atom.arguments) {
    summary.hash = hashCombine(summary.hash, argument.hash());
    summary.weight += weightOf(argument);
    summary.hasFresh |= argument.hasFreshSymbol();
  }
  return Interner::instance().intern(std::move(atom));
}

template <class T>
int threeWay(const T& a, const T& b) {
  return a < b ? -1 : static_cast<int>(b < a);
}

/// Graded lexicographic order, which multiplication keeps: long division relies on that.
int compareProducts(const std::vector<const Atom*>& a, const std::vector<const Atom*>& b) {
  if (a.size() != b.size()) return threeWay(b.size(), a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return compare(a[i], b[i]);
  }
  return 0;
}

const Atom* soleAtom(const std::vector<Term>& terms) {
  return terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1 ? terms[0].atoms[0] : nullptr;
}

int64_t nextSerial() {
  static std::atomic<int64_t> serial = 0;
  return ++serial;
}

}  // namespace

Dim Dim::symbol(std::string_view name) { return dimOf(internAtom({Atom::Kind::Symbol, std::string(name)})); }
Dim Dim::fresh() { return DimAccess::make(&kFreshMarker, nextSerial()); }
Dim Dim::freshSigned() { return DimAccess::make(&kFreshSignedMarker, nextSerial()); }
bool Dim::hasFreshSymbol() const { return expression_ != nullptr && expression_->summary.hasFresh; }
uint64_t Dim::hash() const { return hashCombine(expression_ ? expression_->summary.hash : 0, number_); }

std::optional<std::string_view> Dim::symbolName() const {
  const Atom* atom = expression_ ? soleAtom(expression_->terms) : nullptr;
  if (!atom || atom->kind != Atom::Kind::Symbol) return std::nullopt;
  return atom->name;
}

Polynomial::Polynomial(const Dim& dim) {
  const Expression* expression = DimAccess::expression(dim);
  if (!expression) {
    add(Term{dim.value(), {}});
  } else if (expression->terms.empty()) {
    const auto kind = expression == &kFreshMarker ? Atom::Kind::Fresh : Atom::Kind::FreshSigned;
    terms = {Term{1, {internAtom({kind, {}, DimAccess::number(dim)})}}};
  } else {
    terms = expression->terms;
  }
}

void Polynomial::add(Term term) {
  if (term.coefficient == 0 || failed) return;
  const auto place = std::lower_bound(terms.begin(), terms.end(), term, [](const Term& a, const Term& b) {
    return compareProducts(a.atoms, b.atoms) < 0;
  });
  // The lowest int64 counts as an overflow, so that every coefficient can be negated.
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  if (place == terms.end() || place->atoms != term.atoms) {
    failed = term.coefficient == kLowest || terms.size() == kMaxTerms;
    terms.insert(place, std::move(term));
    return;
  }
  failed = __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
  failed |= place->coefficient == kLowest;
  if (place->coefficient == 0) terms.erase(place);
}

void Polynomial::add(const Polynomial& other, const Term& factor) {
  failed |= other.failed;
  for (const Term& term : other.terms) {
    Term product{0, std::vector<const Atom*>(term.atoms.size() + factor.atoms.size())};
    failed |= __builtin_mul_overflow(term.coefficient, factor.coefficient, &product.coefficient);
    std::merge(term.atoms.begin(), term.atoms.end(), factor.atoms.begin(), factor.atoms.end(), product.atoms.begin(),
               [](const Atom* a, const Atom* b) { return compare(a, b) < 0; });
    add(std::move(product));
  }
}

Polynomial Polynomial::without(size_t term) const {
  Polynomial rest = *this;
  rest.terms.erase(rest.terms.begin() + term);
  return rest;
}

int64_t Polynomial::constantTerm() const {
  return !terms.empty() && terms.back().atoms.empty() ? terms.back().coefficient : 0;
}

int64_t Polynomial::commonFactor() const {
  int64_t factor = 0;
  for (const Term& term : terms) {
    if (!term.atoms.empty()) factor = std::gcd(factor, term.coefficient);
  }
  return factor;
}

Bounds Polynomial::bounds() const {
  if (failed) return {-kInfinity, kInfinity};
  Bounds sum;
  for (const Term& term : terms) {
    const Bounds next = boundsOf(term);
    sum = widened({sum.low + next.low, sum.high + next.high});
  }
  return sum;
}

Dim Polynomial::toDim() const {
  if (failed) return Dim::freshSigned();
  if (terms.empty() || terms[0].atoms.empty()) return constantTerm();
  if (const Atom* atom = soleAtom(terms); atom && atom->serial != 0) {
    return DimAccess::make(atom->kind == Atom::Kind::Fresh ? &kFreshMarker : &kFreshSignedMarker, atom->serial);
  }
  Summary summary{bounds(), 0, 0, false};
  for (const Term& term : terms) {
    summary.hash = hashCombine(summary.hash, term.coefficient);
    summary.weight += term.atoms.empty() || term.coefficient != 1 ? 1 : 0;
    for (const Atom* atom : term.atoms) {
      summary.hash = hashCombine(summary.hash, atom->summary.hash);
      summary.weight += atom->summary.weight;
      summary.hasFresh |= atom->summary.hasFresh;
    }
  }
  if (summary.weight > kMaxWeight) return summary.bounds.low >= 0 ? Dim::fresh() : Dim::freshSigned();
  return DimAccess::make(Interner::instance().intern(terms, summary));
}

int compare(const Atom* a, const Atom* b) {
  if (a == b) return 0;
  if (a->kind != b->kind) return threeWay(a->kind, b->kind);
  if (a->isLeaf()) return a->serial != b->serial ? threeWay(a->serial, b->serial) : a->name.compare(b->name);
  if (a->arguments.size() != b->arguments.size()) return threeWay(a->arguments.size(), b->arguments.size());
  const auto [left, right] = std::mismatch(a->arguments.begin(), a->arguments.end(), b->arguments.begin());
  return compare(*left, *right);
}

int compare(const Dim& a, const Dim& b) {
  if (a.isConstant() && b.isConstant()) return threeWay(a.value(), b.value());
  if (a.isConstant() || b.isConstant()) return a.isConstant() ? 1 : -1;
  const Polynomial left(a), right(b);
  for (size_t i = 0; i < std::min(left.terms.size(), right.terms.size()); ++i) {
    if (const int order = compareProducts(left.terms[i].atoms, right.terms[i].atoms)) return order;
    if (const int order = threeWay(left.terms[i].coefficient, right.terms[i].coefficient)) return order;
  }
  return threeWay(left.terms.size(), right.terms.size());
}

int weightOf(const Dim& dim) { return dim.isConstant() ? 1 : DimAccess::expression(dim)->summary.weight; }

Bounds boundsOf(const Dim& dim) {
  if (!dim.isConstant()) return DimAccess::expression(dim)->summary.bounds;
  return widened({static_cast<double>(dim.value()), static_cast<double>(dim.value())});
}

Bounds boundsOf(const Term& term) {
  Bounds product = boundsOf(Dim(term.coefficient));
  for (const Atom* atom : term.atoms) product = multiplied(product, atom->summary.bounds);
  return product;
}

Dim dimOf(const Atom* atom) { return Polynomial(Term{1, {atom}}).toDim(); }

const Atom* soleAtom(const Dim& dim) { return dim.isConstant() ? nullptr : soleAtom(Polynomial(dim).terms); }

Dim makeAtom(Atom::Kind kind, Dims arguments) { return dimOf(internAtom({kind, {}, 0, std::move(arguments)})); }

}  // namespace onnxfold
