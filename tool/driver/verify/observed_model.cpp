#include "tool/driver/verify/observed_model.h"

#include "core/ops/control_params.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

constexpr int kTripsWatched = 4;

}  // namespace

ObservedModel::ObservedModel(const Model& model, RuntimeOptions runtime, Setup setup)
    : model_(model), setup_(std::move(setup)) {
  // An output that no visit changes is there to be seen at the end.
  const size_t first = setup_.replaces ? 0 : model.graph->outputs().size();
  for (size_t i = first; i < setup_.watched.size(); ++i) indices_.emplace(setup_.watched[i], i);
  runtime.shortLived = true;
  runtime.observer = this;
  runner_ = makeRunner(model, runtime);
}

void ObservedModel::run(const Feed& feed, const RunOverrides& overrides, const Visit& visit,
                        std::optional<int> jitterRun) {
  overrides_ = &overrides;
  visit_ = &visit;
  jitterRun_ = jitterRun;
  visits_.assign(setup_.watched.size(), 0);
  trips_ = 0;
  entered_.clear();
  Feed inputs = feed;
  for (const Value* input : model_.graph->inputs()) {
    const auto given = inputs.find(input->name());
    if (given == inputs.end()) continue;
    if (setup_.coverage != nullptr) setup_.coverage->observe(*input, given->second);
    if (jitterRun) given->second = setup_.jitter->moved(*input, given->second, *jitterRun);
  }
  std::vector<Datum> outputs = runner_->run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (visits_[i] == 0) visit({i, 0}, outputs[i]);
  }
}

Observer::Interest ObservedModel::interestIn(const Value& value, ElementType type) const {
  const bool isWatched = indices_.contains(&value);
  const bool isRounded = Jitter::isRounded(value, type);
  return {.reads = isWatched || (setup_.coverage != nullptr && setup_.coverage->watches(value)),
          .replaces = (isWatched && setup_.replaces) ||
                      (isRounded && (setup_.jitter != nullptr || (isFloating(type) && bitWidth(type) == 16)))};
}

void ObservedModel::observe(const Value& value, Datum& datum) {
  if (jitterRun_ && Jitter::isRounded(value, datum.tensor.type()))
    datum = setup_.jitter->moved(value, datum, *jitterRun_);
  if (setup_.coverage != nullptr) setup_.coverage->observe(value, datum);
  const auto index = indices_.find(&value);
  if (index != indices_.end() && visits_[index->second] < kTripsWatched)
    (*visit_)({index->second, visits_[index->second]++}, datum);
}

const Graph* ObservedModel::enter(const Graph& body) {
  if (++trips_ > overrides_->maxTrips) unsupported("its loops run far longer than on the first sample");
  const Graph* taken = &body;
  if (overrides_->flipped.contains(body.owner())) {
    const auto params = read<BranchParams>(*body.owner());
    taken = &body == params.whenTrue ? params.whenFalse : params.whenTrue;
  }
  if (setup_.coverage != nullptr) setup_.coverage->enter(*taken);
  entered_.insert(taken);
  return taken;
}

}  // namespace onnxfold
