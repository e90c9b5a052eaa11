#include "core/ops/attribute_choice.h"

#include <algorithm>

#include "core/ops/rule_support.h"

namespace onnxfold {

size_t readChoice(const OpView& view, std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string text = view.attributes().getString(name, *choices.begin());
  const auto* found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) badInput(name, " cannot be ", quote(text));
  return found - choices.begin();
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
