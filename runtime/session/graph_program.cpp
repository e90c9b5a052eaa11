#include "runtime/session/graph_program.h"

#include <algorithm>
#include <unordered_set>

#include "core/base/error.h"

namespace onnxfold {
namespace {

/// Each plan has an arena, so a model that sees ever new shapes must not keep them all.
constexpr size_t kPlansPerStart = 4;
/// Fewer nodes are planned anew in less time than their copies in and out of a plan take, and may belong to a fusion.
constexpr size_t kShortestKeptRun = 6;

bool readsWeights(const Node* node) {
  return std::ranges::any_of(node->inputs(), [](const Value* input) {
    return input != nullptr && input->constant() != nullptr && input->constant()->byteSize() > kComparedBytes;
  });
}

}  // namespace

GraphProgram::GraphProgram(const Graph& graph, bool decoding)
    : decoding_(decoding), results_(graph.outputs().begin(), graph.outputs().end()) {
  std::unordered_set<const Value*> needed(results_.begin(), results_.end());
  const std::vector<Node*> all = graph.nodes();
  for (auto at = all.rbegin(); at != all.rend(); ++at) {
    const Node& node = **at;
    bool runs = false;
    for (size_t i = 0; i < node.outputCount(); ++i) runs = runs || needed.contains(&node.output(i));
    if (!runs || node.output().constant() != nullptr) continue;
    nodes_.push_back(&node);
    Operands& dying = dying_.emplace_back();
    for (const Value* value : node.allInputs()) {
      if (needed.insert(value).second && value->graph() == &graph && value->constant() == nullptr)
        dying.push_back(value);
    }
  }
  std::reverse(nodes_.begin(), nodes_.end());
  std::reverse(dying_.begin(), dying_.end());
  for (size_t i = 0; i < dying_.size(); ++i) {
    for (const Value* value : dying_[i]) lastUse_[value] = i;
  }
  for (const Value* result : results_) lastUse_[result] = nodes_.size();
}

bool GraphProgram::isNeededFrom(const Value& value, size_t index) const {
  const auto last = lastUse_.find(&value);
  return last != lastUse_.end() && last->second >= index;
}

Partition GraphProgram::partitionOf(size_t start, size_t end, const Scope& scope, const PlanContext& context) const {
  return makePartition(std::span(nodes_).subspan(start, end - start), scope,
                       {context.folds, context.evaluator, context.observer, decoding_},
                       [&](const Value& value, size_t length) { return isNeededFrom(value, start + length); });
}

Partition GraphProgram::partitionFrom(size_t start, const Scope& scope, const PlanContext& context) const {
  const auto cut = cuts_.upper_bound(start);
  return partitionOf(start, cut != cuts_.end() ? *cut : nodes_.size(), scope, context);
}

bool GraphProgram::cutAroundChanges(size_t start, const std::vector<uint64_t>& before,
                                    const std::vector<uint64_t>& now) {
  const size_t count = cuts_.size();
  for (size_t first = 0; before.size() == now.size() && first < now.size();) {
    const size_t end = std::mismatch(now.begin() + first, now.end(), before.begin() + first).first - now.begin();
    const bool isKept = end - first >= kShortestKeptRun ||
                        std::ranges::any_of(std::span(nodes_).subspan(start + first, end - first), readsWeights);
    if (isKept && first > 0) cuts_.insert(start + first);
    if (isKept && end < now.size()) cuts_.insert(start + end);
    first = end + 1;
  }
  return cuts_.size() > count;
}

size_t GraphProgram::runFrom(size_t start, Scope& scope, const PlanContext& context,
                             std::vector<StepProfile>* profile) {
  if (const Segment& segment = segments_[start]; segment.shared != nullptr && segment.shared->isRepeated) {
    if (const std::optional<size_t> length = runShared(segment, scope, context, profile)) return *length;
  }
  Plan& plan = planFrom(start, scope, context);
  plan.run(scope, profile);
  return plan.length();
}

std::optional<size_t> GraphProgram::runShared(const Segment& segment, Scope& scope, const PlanContext& context,
                                              std::vector<StepProfile>* profile) {
  auto& [start, nodes, isRepeated, plan] = *segment.shared;
  const size_t firstStep = profile != nullptr ? profile->size() : 0;
  Scope renamed = segment.nodes->inputsAs(nodes, scope);
  try {
    if (plan == nullptr || !plan->fits(renamed)) {
      plan = nullptr;
      plan =
          std::make_unique<Plan>(partitionOf(start, start + nodes.nodes().size(), renamed, context), renamed, context);
    }
    plan->run(renamed, profile);
  } catch (const Error&) {
    // The segment's own plan will name the right node.
    return std::nullopt;
  }
  segment.nodes->takeResults(nodes, renamed, scope);
  if (profile != nullptr) segment.nodes->relabel(nodes, std::span(*profile).subspan(firstStep));
  return plan->length();
}

void GraphProgram::share(size_t start, size_t length) {
  Segment& segment = segments_[start];
  if (segment.nodes && segment.nodes->nodes().size() == length) return;
  const NodeRun& nodes = segment.nodes.emplace(std::span(nodes_).subspan(start, length),
                                               [&](const Value& value) { return isNeededFrom(value, start + length); });
  const auto found = std::ranges::find_if(shared_, [&](const SharedPlan& other) { return nodes.repeats(other.nodes); });
  segment.shared = found != shared_.end() ? &*found : &shared_.emplace_back(start, nodes);
  segment.shared->isRepeated = segment.shared->isRepeated || segment.shared->start != start;
}

Plan& GraphProgram::planFrom(size_t start, const Scope& scope, const PlanContext& context) {
  std::vector<std::unique_ptr<Plan>>& plans = segments_[start].plans;
  auto found = std::find_if(plans.begin(), plans.end(), [&](const auto& plan) { return plan->fits(scope); });
  if (found == plans.end() && decoding_) return planForStep(start, scope, context);
  if (found == plans.end()) {
    const bool evicts = plans.size() == kPlansPerStart;
    if (evicts) plans.pop_back();
    plans.push_back(std::make_unique<Plan>(partitionFrom(start, scope, context), scope, context));
    found = plans.end() - 1;
    if (evicts) context.weights.dropUnleased();
  }
  std::rotate(plans.begin(), found, found + 1);
  return *plans.front();
}

Plan& GraphProgram::planForStep(size_t start, const Scope& scope, const PlanContext& context) {
  Segment& segment = segments_[start];
  fleeting_ = nullptr;
  segment.plans.clear();
  Partition partition = partitionFrom(start, scope, context);
  const bool isCut = cutAroundChanges(start, segment.signatures, partition.signatures);
  if (isCut) partition = partitionFrom(start, scope, context);
  const bool changes = !isCut && !segment.signatures.empty() && segment.signatures != partition.signatures;
  segment.signatures = partition.signatures;
  if (changes && partition.length > 0) share(start, partition.length);
  auto plan = std::make_unique<Plan>(std::move(partition), scope, context);
  segment.weights = plan->weights();
  return *(changes ? fleeting_ = std::move(plan) : segment.plans.emplace_back(std::move(plan)));
}

void GraphProgram::releaseInputs(size_t first, size_t last, Scope& scope) const {
  for (size_t i = first; i < last; ++i) {
    for (const Value* value : dying_[i]) scope.erase(*value);
  }
}

uint64_t GraphProgram::arenaBytes() const {
  uint64_t bytes = 0;
  for (const auto& [start, segment] : segments_) {
    for (const auto& plan : segment.plans) bytes += plan->arenaBytes();
  }
  for (const SharedPlan& shared : shared_) bytes += shared.plan != nullptr ? shared.plan->arenaBytes() : 0;
  return bytes;
}

}  // namespace onnxfold
