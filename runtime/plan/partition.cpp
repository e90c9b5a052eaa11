#include "runtime/plan/partition.h"

#include <algorithm>
#include <ranges>

#include "core/base/checked.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "runtime/plan/expansion.h"

namespace onnxfold {
namespace {

/// Larger tensors count as equal only if they are one: comparing them would cost as much as it saves.
constexpr size_t kComparedBytes = 1024;

bool cheaplyEqual(const Tensor& a, const Tensor& b) {
  return (a.identity() == b.identity() || a.byteSize() <= kComparedBytes) && a == b;
}

bool hasPlainElements(ElementType type) { return bitWidth(type) > 0; }

class PartitionBuilder {
 public:
  PartitionBuilder(const Scope& scope, FoldCache& folds, const NodeEvaluator& evaluator, const Observer* observer)
      : scope_(scope), folds_(folds), evaluator_(evaluator), observer_(observer) {}

  /// False if the node has to run on its own.
  bool add(const Node& node) {
    if (node.is(Op::Constant) && node.output().constant() != nullptr) return true;
    if (node.hasSubgraphs() || !evaluator_.supports(node.op()) || node.outputCount() == 0) return false;
    Operands inputs;
    bool allConstant = !hasTrait(node, kRandom);
    for (const Value* original : node.inputs()) {
      inputs.push_back(original != nullptr ? translate(*original) : nullptr);
      if (original == nullptr) continue;
      if (inputs.back() == nullptr) return false;
      allConstant = allConstant && inputs.back()->constant() != nullptr;
    }
    auto copy = Node::create(node.op(), node.opset(), inputs, node.attributes(), node.outputCount());
    copy->name = node.label();
    for (size_t i = 0; i < node.outputCount(); ++i) copy->output(i).setName(node.output(i).name());
    return allConstant ? fold(node, std::move(copy)) : place(node, std::move(copy));
  }

  /// For a node that was added.
  void sign(const Node& node) {
    uint64_t& hash = partition_.signatures.emplace_back();
    for (const Value* original : node.inputs()) {
      if (original == nullptr || original->constant() != nullptr) continue;
      const Value& value = *translated_.at(original);
      const Tensor* known = value.constant();
      if (known != nullptr && known->byteSize() <= kComparedBytes) hash = hashCombine(hash, known->sampleHash());
      for (const Dim& size : *value.shape()) hash = hashCombine(hash, size.value());
    }
  }

  Partition finish(const std::function<bool(const Value&, size_t)>& isNeededAfter) {
    const size_t length = partition_.signatures.size();
    for (const Value* original : defined_) {
      const Value& value = *translated_.at(original);
      const bool isNeeded = isNeededAfter(*original, length);
      const bool isObserved =
          interestIn(*original, value).reads && !partition_.interceptions.contains(value.producer());
      if (!isNeeded && !isObserved) continue;
      if (value.constant() != nullptr) {
        partition_.knownResults.push_back({original, isNeeded, isObserved, *value.constant()});
      } else {
        partition_.graph->addOutput(value);
        partition_.outputs.push_back({original, isNeeded, isObserved});
      }
    }
    dropUnreadNodes();
    return std::move(partition_);
  }

 private:
  const Value& constant(const Value& original, const Tensor& tensor) {
    return partition_.graph->addInitializer(original.name(), tensor);
  }

  Observer::Interest interestIn(const Value& original, const Value& value) const {
    return observer_ != nullptr ? observer_->interestIn(original, value.type()) : Observer::Interest();
  }

  /// No kernel looks through a node that it does not know, so all readers get what the observer leaves.
  const Value& intercept(const Value& original, const Value& value) {
    Node& node = partition_.graph->add(Node::create("onnxfold", "Observe", 1, {&value}, {}, 1));
    node.output().setName(value.name());
    node.output().facts() = value.facts();
    partition_.interceptions[&node] = &original;
    return node.output();
  }

  void define(const Value& original, const Value& value) {
    const bool isReplaced = value.constant() == nullptr && interestIn(original, value).replaces;
    translated_[&original] = isReplaced ? &intercept(original, value) : &value;
    defined_.push_back(&original);
  }

  /// Null for what a plan cannot hold: a sequence, an empty optional, strings.
  const Value* translate(const Value& original) {
    const auto [entry, isNew] = translated_.emplace(&original, nullptr);
    if (!isNew) return entry->second;
    if (original.constant() != nullptr) return entry->second = &constant(original, *original.constant());
    const Held held = scope_.get(original);
    const Tensor& tensor = held.datum.tensor;
    const bool known = held.datum.isTensor() && (held.known || tensor.size() == 0);
    partition_.guards.push_back(
        {&original, held.datum.kind, tensor.type(), tensor.shape(), known ? tensor : Tensor(), held.store});
    if (known) return entry->second = &constant(original, tensor);
    if (!held.datum.isTensor() || !hasPlainElements(tensor.type())) return nullptr;
    partition_.inputs.push_back(&original);
    entry->second = &partition_.graph->addInput(original.name(), Facts::tensor(tensor.type(), toDims(tensor.shape())));
    if (held.store) partition_.stores[entry->second] = held.store.get();
    return entry->second;
  }

