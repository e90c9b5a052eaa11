#include "tool/driver/outline/node_pairs.h"

#include <algorithm>

#include "core/base/text.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

std::vector<const Node*> computingNodes(const Model& model) {
  std::vector<const Node*> nodes = everyNode(model);
  std::erase_if(nodes, [](const Node* node) { return !computes(*node); });
  return nodes;
}

std::string outputText(const Node& node, size_t index) {
  return index < node.outputCount() ? quote(node.output(index).name()) : "none";
}

}  // namespace

bool computes(const Node& node) { return !node.is(Op::Constant) || node.output().constant() == nullptr; }

Pairs<const Node*> pairNodes(const Model& first, const Model& second) {
  return pairByKeys<const Node*>(
      computingNodes(first), computingNodes(second),
      {[](const Node* node) { return cat(node->type(), ' ', node->outputCount() > 0 ? node->output().name() : ""); },
       [](const Node* node) { return node->name; },
       // An unnamed node that has absorbed its producer or its user still has its weight.
       [](const Node* node) { return node->hasInput(1) ? cat(node->type(), ' ', node->input(1).name()) : ""; }});
}

Strings nodeDifferences(const Node& before, const Node& after, const SameInput& isSame) {
  if (before.type() != after.type()) return {cat("now ", after.describe())};
  Strings parts = differencesOf(before, after, isSame);
  const std::string from = domainLabel(before.domain()), to = domainLabel(after.domain());
  if (from != to) parts.insert(parts.begin(), cat("domain: ", from, " -> ", to));
  for (size_t i = 0; i < std::max(before.outputCount(), after.outputCount()); ++i) {
    const std::string old = outputText(before, i), now = outputText(after, i);
    if (old != now) parts.push_back(cat("output ", i, ": ", old, " -> ", now));
  }
  return parts;
}

}  // namespace onnxfold
