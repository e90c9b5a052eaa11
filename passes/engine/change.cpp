#include "passes/engine/change.h"

#include <unordered_map>

namespace onnxfold {

std::vector<const Value*> Change::orphans(const std::unordered_set<const Value*>& mockOutputs) const {
  std::unordered_map<const Value*, int64_t> gained;
  const auto usesLeft = [&](const Value& value) {
    return std::ssize(value.uses()) - (mockOutputs.contains(&value) ? 1 : 0) + gained[&value];
  };
  for (const Node* node : added) {
    for (const Value* value : node->allInputs()) ++gained[value];
  }
  Operands suspects, unused;
  for (const Rewire& rewire : rewires) {
    const int64_t moved = usesLeft(*rewire.old) - (rewire.leavesOutput ? 1 : 0);
    gained[rewire.now] += moved;
    gained[rewire.old] -= moved;
    suspects.push_back(rewire.old);
  }
  std::unordered_set<const Value*> seen;
  std::unordered_set<const Node*> dying;
  while (!suspects.empty()) {
    const Value* value = suspects.back();
    suspects.pop_back();
    if (usesLeft(*value) > 0 || !seen.insert(value).second) continue;
    unused.push_back(value);
    const Node* node = value->producer();
    bool needed = node == nullptr;
    for (size_t i = 0; !needed && i < node->outputCount(); ++i) needed = usesLeft(node->output(i)) > 0;
    if (needed || !dying.insert(node).second) continue;
    for (const Value* read : node->allInputs()) {
      --gained[read];
      suspects.push_back(read);
    }
  }
  return unused;
}

}  // namespace onnxfold
