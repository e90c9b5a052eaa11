#include "core/ir/attribute.h"

#include <algorithm>
#include <bit>

#include "core/base/error.h"
#include "core/base/hash.h"

namespace onnxfold {
namespace {

template <class T>
const T* contentOf(const Attribute* attribute, std::string_view expected) {
  if (attribute == nullptr) return nullptr;
  const T* content = std::get_if<T>(&attribute->content);
  if (content == nullptr) badInput("attribute ", quote(attribute->name), " has the wrong type: it must be ", expected);
  return content;
}

template <class T>
T contentOr(const Attribute* attribute, std::string_view expected, const T& fallback = {}) {
  const T* content = contentOf<T>(attribute, expected);
  return content != nullptr ? *content : fallback;
}

uint64_t hashContent(const Attribute::Content& content) {
  if (const auto* number = std::get_if<int64_t>(&content)) return *number;
  if (const auto* number = std::get_if<float>(&content)) return std::bit_cast<uint32_t>(*number);
  if (const auto* text = std::get_if<std::string>(&content)) return hashText(*text);
  if (const auto* list = std::get_if<Ints>(&content)) return hashBytes(std::as_bytes(std::span(*list)));
  if (const auto* list = std::get_if<Floats>(&content)) return hashBytes(std::as_bytes(std::span(*list)));
  if (const auto* tensor = std::get_if<Tensor>(&content)) return tensor->sampleHash();
  return content.index();
}

bool sameMeaning(const Attribute& a, const Attribute& b) {
  const bool onlyOpaque = std::holds_alternative<std::monostate>(a.content);
  // The hashes tell 0.0 from -0.0.
  return a.content == b.content && hashContent(a.content) == hashContent(b.content) && a.reference == b.reference &&
         (!onlyOpaque || a.opaque == b.opaque);
}

}  // namespace

Attributes::Attributes() = default;
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

const Attribute* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : list_) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

int64_t Attributes::getInt(std::string_view name) const {
  require(has(name), "attribute '", name, "' is missing");
  return getInt(name, 0);
}

const Graph& Attributes::getGraph(std::string_view name) const {
  const auto* graph = contentOf<GraphPtr>(find(name), "a graph");
  if (graph == nullptr) badInput("attribute '", name, "' is missing");
  return **graph;
}

int64_t Attributes::getInt(std::string_view name, int64_t fallback) const {
  return contentOr(find(name), "an integer", fallback);
}
float Attributes::getFloat(std::string_view name, float fallback) const {
  return contentOr(find(name), "a float", fallback);
}
std::string Attributes::getString(std::string_view name, std::string_view fallback) const {
  return contentOr(find(name), "a string", std::string(fallback));
}
Ints Attributes::getInts(std::string_view name) const { return contentOr<Ints>(find(name), "a list of integers"); }
Floats Attributes::getFloats(std::string_view name) const { return contentOr<Floats>(find(name), "a list of floats"); }
Strings Attributes::getStrings(std::string_view name) const {
  return contentOr<Strings>(find(name), "a list of strings");
}
Tensor Attributes::getTensor(std::string_view name) const { return contentOr<Tensor>(find(name), "a tensor"); }

Attributes& Attributes::setInt(std::string_view name, int64_t value) { return set({std::string(name), value}); }
Attributes& Attributes::setFloat(std::string_view name, float value) { return set({std::string(name), value}); }
Attributes& Attributes::setString(std::string_view name, std::string_view value) {
  return set({std::string(name), std::string(value)});
}
Attributes& Attributes::setInts(std::string_view name, Ints values) {
  return set({std::string(name), std::move(values)});
}
Attributes& Attributes::setFloats(std::string_view name, Floats values) {
  return set({std::string(name), std::move(values)});
}
Attributes& Attributes::setTensor(std::string_view name, Tensor value) {
  return set({std::string(name), std::move(value)});
}

Attributes& Attributes::set(Attribute attribute) {
  if (const Attribute* old = find(attribute.name)) {
    list_[old - list_.data()] = std::move(attribute);
  } else {
    list_.push_back(std::move(attribute));
  }
  return *this;
}

void Attributes::erase(std::string_view name) {
  if (const Attribute* old = find(name)) list_.erase(list_.begin() + (old - list_.data()));
}

bool Attributes::operator==(const Attributes& other) const {
  return list_.size() == other.list_.size() && std::all_of(list_.begin(), list_.end(), [&](const Attribute& own) {
           const Attribute* theirs = other.find(own.name);
           return theirs != nullptr && sameMeaning(own, *theirs);
         });
}

uint64_t Attributes::hash() const {
  uint64_t sum = 0;
  for (const Attribute& attribute : list_) sum += hashText(attribute.name, hashContent(attribute.content));
  return sum;
}

std::vector<Graph*> Attribute::graphs() const {
  std::vector<Graph*> held;
  if (const auto* graph = std::get_if<GraphPtr>(&content)) held.push_back(graph->get());
  if (const auto* list = std::get_if<std::vector<GraphPtr>>(&content)) {
    for (const GraphPtr& graph : *list) held.push_back(graph.get());
  }
  return held;
}

}  // namespace onnxfold
