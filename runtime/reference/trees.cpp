#include <algorithm>
#include <cmath>
#include <set>

#include "core/ops/ml_params.h"
#include "runtime/reference/scores.h"

namespace onnxfold::reference {
namespace {

using Aggregate = ForestParams::Aggregate;
using Test = ForestParams::Test;
using TreeNode = ForestParams::TreeNode;

bool holds(const TreeNode& node, double x) {
  if (std::isnan(x)) return node.missingIsTrue;
  switch (node.test) {
    case Test::LessOrEqual: return x <= node.threshold;
    case Test::Less: return x < node.threshold;
    case Test::GreaterOrEqual: return x >= node.threshold;
    case Test::Greater: return x > node.threshold;
    case Test::Equal: return x == node.threshold;
    case Test::NotEqual: return x != node.threshold;
    default: return std::ranges::count(node.members, x) > 0;
  }
}

const TreeNode& leafFor(const ForestParams& forest, size_t root, std::span<const double> features) {
  const TreeNode* node = &forest.nodes[root];
  for (size_t depth = 0; node->test != Test::Leaf; ++depth) {
    require(depth < forest.nodes.size(), "a tree has a cycle");
    require(node->feature >= 0 && node->feature < std::ssize(features), "a tree reads feature ", node->feature,
            ", but the input has ", features.size());
    node = &forest.nodes[holds(*node, features[node->feature]) ? node->ifTrue : node->ifFalse];
  }
  return *node;
}

/// A target for which no leaf votes gets 0, plus its base value.
Reals scoresOf(const ForestParams& forest, const Tensor& samples) {
  const Reals x(samples);
  const int64_t width = samples.dim(1);
  Reals scores = Reals::filled({samples.dim(0), forest.targets});
  for (int64_t sample = 0; sample < samples.dim(0); ++sample) {
    const std::span row(scores.data() + sample * forest.targets, forest.targets);
    std::vector<bool> hasVote(row.size());
    for (const size_t root : forest.roots) {
      for (const auto& [target, weight] : leafFor(forest, root, std::span(x.data() + sample * width, width)).votes) {
        row[target] = !hasVote[target]                     ? weight
                      : forest.aggregate == Aggregate::Min ? std::min(row[target], weight)
                      : forest.aggregate == Aggregate::Max ? std::max(row[target], weight)
                                                           : row[target] + weight;
        hasVote[target] = true;
      }
    }
    for (size_t target = 0; target < row.size(); ++target) {
      if (forest.aggregate == Aggregate::Average && hasVote[target]) row[target] /= forest.roots.size();
      if (!forest.base.empty()) row[target] += forest.base[target % forest.base.size()];
    }
  }
  return scores;
}

void regress(Call& call) {
  const ElementType type = call.is(Op::TreeEnsemble) ? call.input(0).type() : ElementType::Float;
  call.give(transformed(call, scoresOf(call.params<ForestParams>(), samplesOf(call)), type));
}

void classify(Call& call) {
  const auto forest = call.params<ForestParams>();
  Reals scores = scoresOf(forest, samplesOf(call));
  std::set<int64_t> voted;
  bool isProbability = readPostTransform(call.node()) == PostTransform::None;
  for (const TreeNode& node : forest.nodes) {
    for (const auto& [target, weight] : node.votes) {
      voted.insert(target);
      isProbability = isProbability && weight >= 0;
    }
  }
  // The spec is silent on this, but converters rely on it: with two classes and votes for only one, whichever it is,
  // they are for the second, as a probability or as a margin.
  if (forest.targets == 2 && voted.size() == 1) {
    const Reals second = Reals::filled({scores.shape()[0]});
    for (int64_t i = 0; i < second.size(); ++i) second[i] = scores[2 * i + *voted.begin()];
    scores = withComplement(second, isProbability ? 1 : 0);
  }
  giveClasses(call, scores, scores);
}

}  // namespace

void addTreeKernels(KernelTable& table) {
  table.add({Op::TreeEnsemble, Op::TreeEnsembleRegressor}, regress);
  table.add({Op::TreeEnsembleClassifier}, classify);
}

}  // namespace onnxfold::reference
