#include "passes/engine/record.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/base/text.h"
#include "core/ir/node_text.h"

namespace onnxfold {
namespace {

NodeRecord recordOf(const Node& node) {
  NodeRecord record{std::string(node.type()), node.label()};
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr) record.inputs.push_back(input->name());
  }
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.output(i).name().empty()) record.outputs.push_back(node.output(i).name());
  }
  return record;
}

/// An added node is compared with a removed one of its operator: that of its name, or else the last.
void addEdits(const Change& change, Strings& details) {
  std::unordered_set<const Node*> involved(change.added.begin(), change.added.end());
  involved.insert(change.removed.begin(), change.removed.end());
  // The edges between the nodes are in the record already.
  const auto isSame = [&](const Value& old, const Value& now) {
    if (old.constant() != nullptr || now.constant() != nullptr) return operandText(&old) == operandText(&now);
    return &old == &now || (involved.contains(old.producer()) && involved.contains(now.producer()));
  };
  std::map<std::string_view, std::vector<const Node*>> removed;
  for (const Node* node : change.removed) removed[node->type()].push_back(node);
  for (const Node* now : change.added | std::views::reverse) {
    std::vector<const Node*>& candidates = removed[now->type()];
    if (candidates.empty() || now->is(Op::Constant)) continue;
    const auto namesake = std::ranges::find(candidates, now->label(), &Node::label);
    const auto old = namesake != candidates.end() ? namesake : candidates.begin();
    for (const std::string& phrase : differencesOf(**old, *now, isSame))
      details.push_back(cat(now->type(), ' ', phrase));
    if (now->outputCount() > 0 && (*old)->outputCount() > 0 &&
        contradict((*old)->output().facts(), now->output().facts())) {
      details.push_back(
          cat(now->type(), " result: ", describe((*old)->output().facts()), " -> ", describe(now->output().facts())));
    }
    candidates.erase(old);
  }
}

/// Results that no added node gives.
void addShortcuts(const Change& change, Strings& details) {
  const std::unordered_set<const Node*> added(change.added.begin(), change.added.end());
  for (const Change::Rewire& rewire : change.rewires) {
    if (const Tensor* constant = rewire.now->constant()) {
      details.push_back("replaced by the constant " + elementsText(*constant).value_or(describe(*constant)));
    } else if (!added.contains(rewire.now->producer())) {
      details.push_back("replaced by " + operandText(rewire.now));
    }
  }
}

}  // namespace

void recordChange(const Change& change, RewriteRecord& record) {
  for (const Node* node : change.removed | std::views::reverse) {
    if (!node->is(Op::Constant)) record.removed.push_back(recordOf(*node));
  }
  for (const Node* node : change.added) {
    if (!node->is(Op::Constant)) record.added.push_back(recordOf(*node));
  }
  addEdits(change, record.details);
  addShortcuts(change, record.details);
  record.details.erase(std::ranges::unique(record.details).begin(), record.details.end());
}

}  // namespace onnxfold
