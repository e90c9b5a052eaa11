#pragma once

#include <functional>
#include <memory>
#include <span>
#include <unordered_map>

#include "core/ir/graph.h"
#include "runtime/backend/observer.h"
#include "runtime/plan/growing_tensor.h"
#include "runtime/plan/node_evaluator.h"

namespace onnxfold {

/// Larger tensors count as equal only if they are one: comparing them would cost as much as it saves.
inline constexpr size_t kComparedBytes = 1024;
bool cheaplyEqual(const Tensor& a, const Tensor& b);

/// A value during a run.
struct Held {
  Datum datum;
  /// It follows from constants and shapes alone, so a plan may build on its contents.
  bool known = false;
  /// If set, the tensor lies in it, and a plan reads it there.
  std::shared_ptr<GrowingTensor> store;
};

/// All values of a run, those of enclosing graphs too.
class Scope {
 public:
  /// Constants need no entry. Throws for a value that was not computed.
  Held get(const Value& value) const;
  const Held* find(const Value& value) const;
  /// Moves all values of the other scope here, each under the name that `rename` gives. It drops those that get none.
  void take(Scope& other, const std::function<const Value*(const Value*)>& rename);
  void set(const Value& value, Held held) { values_[&value] = std::move(held); }
  void erase(const Value& value) { values_.erase(&value); }
  const std::unordered_map<const Value*, Held>& values() const { return values_; }

 private:
  std::unordered_map<const Value*, Held> values_;
};

/// Folds each node once for the same inputs, so that all plans of a model share the result and its packed form.
class FoldCache {
 public:
  const std::vector<Datum>& compute(const Node& node, std::vector<Datum> inputs, const NodeEvaluator& evaluator);

 private:
  struct Entry {
    std::vector<Datum> inputs, outputs;
  };
  std::unordered_map<const Node*, Entry> entries_;
};

/// The longest run of nodes whose shapes follow from what a scope holds, as a graph of its own with static shapes.
struct Partition {
  /// What the partition assumes about a value from before it.
  struct Guard {
    bool holds(const Scope& scope) const;

    const Value* value = nullptr;
    Datum::Kind kind = Datum::Kind::None;
    ElementType type = ElementType::Undefined;
    Shape shape;
    /// Set if its contents were used.
    Tensor contents;
    /// Of its store, if it has one.
    Ints strides;
  };

  /// A value of the model that later nodes need, or the observer, or both.
  struct Result {
    const Value* value = nullptr;
    bool isNeeded = false, isObserved = false;
    /// Only of a known result.
    Tensor tensor;
  };

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<Guard> guards;
  /// The model's values for the graph's inputs.
  Operands inputs;
  /// Concats that extend a KV cache in its store, each with the model's value for that cache.
  std::unordered_map<const Node*, const Value*> appends;
  /// One for each of the graph's outputs, and those that were computed while planning.
  std::vector<Result> outputs, knownResults;
  /// Nodes of no operator, each of which hands a value of the model to the observer and gives what that leaves.
  std::unordered_map<const Node*, const Value*> interceptions;
  /// How many of the model's nodes it covers.
  size_t length = 0;
  /// While decoding: for each of those, a hash of what it assumes about their inputs.
  std::vector<uint64_t> signatures;
};

struct PartitionContext {
  FoldCache& folds;
  const NodeEvaluator& evaluator;
  /// May be null.
  const Observer* observer;
  /// The caller feeds results back, so KV caches are to grow in place.
  bool decoding;
};

/// `isNeededAfter(value, n)` tells whether anything reads the value once the first n nodes have run.
Partition makePartition(std::span<const Node* const> nodes, const Scope& scope, const PartitionContext& context,
                        const std::function<bool(const Value&, size_t)>& isNeededAfter);

}  // namespace onnxfold
