#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/builder/node_factory.h"
#include "core/ir/model.h"
#include "passes/engine/options.h"

namespace onnxfold {

class KnownSizes;

/// How a rule ended.
struct Outcome {
  enum class Kind { NoMatch, NearMiss, Patched };

  bool patched() const { return kind == Kind::Patched; }

  Kind kind = Kind::NoMatch;
  /// For a near miss: the node that stays, and why.
  const Node* node = nullptr;
  std::string reason;
};

inline Outcome noMatch() { return {}; }
inline Outcome miss(const Node& node, std::string reason) {
  return {Outcome::Kind::NearMiss, &node, std::move(reason)};
}

/// A rewrite as a value: new nodes, and the values that they replace. A rule fills it; only the engine commits it.
/// New nodes go into the root's graph, and may read any value that is visible there and does not depend on a
/// replaced one. Nodes that end up unused go by themselves, new ones too.
class Patch final : public NodeFactory {
 public:
  Patch(const Node& root, const Model& model, const RewriteOptions& options, const KnownSizes& sizes);
  ~Patch() override;

  const Model& model() const { return model_; }
  const RewriteOptions& options() const { return options_; }
  const Target& target() const { return options_.target; }
  /// Why the opset or the target rules an operator out; empty if neither does. The engine checks this too.
  std::string refusalOf(Op op) const;
  bool allows(Op op) const { return refusalOf(op).empty(); }
  /// Whether the size is above 0 wherever the model runs.
  bool isNeverZero(const Dim& size) const;
  /// Whether an operator that refuses a size of 0 may get this one. A target may give up empty inputs for that.
  bool mayRequireNonZero(const Dim& size) const;

  /// Says that the new values are the old ones only up to rounding. The engine refuses that where a digit matters.
  void changesRounding() { changesRounding_ = true; }
  /// The same for one value inside what it rebuilds.
  void changesRoundingOf(const Value& old) { rounded_.push_back(&old); }

  const Value& constant(Tensor value) override;
  /// Puts a new constant into the main graph, or a new node into the graph of its one input, which is not new.
  void hoist(const Value& value) { hoisted_.push_back(&value); }
  /// For a new value. The engine makes the name unique.
  void suggestName(const Value& value, std::string name) { const_cast<Value&>(value).setName(std::move(name)); }

  /// `now` has the contents of `old`, a node's output in the root's graph, and takes over its uses.
  void rewire(const Value& old, const Value& now);
  static Outcome done() { return {Outcome::Kind::Patched, nullptr, {}}; }

  /// Each of these rewires and is done. This one takes the node's first output.
  Outcome replace(const Node& old, const Value& now);
  /// Output by output, as far as `now` has them.
  Outcome replace(const Node& old, const Node& now);
  /// By a node of the same operator.
  template <class Params>
  Outcome replace(const Node& old, const Params& params, const Operands& inputs) {
    return replace(old, addNode(old.op(), inputs, params));
  }

 protected:
  Node& store(std::unique_ptr<Node> node) override;

 private:
  friend class Committer;

  const Node& root_;
  const Model& model_;
  const RewriteOptions& options_;
  const KnownSizes& sizes_;
  bool changesRounding_ = false;
  Operands rounded_, hoisted_;
  std::vector<std::unique_ptr<Value>> constants_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::pair<const Value*, const Value*>> rewires_;
};

}  // namespace onnxfold
