#include "core/ir/names.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/base/text.h"

namespace onnxfold {
namespace {

/// In the order in which they may claim a name.
std::vector<Value*> definedValues(const Graph& graph) {
  std::vector<Value*> values = graph.inputs();
  for (Value* output : graph.outputs()) {
    if (output->graph() == &graph) values.push_back(output);
  }
  const auto addInner = [&](Value& value) {
    if (!value.isGraphInput() && !value.isGraphOutput()) values.push_back(&value);
  };
  for (Value* initializer : graph.initializers()) addInner(*initializer);
  for (Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->outputCount(); ++i) addInner(node->output(i));
  }
  return values;
}

/// An operator that we do not know may look up its subgraph's inputs and outputs by name, as ONNX Runtime's
/// BeamSearch does. ONNX lets an input hide an outer name, and a node's result one that is defined only later.
bool mayHide(const Value& value, const Value& outer) {
  const Node* owner = value.graph()->owner();
  if (owner == nullptr || !owner->is(Op::Unknown) || outer.graph() == value.graph()) return false;
  if (value.isGraphInput()) return std::ranges::count(owner->captures(), &outer) == 0;
  if (!value.isGraphOutput() || outer.producer() == nullptr || outer.graph() != owner->graph()) return false;
  return outer.producer()->position >= owner->position;
}

class Renamer {
 public:
  explicit Renamer(Graph& root) : root_(root) {}

  void visit(Graph& graph) {
    std::vector<std::string_view> claimed;
    std::vector<const Value*> hidden;
    const std::vector<Value*> values = definedValues(graph);
    visible_.reserve(visible_.size() + values.size());
    for (Value* value : values) {
      if (value->name().empty() && !value->isUsed() && value->producer() != nullptr) continue;
      const auto holder = visible_.find(value->name());
      if (holder != visible_.end() && holder->second == value) continue;
      if (holder != visible_.end() && mayHide(*value, *holder->second)) {
        hidden.push_back(std::exchange(holder->second, value));
        continue;
      }
      if (holder != visible_.end() || value->name().empty())
        value->setName(fresh(value->name().empty() ? "value" : value->name()));
      visible_.emplace(value->name(), value);
      claimed.emplace_back(value->name());
    }
    std::unordered_set<std::string_view> nodeNames(graph.nodeCount());
    for (Node* node : graph.nodes()) {
      if (!node->name.empty() && !nodeNames.insert(node->name).second) node->name = fresh(node->name);
      if (!node->hasSubgraphs()) continue;
      for (Graph* subgraph : node->subgraphs()) visit(*subgraph);
    }
    if (&graph == &root_) return;
    for (const std::string_view name : claimed) visible_.erase(name);
    for (const Value* outer : hidden) visible_[outer->name()] = outer;
  }

 private:
  /// Most models need no new name, so the table is filled only when one does.
  std::string fresh(const std::string& wish) {
    if (!filled_) {
      for (const Graph* graph : allGraphs(root_)) {
        for (const Value* value : definedValues(*graph)) taken_.reserve(value->name());
        for (const Node* node : graph->nodes()) taken_.reserve(node->name);
      }
    }
    filled_ = true;
    return taken_.unique(wish);
  }

  Graph& root_;
  std::unordered_map<std::string_view, const Value*> visible_;
  NameTable taken_;
  bool filled_ = false;
};

}  // namespace

std::string NameTable::unique(const std::string& wish) {
  if (reserve(wish)) return wish;
  for (int& suffix = nextSuffix_[wish];;) {
    std::string name = cat(wish, '_', suffix++);
    if (reserve(name)) return name;
  }
}

void makeNamesUnique(Graph& graph) { Renamer(graph).visit(graph); }

}  // namespace onnxfold
