#include "core/ops/attribute_choice.h"

#include "core/ops/params_support.h"
#include "core/ops/rule_support.h"

namespace onnxfold {

size_t readChoice(const OpView& view, std::string_view name, std::initializer_list<std::string_view> choices) {
  return readChoice(view, name, std::span(choices.begin(), choices.size()), 0);
}

ElementType readElementType(const OpView& view, std::string_view name, ElementType fallback) {
  return elementTypeFrom(view.attributes().getInt(name, static_cast<int64_t>(fallback)));
}

std::optional<int64_t> readInputAxis(const OpView& view, std::string_view name, int64_t fallback) {
  const std::optional<int64_t> rank = view.input(0).rank();
  if (!rank) return std::nullopt;
  return checkedAxis(view.attributes().getInt(name, fallback), *rank, name);
}

}  // namespace onnxfold
