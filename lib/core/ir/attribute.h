#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/tensor/tensor.h"

namespace onnxfold {

class Graph;

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using GraphPtr = std::shared_ptr<Graph>;

struct Attribute {
  /// monostate: a reference, or a kind that lives in `opaque` alone (sparse tensors, types).
  using Content = std::variant<std::monostate, int64_t, float, std::string, Tensor, GraphPtr, Ints, Floats, Strings,
                               std::vector<Tensor>, std::vector<GraphPtr>>;

  /// The graph or graphs that it holds, if any.
  std::vector<Graph*> graphs() const;

  std::string name;
  Content content;
  /// Inside a function: the caller's attribute that this one stands for.
  std::string reference;
  /// Serialized fields that the IR does not model. Only `io` reads them.
  std::string opaque;
};

/// A node's attributes, in file order. Getters throw BadInput if an attribute has another type.
class Attributes {
 public:
  Attributes();
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

  /// These throw if the attribute is missing.
  int64_t getInt(std::string_view name) const;
  const Graph& getGraph(std::string_view name) const;

  int64_t getInt(std::string_view name, int64_t fallback) const;
  bool getFlag(std::string_view name, bool fallback) const { return getInt(name, fallback ? 1 : 0) != 0; }
  float getFloat(std::string_view name, float fallback) const;
  std::string getString(std::string_view name, std::string_view fallback) const;
  /// Empty if missing.
  Ints getInts(std::string_view name) const;
  Floats getFloats(std::string_view name) const;
  Strings getStrings(std::string_view name) const;
  Tensor getTensor(std::string_view name) const;

  Attributes& setInt(std::string_view name, int64_t value);
  Attributes& setFloat(std::string_view name, float value);
  Attributes& setString(std::string_view name, std::string_view value);
  Attributes& setInts(std::string_view name, Ints values);
  Attributes& setFloats(std::string_view name, Floats values);
  Attributes& setTensor(std::string_view name, Tensor value);
  Attributes& set(Attribute attribute);
  void erase(std::string_view name);

  const std::vector<Attribute>& all() const { return list_; }
  std::vector<Attribute>& all() { return list_; }

  /// Whatever their order. Graphs are equal only to themselves.
  bool operator==(const Attributes& other) const;
  uint64_t hash() const;

 private:
  std::vector<Attribute> list_;
};

}  // namespace onnxfold
