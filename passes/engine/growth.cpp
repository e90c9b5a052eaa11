#include "passes/engine/growth.h"

#include <algorithm>

namespace onnxfold {
namespace {

/// The total is this many times the limit on one constant, or this share of the weights if that is more.
constexpr double kConstants = 16, kShareOfWeights = 0.01;
/// A list of sizes or axes is no larger than the node that it saves.
constexpr double kNegligibleBytes = 128;

double bytesOf(const Value& value) {
  return value.constant() != nullptr ? static_cast<double>(value.constant()->byteSize()) : 0;
}

double constantBytes(Graph& root) {
  double bytes = 0;
  for (const Graph* graph : allGraphs(root)) {
    for (const Value* initializer : graph->initializers()) bytes += bytesOf(*initializer);
    for (const Node* node : graph->nodes()) {
      if (node->is(Op::Constant) && node->outputCount() == 1) bytes += bytesOf(node->output());
    }
  }
  return bytes;
}

}  // namespace

GrowthBudget::GrowthBudget(const Model& model, uint64_t perConstant)
    : model_(model), limit_(constantBytes(*model.graph)) {
  for (const Function& function : model.functions) limit_ += constantBytes(*function.body);
  limit_ += std::max(kConstants * static_cast<double>(perConstant), kShareOfWeights * limit_);
}

void GrowthBudget::recount() { bytes_ = constantBytes(*model_.graph); }

bool GrowthBudget::take(const Change& change) {
  // Copies of a body's constants are stored once in the end.
  if (change.root->hasSubgraphs() || change.root->is(Op::Unknown)) return true;
  double growth = 0;
  for (const Value* constant : change.constants) growth += bytesOf(*constant);
  for (const Node* node : change.added) {
    if (node->is(Op::Constant)) growth += static_cast<double>(node->attributes().getTensor("value").byteSize());
  }
  if (growth <= kNegligibleBytes) return true;
  for (const Value* orphan : change.orphans()) growth -= bytesOf(*orphan);
  if (growth > kNegligibleBytes && bytes_ + growth > limit_) return false;
  bytes_ += growth;
  return true;
}

}  // namespace onnxfold