  bool fold(const Node& node, std::unique_ptr<Node> copy) {
    std::vector<Datum> inputs;
    for (const Value* input : copy->inputs()) inputs.push_back(input != nullptr ? Datum(*input->constant()) : Datum());
    const std::vector<Datum>& results = folds_.compute(node, std::move(inputs), evaluator_);
    for (size_t i = 0; i < node.outputCount(); ++i) {
      if (!results[i].isTensor() && !node.output(i).name().empty()) return false;
    }
    if (hasTrait(node, kDequantizes)) {
      // An integer kernel wants the weight as it is stored.
      Value& output = partition_.graph->add(std::move(copy)).output();
      output.facts() = Facts::of(results[0].tensor);
      define(node.output(), output);
      return true;
    }
    for (size_t i = 0; i < node.outputCount(); ++i) {
      if (results[i].isTensor()) define(node.output(i), constant(node.output(i), results[i].tensor));
    }
    return true;
  }

  bool place(const Node& node, std::unique_ptr<Node> copy) {
    const std::vector<Facts> facts = inferNode(*copy, nullptr);
    if (const auto sizes = facts[0].ints(); sizes && (node.is(Op::Shape) || node.is(Op::Size))) {
      define(node.output(), constant(node.output(), Tensor::of(*facts[0].staticShape(), *sizes)));
      return true;
    }
    for (size_t i = 0; i < node.outputCount(); ++i) {
      if (i > 0 && node.output(i).name().empty()) continue;
      const auto shape = facts[i].staticShape();
      if (!facts[i].isTensor() || !shape || !hasPlainElements(facts[i].type) || elementCount(*shape) == 0) return false;
      if (storageBytes(facts[i].type, elementCount(*shape)) > limits::kTensorBytes) return false;
      // Nothing else of what inference can prove: a kernel must not rest on what the optimizer rests on.
      copy->output(i).facts() = Facts::tensor(facts[i].type, facts[i].shape);
    }
    const Operands expanded = expand(*copy, *partition_.graph, evaluator_);
    const auto standsIn = [&](size_t i) {
      const Value& own = copy->output(i);
      return !own.shape() ||
             (i < expanded.size() && expanded[i]->type() == own.type() && expanded[i]->shape() == own.shape());
    };
    const bool isExpanded = std::ranges::all_of(std::views::iota(size_t{0}, node.outputCount()), standsIn);
    const Node& added = isExpanded ? *copy : partition_.graph->add(std::move(copy));
    for (size_t i = 0; i < node.outputCount(); ++i) {
      if (added.output(i).shape()) define(node.output(i), isExpanded ? *expanded[i] : added.output(i));
    }
    return true;
  }

  /// Those whose only readers were Shape nodes.
  void dropUnreadNodes() {
    const std::vector<Node*> nodes = partition_.graph->nodes();
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      bool read = false;
      for (size_t i = 0; i < (*node)->outputCount(); ++i) read = read || (*node)->usesOutput(i);
      if (!read) partition_.graph->remove(**node);
    }
  }

  const Scope& scope_;
  FoldCache& folds_;
  const NodeEvaluator& evaluator_;
  const Observer* observer_;
  Partition partition_;
  std::unordered_map<const Value*, const Value*> translated_;
  Operands defined_;
};

}  // namespace

const Held* Scope::find(const Value& value) const {
  const auto found = values_.find(&value);
  return found != values_.end() ? &found->second : nullptr;
}

Held Scope::get(const Value& value) const {
  if (value.constant() != nullptr) return {*value.constant(), true};
  const Held* held = find(value);
  if (held == nullptr) badInput("nothing computes ", quote(value.name()));
  return *held;
}

const std::vector<Datum>& FoldCache::compute(const Node& node, std::vector<Datum> inputs,
                                             const NodeEvaluator& evaluator) {
  Entry& entry = entries_[&node];
  const auto same = [](const Datum& a, const Datum& b) { return cheaplyEqual(a.tensor, b.tensor); };
  if (entry.outputs.empty() || !std::equal(inputs.begin(), inputs.end(), entry.inputs.begin(), same)) {
    entry.outputs = evaluator.fold(node, inputs);
    entry.inputs = std::move(inputs);
  }
  return entry.outputs;
}

bool Partition::Guard::holds(const Scope& scope) const {
  const Held* held = scope.find(*value);
  if (held == nullptr || held->datum.kind != kind || held->store != store) return false;
  const Tensor& tensor = held->datum.tensor;
  return tensor.type() == type && tensor.shape() == shape && (!contents || cheaplyEqual(tensor, contents));
}

Partition makePartition(std::span<const Node* const> nodes, const Scope& scope, FoldCache& folds,
                        const NodeEvaluator& evaluator, const Observer* observer,
                        const std::function<bool(const Value&, size_t)>& isNeededAfter) {
  PartitionBuilder builder(scope, folds, evaluator, observer);
  for (size_t i = 0; i < nodes.size() && builder.add(*nodes[i]); ++i) builder.sign(*nodes[i]);
  return builder.finish(isNeededAfter);
}

}  // namespace onnxfold
