#include "runtime/session/kv_appender.h"

#include <algorithm>
#include <unordered_set>

#include "core/base/limits.h"

namespace onnxfold {
namespace {

bool canAppend(const Tensor& past, const Tensor& fresh, int64_t axis) {
  if (!past || !fresh || past.type() != fresh.type() || bitWidth(past.type()) < 8 || past.rank() != fresh.rank() ||
      axis < 0 || axis >= past.rank() || fresh.size() == 0)
    return false;
  Shape shape = past.shape();
  shape[axis] = fresh.dim(axis);
  return shape == fresh.shape() && past.byteSize() + fresh.byteSize() < limits::kTensorBytes / 2;
}

}  // namespace

bool extendsKvCache(const Node& node) {
  return node.is(Op::Concat) && node.inputCount() == 2 && node.hasInput(0) && node.hasInput(1) &&
         node.input(0).isGraphInput() && node.outputCount() == 1 && node.output().isGraphOutput();
}

KvAppender::KvAppender(const Graph& graph)
    : hasCache_(std::ranges::any_of(allNodes(graph), [](const Node* node) { return extendsKvCache(*node); })) {}

bool KvAppender::continuesLastRun(const Feed& feed) {
  std::unordered_set<const void*> results;
  for (const Datum& result : lastResults_) results.insert(result.tensor.identity());
  const bool continues = std::ranges::any_of(
      feed, [&](const auto& input) { return input.second.tensor && results.contains(input.second.tensor.identity()); });
  lastResults_.clear();
  if (!continues) presents_.clear();
  return continues;
}

void KvAppender::finishRun(const std::vector<Datum>& results) {
  if (hasCache_) lastResults_ = results;
}

std::optional<Held> KvAppender::append(const Node& node, const Datum& past, const Datum& fresh) {
  const int64_t given = node.attributes().getInt("axis", 1), axis = given < 0 ? given + past.tensor.rank() : given;
  if (!past.isTensor() || !fresh.isTensor() || !canAppend(past.tensor, fresh.tensor, axis)) return std::nullopt;
  Held& present = presents_[&node];
  const Tensor& last = present.datum.tensor;
  if (last.identity() != past.tensor.identity() || last.shape() != past.tensor.shape() ||
      present.store->room() < fresh.tensor.dim(axis)) {
    const int64_t length = past.tensor.dim(axis) + fresh.tensor.dim(axis);
    present = {.store = std::make_shared<GrowingTensor>(past.tensor, axis, 2 * length)};
    present.store->append(past.tensor);
  }
  present.store->append(fresh.tensor);
  present.datum = present.store->snapshot();
  return present;
}

}  // namespace onnxfold
