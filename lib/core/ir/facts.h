#pragma once

#include <limits>
#include <optional>
#include <string>

#include "core/sym/dim.h"
#include "core/tensor/datum.h"

namespace onnxfold {

/// Bounds on the elements that are not NaN.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool mayBeNaN = true;

  bool operator==(const Range&) const = default;
};

enum class ValueKind { Tensor, Sequence, OptionalTensor, OptionalSequence, Other };

/// What is proved about a value for every input that fits the graph's declared inputs.
struct Facts {
  /// Integer and bool tensors of up to this many elements are tracked element by element.
  static constexpr int64_t kMaxElements = 64;

  static Facts tensor(ElementType type, std::optional<Dims> shape = std::nullopt);
  /// Type, shape and contents. It reads only small tensors, so a large one has no range.
  static Facts of(const Tensor& constant);
  static Facts of(const Datum& datum);

  bool isTensor() const { return kind == ValueKind::Tensor; }
  std::optional<int64_t> rank() const;
  /// The shape, if every dimension is a number.
  std::optional<Shape> staticShape() const;
  /// A negative axis counts from the end. Nothing if the rank is unknown or too low.
  std::optional<Dim> dim(int64_t axis) const;
  /// The contents as integers, if they are all known.
  std::optional<Ints> ints() const;
  /// The only element of a constant that has exactly one, whatever its rank.
  std::optional<double> scalar() const;

  ValueKind kind = ValueKind::Tensor;
  /// For a sequence or an optional, type and shape are those of what it holds.
  ElementType type = ElementType::Undefined;
  std::optional<Dims> shape;
  /// The contents, in row-major order. A float tensor has them only where they are provably whole numbers.
  std::optional<Dims> elements;
  Range range;
  /// Set for initializers that the caller cannot override and for Constant nodes; never by inference.
  Tensor constant;
};

/// "float[N,3,224,224]".
std::string describe(const Facts& facts);
/// Whether both have a known rank and provably equal dimensions.
bool sameShape(const Facts& a, const Facts& b);
/// Whether the two cannot describe one value.
bool contradict(const Facts& a, const Facts& b);
/// Adds to `known` what `more` says of the same value. True if it gained something; it can do so only finitely often.
bool refine(Facts& known, const Facts& more);

}  // namespace onnxfold
