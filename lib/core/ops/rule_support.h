#pragma once

#include <span>
#include <string_view>

#include "core/ops/op_view.h"

/// What shape rules share. The `require…` functions throw BadInput only where they can prove a fault.
namespace onnxfold {

/// Sets type and shape of an output, if the node has that many.
void setOutput(std::span<Facts> outputs, size_t index, ElementType type, std::optional<Dims> shape);
/// The shape rule of an operator whose first output has the type and shape of its first input.
void likeFirstInput(const OpView& view, std::span<Facts> outputs);

Dims freshDims(int64_t rank);
/// The input's shape, which must have this rank. Fresh dimensions if its rank is unknown.
Dims shapeOfRank(const OpView& view, size_t input, int64_t rank);
void requireMinimumRank(const OpView& view, size_t input, int64_t rank);
/// Does nothing for an input that is left out.
void requireOneElement(const OpView& view, size_t input);
void requireSameType(const OpView& view, size_t first, size_t second);
/// Does nothing for an input that is left out.
void requireType(const OpView& view, size_t input, ElementType type);
/// The better known of two sizes that must be equal. `what` names them in the error.
Dim unify(const Dim& a, const Dim& b, std::string_view what);
/// NumPy's rule.
Dims broadcastShapes(const Dims& a, const Dims& b);
void requireBroadcastsTo(const Dims& from, const Dims& to, std::string_view what);

/// The contents of an integer tensor, if each is a number or an expression. Unlike Facts::elements, of any length.
std::optional<Dims> knownElements(const Facts& facts);
/// The same, with fresh symbols where only their number is known, and that is at most Facts::kMaxElements.
std::optional<Dims> elementsOrFresh(const Facts& facts);
/// An input that lists sizes, one per axis of an output. Nothing if their number is unknown.
std::optional<Dims> sizesInput(const OpView& view, size_t input);

/// An attribute's axis, counted from the front. The error names the attribute.
int64_t checkedAxis(int64_t axis, int64_t rank, std::string_view attribute = "axis");
/// The same for several, which must differ. Their order stays.
Ints checkedAxes(Ints axes, int64_t rank, std::string_view attribute = "axes");

}  // namespace onnxfold
