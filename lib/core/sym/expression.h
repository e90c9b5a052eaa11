#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "core/sym/analysis.h"

/// The inside of a Dim. Only the files of this folder include it.
namespace onnxfold {

/// What is computed once for each interned atom and expression. None of it depends on an address.
struct Summary {
  Bounds bounds;
  uint64_t hash = 0;
  /// The number of leaves and operations, written out.
  int weight = 1;
  bool hasFresh = false;
};

/// A factor that is no number. Atoms are interned, so equal ones have one address.
struct Atom {
  enum class Kind { Symbol, Fresh, FreshSigned, FloorDiv, Min, Max, Broadcast };

  bool isLeaf() const { return arguments.empty(); }
  bool isExtremum() const { return kind == Kind::Min || kind == Kind::Max; }

  Kind kind = Kind::Symbol;
  std::string name;
  /// Of a fresh symbol; younger ones have larger numbers.
  int64_t serial = 0;
  /// Dividend and divisor, or else a sorted set.
  Dims arguments;
  Summary summary;
};

struct Term {
  bool operator==(const Term&) const = default;

  int64_t coefficient = 0;
  /// Sorted, with repeats for powers. Empty in the constant term.
  std::vector<const Atom*> atoms;
};

/// A sum of terms, highest degree first. No coefficient is 0.
struct Polynomial {
  Polynomial() = default;
  explicit Polynomial(const Dim& dim);
  explicit Polynomial(Term term) { add(std::move(term)); }

  void add(Term term);
  void add(const Polynomial& other, const Term& factor);
  void add(const Polynomial& other, int64_t factor) { add(other, Term{factor, {}}); }
  Polynomial without(size_t term) const;
  int64_t constantTerm() const;
  /// The greatest common divisor of all other terms' coefficients; 0 if there are none.
  int64_t commonFactor() const;
  Bounds bounds() const;
  Dim toDim() const;

  std::vector<Term> terms;
  /// A coefficient overflowed, or there are too many terms. The terms then mean nothing.
  bool failed = false;
};

struct Expression {
  enum class Proof : int8_t { NotTried, Found, NotFound };

  std::vector<Term> terms;
  Summary summary;
  mutable std::atomic<Proof> nonNegative = Proof::NotTried;
};

/// A lone fresh symbol is not interned, so that a long run leaks nothing: it is a serial number beside a marker.
struct DimAccess {
  static const Expression* expression(const Dim& dim) { return dim.expression_; }
  static int64_t number(const Dim& dim) { return dim.number_; }
  static Dim make(const Expression* expression, int64_t serial = 0) {
    Dim dim(serial);
    dim.expression_ = expression;
    return dim;
  }
};

/// A total order that is the same in every run. Negative, 0 or positive.
int compare(const Atom* a, const Atom* b);
int compare(const Dim& a, const Dim& b);
int weightOf(const Dim& dim);
Bounds boundsOf(const Term& term);
Dim dimOf(const Atom* atom);
/// The atom, if the Dim is nothing else.
const Atom* soleAtom(const Dim& dim);
/// An atom of exactly these arguments, with no simplification.
Dim makeAtom(Atom::Kind kind, Dims arguments);

}  // namespace onnxfold
