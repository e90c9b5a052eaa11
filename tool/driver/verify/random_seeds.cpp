#include "tool/driver/verify/random_seeds.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "core/base/hash.h"
#include "core/ops/op_info.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

std::vector<Node*> unseededNodes(const Model& model) {
  std::vector<Node*> nodes = allNodes(*model.graph);
  for (const Function& function : model.functions)
    std::ranges::copy(allNodes(*function.body), std::back_inserter(nodes));
  // A Dropout can have a seed only in the opsets that give it a training mode.
  std::erase_if(nodes, [](const Node* node) {
    return !hasTrait(*node, kRandom) || node->outputCount() == 0 || node->attributes().has("seed") ||
           (node->is(Op::Dropout) && !node->hasInput(2));
  });
  return nodes;
}

std::unordered_set<std::string> resultNames(const std::vector<Node*>& nodes) {
  std::unordered_set<std::string> names;
  for (const Node* node : nodes) names.insert(node->output().name());
  return names;
}

void seedNodes(const Model& model, const std::unordered_set<std::string>& othersNames, uint64_t seed) {
  std::map<Op, uint64_t> unpaired;
  for (Node* node : unseededNodes(model)) {
    const std::string& name = node->output().name();
    // These two draw what the RandomUniformLike of their decompositions does.
    const Op op = node->is(Op::Dropout) || node->is(Op::Bernoulli) ? Op::RandomUniformLike : node->op();
    const uint64_t hash =
        othersNames.contains(name) ? hashText(name, seed) : hashText(opType(op), seed + unpaired[op]++);
    // Most operators have a float for it, which holds 24 bits.
    const auto own = static_cast<int64_t>(hash % (1 << 24));
    node->is(Op::Dropout) ? node->attributes().setInt("seed", own)
                          : node->attributes().setFloat("seed", static_cast<float>(own));
  }
}

}  // namespace

bool drawsRandomNumbers(const Model& model) {
  return std::ranges::any_of(everyNode(model), [](const Node* node) { return hasTrait(*node, kRandom); });
}

std::optional<std::pair<Model, Model>> withPairedSeeds(const Model& first, const Model& second, uint64_t seed,
                                                       bool always) {
  const auto ofFirst = resultNames(unseededNodes(first)), ofSecond = resultNames(unseededNodes(second));
  if (ofFirst == ofSecond && (!always || ofFirst.empty())) return std::nullopt;
  std::pair copies(first.clone(), second.clone());
  seedNodes(copies.first, ofSecond, seed);
  seedNodes(copies.second, ofFirst, seed);
  return copies;
}

}  // namespace onnxfold
