#pragma once

#include <initializer_list>
#include <string_view>

#include "core/ops/op_view.h"

namespace onnxfold {

/// Which of `choices` a string attribute holds; the first if it is missing. Throws BadInput for any other text.
size_t readChoice(const OpView& view, std::string_view name, std::initializer_list<std::string_view> choices);
/// An attribute that holds the number of an element type.
ElementType readElementType(const OpView& view, std::string_view name, ElementType fallback);
/// An attribute's axis of the first input, counted from the front. Nothing if the rank is unknown.
std::optional<int64_t> readInputAxis(const OpView& view, std::string_view name, int64_t fallback);

}  // namespace onnxfold
