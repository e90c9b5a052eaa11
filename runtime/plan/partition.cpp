#include "runtime/plan/partition.h"

#include <algorithm>
#include <ranges>

#include "core/base/checked.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/infer/infer.h"
#include "core/ops/microsoft_params.h"
#include "core/ops/op_info.h"
#include "runtime/plan/expansion.h"

namespace onnxfold {
namespace {

bool hasPlainElements(ElementType type) { return bitWidth(type) > 0; }

/// Whether the input tells where in the cache the new keys belong.
bool locatesKvCache(const Node& node, size_t index) {
  return node.is(Op::GroupQueryAttention) && (index == GroupQueryParams::Lengths || index == GroupQueryParams::Total);
}

uint64_t signatureOf(const Node& node, const Operands& translated) {
  uint64_t hash = 0;
  for (size_t i = 0; i < translated.size(); ++i) {
    if (translated[i] == nullptr || node.constantInput(i) != nullptr) continue;
    const Tensor* known = translated[i]->constant();
    if (known != nullptr && known->byteSize() <= kComparedBytes) hash = hashCombine(hash, known->sampleHash());
    for (const Dim& size : *translated[i]->shape()) hash = hashCombine(hash, size.value());
  }
  return hash;
}

const Ints& storeStrides(const Held& held) {
  static const Ints kNone;
  return held.store ? held.store->strides() : kNone;
}

class PartitionBuilder {
 public:
  PartitionBuilder(const Scope& scope, const PartitionContext& context)
      : scope_(scope),
        folds_(context.folds),
        evaluator_(context.evaluator),
        observer_(context.observer),
        decoding_(context.decoding) {}

  /// False if the node has to run on its own.
  bool add(const Node& node) {
    if (node.hasSubgraphs() || !evaluator_.supports(node.op()) || node.outputCount() == 0) return false;
    Operands inputs;
    bool allConstant = !hasTrait(node, kRandom);
    for (const Value* original : node.inputs()) {
      const bool isPinned = original != nullptr && decoding_ && locatesKvCache(node, inputs.size());
      inputs.push_back(isPinned ? pin(*original) : original != nullptr ? translate(*original) : nullptr);
      if (original == nullptr) continue;
      if (inputs.back() == nullptr) return false;
      allConstant = allConstant && inputs.back()->constant() != nullptr;
    }
    auto copy = Node::create(node.op(), node.opset(), inputs, node.attributes(), node.outputCount());
    copy->name = node.label();
    for (size_t i = 0; i < node.outputCount(); ++i) copy->output(i).setName(node.output(i).name());
    if (!(allConstant ? fold(node, std::move(copy)) : place(node, std::move(copy)))) return false;
    ++partition_.length;
    if (decoding_) partition_.signatures.push_back(signatureOf(node, inputs));
    return true;
  }

  Partition finish(const std::function<bool(const Value&, size_t)>& isNeededAfter) {
    for (const Value* original : defined_) {
      const Value& value = *translated_.at(original);
      const bool isNeeded = isNeededAfter(*original, partition_.length);
      const bool isObserved =
          interestIn(*original, value).reads && !partition_.interceptions.contains(value.producer());
      if (!isNeeded && !isObserved) continue;
      if (value.constant() != nullptr) {
        partition_.knownResults.push_back({original, isNeeded, isObserved, *value.constant()});
      } else {
        partition_.graph->addOutput(value);
        partition_.outputs.push_back({original, isNeeded, isObserved});
        if (decoding_ && original->isGraphOutput()) markAppend(value);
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
    guard(original, held, known);
    if (known) return entry->second = &constant(original, tensor);
    if (!held.datum.isTensor() || !hasPlainElements(tensor.type())) return nullptr;
    partition_.inputs.push_back(&original);
    entry->second = &partition_.graph->addInput(original.name(), Facts::tensor(tensor.type(), toDims(tensor.shape())));
    origins_[entry->second] = &original;
    return entry->second;
  }

  /// As a constant, if it was computed before the partition.
  const Value* pin(const Value& original) {
    const Value* value = translate(original);
    if (!origins_.contains(value)) return value;
    const Held held = scope_.get(original);
    guard(original, held, true);
    return &constant(original, held.datum.tensor);
  }

  void guard(const Value& original, const Held& held, bool usesContents) {
    const Tensor& tensor = held.datum.tensor;
    partition_.guards.push_back({&original, held.datum.kind, tensor.type(), tensor.shape(),
                                 usesContents ? tensor : Tensor(), storeStrides(held)});
  }

  void markAppend(const Value& present) {
    const Node* concat = present.producerIf(Op::Concat);
    if (concat == nullptr || concat->inputCount() != 2 || bitWidth(present.type()) < 8) return;
    const auto past = origins_.find(&concat->input(0));
    const bool grows = present.shape() != concat->input(0).shape();
    if (past != origins_.end() && past->second->isGraphInput() && grows) partition_.appends[concat] = past->second;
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
    const Operands expanded = expand(*copy, *partition_.graph, evaluator_, decoding_);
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
  bool decoding_;
  Partition partition_;
  /// From the model's values to the partition's, and from its inputs back.
  std::unordered_map<const Value*, const Value*> translated_, origins_;
  Operands defined_;
};

}  // namespace

bool cheaplyEqual(const Tensor& a, const Tensor& b) {
  return (a.identity() == b.identity() || a.byteSize() <= kComparedBytes) && a == b;
}

const Held* Scope::find(const Value& value) const {
  const auto found = values_.find(&value);
  return found != values_.end() ? &found->second : nullptr;
}

void Scope::take(Scope& other, const std::function<const Value*(const Value*)>& rename) {
  while (!other.values_.empty()) {
    auto entry = other.values_.extract(other.values_.begin());
    entry.key() = rename(entry.key());
    if (entry.key() == nullptr) continue;
    values_.erase(entry.key());
    values_.insert(std::move(entry));
  }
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
  if (held == nullptr || held->datum.kind != kind || storeStrides(*held) != strides) return false;
  const Tensor& tensor = held->datum.tensor;
  return tensor.type() == type && tensor.shape() == shape && (!contents || cheaplyEqual(tensor, contents));
}

Partition makePartition(std::span<const Node* const> nodes, const Scope& scope, const PartitionContext& context,
                        const std::function<bool(const Value&, size_t)>& isNeededAfter) {
  PartitionBuilder builder(scope, context);
  for (const Node* node : nodes) {
    if (!builder.add(*node)) break;
  }
  return builder.finish(isNeededAfter);
}

}  // namespace onnxfold
