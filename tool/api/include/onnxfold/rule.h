#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#define ONNXFOLD_API __attribute__((visibility("default")))

namespace onnxfold {
class Node;
class Value;
}  // namespace onnxfold

/// Rewrite rules of your own. Nodes and values are views that last for one call of a rule.
namespace onnxfold::api {

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>>;
using Attributes = std::map<std::string, Attribute>;

class Node;

/// An edge of the graph.
class ONNXFOLD_API Value {
 public:
  /// An optional input that is left out. It is false as a bool, and nothing is known of it.
  Value() = default;
  explicit Value(const onnxfold::Value* value) : value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  bool operator==(const Value& other) const = default;

  std::string name() const;
  /// As ONNX's text syntax spells it, such as "float" or "int64". Empty if it is not known.
  std::string elementType() const;
  /// Nothing if the rank is not known; -1 for a size that is not a fixed number.
  std::optional<std::vector<int64_t>> shape() const;
  /// The elements in row-major order, if it is a constant of a real type.
  std::optional<std::vector<double>> constant() const;
  /// The element of a constant that has exactly one, whatever its rank.
  std::optional<double> scalar() const;
  /// Readers, with graph outputs and the nodes of subgraphs.
  size_t useCount() const;
  std::optional<Node> producer() const;
  /// The producer, if it is this operator of ai.onnx.
  std::optional<Node> producerIf(std::string_view op) const;

 private:
  friend class Patch;
  const onnxfold::Value* value_ = nullptr;
};

class ONNXFOLD_API Node {
 public:
  explicit Node(const onnxfold::Node& node) : node_(&node) {}

  std::string op() const;
  /// Empty for ai.onnx.
  std::string domain() const;
  /// Its name, or else its first output's.
  std::string name() const;
  int opset() const;
  size_t inputCount() const;
  size_t outputCount() const;
  /// Past the last one, these give a value that is left out.
  Value input(size_t index) const;
  Value output(size_t index = 0) const;
  /// Nothing if the node does not spell it out, or if it is a tensor or a graph.
  std::optional<Attribute> attribute(std::string_view name) const;

 private:
  const onnxfold::Node* node_;
};

/// A rewrite in the making. Nothing changes unless the rule calls `replace` and the engine accepts the patch.
/// Nodes that end up unused go by themselves.
class ONNXFOLD_API Patch {
 public:
  struct State;
  explicit Patch(State& state) : state_(&state) {}

  /// The model's ai.onnx opset, for which new nodes must be written.
  int opset() const;
  Value constant(std::string_view elementType, const std::vector<int64_t>& shape, const std::vector<double>& elements);
  /// Adds a node of ai.onnx, or of com.microsoft if `op` starts with "com.microsoft.". Gives its output.
  Value add(std::string_view op, const std::vector<Value>& inputs, const Attributes& attributes = {});
  /// `now` has the contents of `old`, a node's output, and takes over its uses.
  void replace(Value old, Value now);
  /// The node stays for this reason, which the result lists among its near misses.
  void miss(std::string reason);

 private:
  State* state_;
};

/// Each rewrite must make the graph simpler, or the engine stops with an error: nothing may undo another pass's work.
struct Pass {
  std::string name;
  /// The operators whose nodes the rule is shown, spelled as for Patch::add. Empty: all, custom ones too.
  std::vector<std::string> ops;
  std::function<void(const Node& node, Patch& patch)> rule;
};

}  // namespace onnxfold::api
