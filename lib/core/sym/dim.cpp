#include "core/sym/dim.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/sym/expression.h"

namespace onnxfold {
namespace {

using Kind = Atom::Kind;

std::string listed(const Dims& dims) {
  std::string text;
  for (size_t i = 0; i < dims.size(); ++i) text += (i > 0 ? "," : "") + dims[i].toString();
  return text;
}

std::string grouped(const Dim& dim) {
  return dim.isConstant() || soleAtom(dim) ? dim.toString() : cat('(', dim.toString(), ')');
}

std::string spell(const Atom& atom) {
  switch (atom.kind) {
    case Kind::Symbol: return atom.name;
    case Kind::FloorDiv: return cat("floor(", grouped(atom.arguments[0]), '/', grouped(atom.arguments[1]), ')');
    case Kind::Min: return cat("min(", listed(atom.arguments), ')');
    case Kind::Max: return cat("max(", listed(atom.arguments), ')');
    case Kind::Broadcast: return cat("broadcast(", listed(atom.arguments), ')');
    default: return "?";
  }
}

void collectSymbols(const Dim& dim, Dims& symbols) {
  const Polynomial polynomial(dim);
  for (const Term& term : polynomial.terms) {
    for (const Atom* atom : term.atoms) {
      for (const Dim& argument : atom->arguments) collectSymbols(argument, symbols);
      if (!atom->isLeaf()) continue;
      const Dim symbol = dimOf(atom);
      if (std::find(symbols.begin(), symbols.end(), symbol) == symbols.end()) symbols.push_back(symbol);
    }
  }
}

Dim combine(Kind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case Kind::FloorDiv: return floorDiv(a, b);
    case Kind::Min: return min(a, b);
    case Kind::Max: return max(a, b);
    default: return broadcast(a, b);
  }
}

Dim substituteIn(const Atom& atom, const Dim& symbol, const Dim& value) {
  if (atom.isLeaf()) return dimOf(&atom) == symbol ? value : dimOf(&atom);
  Dim result = substitute(atom.arguments[0], symbol, value);
  for (size_t i = 1; i < atom.arguments.size(); ++i) {
    result = combine(atom.kind, result, substitute(atom.arguments[i], symbol, value));
  }
  return result;
}

}  // namespace

std::string Dim::toString() const {
  if (isConstant()) return cat(number_);
  if (expression_->terms.empty()) return "?";
  std::string text;
  for (const Term& term : expression_->terms) {
    std::vector<std::string> factors;
    if (term.atoms.empty() || std::abs(term.coefficient) != 1) factors.push_back(cat(std::abs(term.coefficient)));
    for (const Atom* atom : term.atoms) factors.push_back(spell(*atom));
    if (term.coefficient < 0 || !text.empty()) text += term.coefficient < 0 ? '-' : '+';
    text += join(factors, "*");
  }
  return text;
}

Dims symbolsIn(const Dim& dim) {
  Dims symbols;
  collectSymbols(dim, symbols);
  return symbols;
}

Dim substitute(const Dim& dim, const Dim& symbol, const Dim& value) {
  if (dim == symbol) return value;
  if (weightOf(dim) == 1) return dim;
  Dim total = 0;
  for (const Term& term : DimAccess::expression(dim)->terms) {
    Dim part = term.coefficient;
    for (const Atom* atom : term.atoms) part = part * substituteIn(*atom, symbol, value);
    total = total + part;
  }
  return total;
}

Dims toDims(const std::vector<int64_t>& numbers) { return {numbers.begin(), numbers.end()}; }

std::optional<std::vector<int64_t>> toNumbers(const Dims& dims) {
  std::vector<int64_t> numbers;
  numbers.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.isConstant()) return std::nullopt;
    numbers.push_back(dim.value());
  }
  return numbers;
}

std::string toString(const Dims& dims) { return cat('[', listed(dims), ']'); }

}  // namespace onnxfold
