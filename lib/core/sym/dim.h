#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxfold {

struct Expression;

/// An int64, or an interned expression over symbols in one normal form: equal Dims are provably equal numbers.
/// Arithmetic never throws: an overflow, a division by 0 or an oversized expression gives a fresh symbol.
class Dim {
 public:
  Dim(int64_t number = 0) : number_(number) {}
  /// A size that a graph input names. It is 0 or more.
  static Dim symbol(std::string_view name);
  /// A size about which nothing is known, not even that it equals another one. It is 0 or more.
  static Dim fresh();
  /// The same for an element of an integer tensor, which may be negative.
  static Dim freshSigned();

  bool isConstant() const { return expression_ == nullptr; }
  /// Only for a constant.
  int64_t value() const { return number_; }
  std::optional<int64_t> constant() const { return isConstant() ? std::optional(number_) : std::nullopt; }
  /// The name, if this is nothing but a named symbol.
  std::optional<std::string_view> symbolName() const;
  /// Whether a fresh symbol occurs in it.
  bool hasFreshSymbol() const;
  std::string toString() const;
  uint64_t hash() const;

  /// True means equal for every input. False means nothing: see `provablyDifferent`.
  bool operator==(const Dim& other) const = default;

 private:
  friend struct DimAccess;
  int64_t number_ = 0;
  const Expression* expression_ = nullptr;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim floorDiv(const Dim& a, const Dim& b);
Dim ceilDiv(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The size that two sizes broadcast to, given that they do.
Dim broadcast(const Dim& a, const Dim& b);
/// a / b, if it provably leaves no remainder wherever b is not 0.
std::optional<Dim> exactDiv(const Dim& a, const Dim& b);
Dim product(const Dims& dims);

/// Proofs: true means that it holds for every input, false that it is wrong or unknown.
bool provablyEqual(const Dim& a, const Dim& b);
bool provablyDifferent(const Dim& a, const Dim& b);
bool provablyAtMost(const Dim& a, const Dim& b);

Dims toDims(const std::vector<int64_t>& numbers);
/// The numbers, if all are constant.
std::optional<std::vector<int64_t>> toNumbers(const Dims& dims);
/// "[N,3,224,224]".
std::string toString(const Dims& dims);

}  // namespace onnxfold

template <>
struct std::hash<onnxfold::Dim> {
  size_t operator()(const onnxfold::Dim& dim) const { return dim.hash(); }
};
