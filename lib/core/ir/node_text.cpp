#include "core/ir/node_text.h"

#include <algorithm>
#include <map>

#include "core/base/text.h"

namespace onnxfold {
namespace {

constexpr int64_t kMaxElements = 8;
constexpr size_t kMaxListed = 16;

template <class Item, class Text>
std::string listText(const std::vector<Item>& items, const Text& textOf) {
  if (items.size() > kMaxListed) return cat(items.size(), " values");
  Strings parts;
  for (const Item& item : items) parts.push_back(textOf(item));
  return cat('[', join(parts, ","), ']');
}

std::string numberText(double number) { return cat(number); }

bool sameAttribute(const Attribute& a, const Attribute* b) {
  if (b == nullptr || a.content.index() != b->content.index()) return false;
  return !a.graphs().empty() || Attributes().set(a) == Attributes().set(*b);
}

std::string nameOf(const Value* value) { return value != nullptr ? quote(value->name()) : "none"; }

}  // namespace

std::optional<std::string> elementsText(const Tensor& tensor) {
  if (tensor.size() > kMaxElements || !isRealType(tensor.type()) || tensor.isLazy()) return std::nullopt;
  const std::string list = isFloating(tensor.type()) ? listText(tensor.toDoubles(), numberText) : cat(tensor.toInts());
  return tensor.rank() == 0 ? list.substr(1, list.size() - 2) : list;
}

std::string attributeText(const Attribute* attribute) {
  if (attribute == nullptr) return "none";
  const Attribute::Content& content = attribute->content;
  if (const auto* number = std::get_if<int64_t>(&content)) return cat(*number);
  if (const auto* real = std::get_if<float>(&content)) return numberText(*real);
  if (const auto* text = std::get_if<std::string>(&content)) return quote(*text);
  if (const auto* list = std::get_if<Ints>(&content)) return listText(*list, [](int64_t each) { return cat(each); });
  if (const auto* list = std::get_if<Floats>(&content)) return listText(*list, numberText);
  if (const auto* list = std::get_if<Strings>(&content)) return listText(*list, quote);
  if (const auto* tensor = std::get_if<Tensor>(&content)) return elementsText(*tensor).value_or(describe(*tensor));
  if (!attribute->reference.empty()) return "@" + printable(attribute->reference);
  return attribute->graphs().empty() ? "..." : "a subgraph";
}

std::string operandText(const Value* value) {
  if (value == nullptr || value->constant() == nullptr) return nameOf(value);
  return elementsText(*value->constant()).value_or(cat(nameOf(value), ' ', describe(*value->constant())));
}

Strings differencesOf(const Node& before, const Node& after, const SameInput& isSame) {
  Strings parts;
  const auto add = [&](std::string_view what, const std::string& from, const std::string& to) {
    parts.push_back(cat(what, ": ", from, " -> ", to));
  };
  std::map<std::string_view, const Attribute*> unmatched;
  for (const Attribute& now : after.attributes().all()) unmatched.emplace(now.name, &now);
  for (const Attribute& old : before.attributes().all()) {
    const auto match = unmatched.extract(old.name);
    const Attribute* now = match ? match.mapped() : nullptr;
    if (!sameAttribute(old, now)) add(old.name, attributeText(&old), attributeText(now));
  }
  for (const Attribute& now : after.attributes().all()) {
    if (unmatched.contains(now.name)) add(now.name, "none", attributeText(&now));
  }
  for (size_t i = 0; i < std::max(before.inputCount(), after.inputCount()); ++i) {
    const Value *old = before.inputIf(i), *now = after.inputIf(i);
    if (old != nullptr && now != nullptr ? isSame(*old, *now) : old == now) continue;
    const std::string what = cat("input ", i), from = operandText(old), to = operandText(now);
    if (from != to) {
      add(what, from, to);
    } else if (nameOf(old) != nameOf(now)) {
      add(what, nameOf(old), nameOf(now));
    } else {
      parts.push_back(cat(what, ": ", nameOf(now), " has other contents"));
    }
  }
  return parts;
}

}  // namespace onnxfold
