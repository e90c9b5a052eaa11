#include "runtime/session/kv_tracker.h"

#include <algorithm>

namespace onnxfold {
namespace {

bool extendsKvCache(const Node* node) {
  switch (node->op()) {
    case Op::Concat:
      return node->inputCount() == 2 && node->hasInput(0) && node->input(0).isGraphInput() &&
             node->outputCount() == 1 && node->output().isGraphOutput();
    case Op::Attention:
    case Op::MultiHeadAttention:
    case Op::MsAttention:
    case Op::QAttention:
    case Op::GroupQueryAttention: return node->outputCount() > 1 && node->output(1).isGraphOutput();
    default: return false;
  }
}

}  // namespace

bool hasKvCache(const Graph& graph) { return std::ranges::any_of(allNodes(graph), extendsKvCache); }

bool KvTracker::continuesLastRun(const Feed& feed) const {
  return std::ranges::any_of(feed,
                             [&](const auto& input) { return results_.contains(input.second.tensor.identity()); });
}

std::shared_ptr<GrowingTensor> KvTracker::storeOf(const Tensor& tensor) const {
  const auto found = results_.find(tensor.identity());
  const bool isSame = found != results_.end() && found->second.datum.tensor.shape() == tensor.shape();
  return isSame ? found->second.store : nullptr;
}

void KvTracker::remember(const std::vector<Datum>& results, const Scope& scope) {
  for (const Datum& result : results) {
    if (result.isTensor()) results_[result.tensor.identity()] = {result};
  }
  // The results of an If have lost their stores, but those of its branch are still in the scope.
  for (const auto& [value, held] : scope.values()) {
    const auto found = held.store ? results_.find(held.datum.tensor.identity()) : results_.end();
    if (found != results_.end()) found->second = held;
  }
}

}  // namespace onnxfold
