#include "passes/engine/namer.h"

#include <algorithm>
#include <unordered_map>

#include "core/base/text.h"

namespace onnxfold {
namespace {

/// Names that derive from derived names would otherwise grow with every rewrite.
std::string shortened(const std::string& name) {
  size_t length = std::min<size_t>(name.size(), 120);
  while (length > 0 && length < name.size() && (name[length] & 0xc0) == 0x80) --length;
  return name.substr(0, length);
}

/// For each new node, the removed node of the same operator that it most likely stands for.
std::unordered_map<const Node*, const Node*> findSources(const Change& change) {
  std::unordered_map<const Node*, const Node*> sources;
  std::unordered_set<const Node*> claimed;
  for (const Change::Rewire& rewire : change.rewires) {
    const Node* old = rewire.old->producer();
    const Node* now = rewire.now->producer();
    if (old == nullptr || now == nullptr || !old->isRemoved() || !old->is(now->op()) || sources.contains(now)) continue;
    if (claimed.insert(old).second) sources.emplace(now, old);
  }
  std::vector<const Node*> lastFirst = change.removed;
  std::stable_sort(lastFirst.begin(), lastFirst.end(),
                   [](const Node* a, const Node* b) { return a->position > b->position; });
  std::unordered_map<Op, std::vector<const Node*>> byOp;
  for (const Node* node : lastFirst) {
    if (!claimed.contains(node)) byOp[node->op()].push_back(node);
  }
  for (const Node* node : change.added) {
    std::vector<const Node*>& candidates = byOp[node->op()];
    if (!candidates.empty() && node->name.empty() && sources.emplace(node, candidates.back()).second)
      candidates.pop_back();
  }
  return sources;
}

}  // namespace

Namer::Namer(Graph& graph) {
  for (const Graph* each : allGraphs(graph)) {
    for (const Value* input : each->inputs()) values_.reserve(input->name());
    for (const Value* initializer : each->initializers()) values_.reserve(initializer->name());
    for (const Node* node : each->nodes()) {
      for (size_t i = 0; i < node->outputCount(); ++i) values_.reserve(node->output(i).name());
    }
  }
}

void Namer::name(const Change& change, const std::unordered_set<const Value*>& heirs) {
  if (change.added.empty() && change.constants.empty()) return;
  std::unordered_set<const Value*> unnamed(change.constants.begin(), change.constants.end());
  for (const Node* node : change.added) {
    for (size_t i = 0; i < node->outputCount(); ++i) unnamed.insert(&node->output(i));
  }
  for (const Value* heir : heirs) unnamed.erase(heir);

  const auto sources = findSources(change);
  const Node& root = *change.root;
  const std::string stem = shortened(root.outputCount() > 0 ? root.output().name() : root.name);
  for (Node* node : change.added) {
    const auto found = sources.find(node);
    const Node* source = found != sources.end() ? found->second : nullptr;
    if (source != nullptr && node->name.empty()) {
      node->name = source->name;
      node->opaque = source->opaque;
      node->position = source->position;
    } else if (node->name.empty() && !root.name.empty()) {
      node->name = cat(shortened(root.name), '/', node->type());
    }
    nameValues(*node, source, stem, unnamed);
  }
  for (Value* constant : change.constants) {
    if (unnamed.contains(constant)) constant->setName(values_.unique(stem + "_constant"));
  }
}

void Namer::nameValues(Node& node, const Node* source, const std::string& stem,
                       std::unordered_set<const Value*>& unnamed) {
  for (size_t i = 0; i < node.outputCount(); ++i) {
    Value& output = node.output(i);
    if (unnamed.erase(&output) == 0) continue;
    const bool hasModel = source != nullptr && i < source->outputCount();
    const bool isCopy = !node.output().name().empty() && node.is(Op::Unknown);
    const bool leftOut =
        output.name().empty() && !output.isUsed() && (isCopy || (hasModel && source->output(i).name().empty()));
    if (leftOut && !node.is(Op::Split)) continue;
    std::string wish = output.name().empty() && hasModel ? shortened(source->output(i).name()) : output.name();
    output.setName(values_.unique(wish.empty() ? cat(stem, '_', node.type()) : wish));
    output.declaration = nullptr;
  }
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (node.constantInput(i) == nullptr || unnamed.erase(&node.input(i)) == 0) continue;
    const bool hasModel = source != nullptr && source->constantInput(i) != nullptr;
    std::string wish = node.input(i).name();
    if (wish.empty()) wish = hasModel ? source->input(i).name() : cat(node.label(), "_input", i);
    node.input(i).setName(values_.unique(wish.empty() ? stem : shortened(wish)));
  }
}

}  // namespace onnxfold
