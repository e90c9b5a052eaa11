#include "passes/engine/engine.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/stopwatch.h"
#include "core/infer/infer.h"
#include "passes/engine/committer.h"
#include "passes/engine/known_sizes.h"
#include "passes/engine/record.h"

namespace onnxfold {
namespace {

constexpr size_t kNever = SIZE_MAX;

class Engine final : public Rewriter {
 public:
  Engine(Model& model, std::vector<Pass> passes, const RewriteOptions& options)
      : model_(model),
        options_(options),
        passes_(std::move(passes)),
        sizes_(model),
        committer_(model, options, touched_),
        rulesByOp_(static_cast<size_t>(Op::Count)) {
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      journal_.passes.push_back({std::string(passes_[pass].name)});
      for (const Rule& rule : passes_[pass].rules) {
        for (const Op op : rule.roots) rulesByOp_[static_cast<size_t>(op)].push_back({pass, &rule});
        if (!rule.roots.empty()) continue;
        for (auto& rules : rulesByOp_) rules.push_back({pass, &rule});
      }
    }
  }

  const Model& model() const override { return model_; }
  const RewriteOptions& options() const override { return options_; }

  bool attempt(std::string_view rule, const Node& root, const std::function<Outcome(Patch&)>& fill) override {
    return !root.isRemoved() && hasOnlyValidNodes(*root.graph()) && apply(rule, root, fill);
  }

  Journal run(const std::vector<Stage>& stages) {
    for (const Stage& stage : stages) runStage(stage);
    committer_.removeUnusedConstants();
    for (const auto& [phase, misses] : misses_) {
      journal_.nearMisses.insert(journal_.nearMisses.end(), misses.begin(), misses.end());
    }
    return std::move(journal_);
  }

 private:
  struct IndexedRule {
    size_t pass;
    const Rule* rule;
  };

  bool isStopped(Phase phase) const {
    return !isRequired(phase) && journal_.rewriteCount - requiredCount_ >= options_.stopAfter.value_or(kNever);
  }

  bool apply(std::string_view rule, const Node& root, const std::function<Outcome(Patch&)>& fill) {
    if (root.isRemoved() || isStopped(passes_[pass_].phase)) return false;
    Patch patch(root, model_, options_, sizes_);
    if (passes_[pass_].changesRounding) patch.changesRounding();
    Outcome outcome;
    try {
      outcome = fill(patch);
    } catch (const Error& error) {
      // Inference has accepted the graph, so the rule met a limit, or built a node that shows a fault.
      outcome = miss(root, error.cause());
    }
    if (outcome.patched()) outcome = commit(rule, root, patch);
    if (outcome.kind == Outcome::Kind::NearMiss && (options_.explain || isRequired(passes_[pass_].phase)))
      noteMiss(rule, outcome);
    return outcome.patched();
  }

  Outcome commit(std::string_view rule, const Node& root, Patch& patch) {
    std::optional<Change> change = committer_.resolve(patch);
    if (!change) return noMatch();
    std::string key;
    if (options_.explain || !options_.denied.empty()) {
      key = cat(rule, ':', change->rewires.empty() ? root.label() : change->rewires[0].old->name());
      if (options_.denied.contains(key)) return miss(root, "verification found that the rewrite changes the result");
    }
    const bool required = isRequired(passes_[pass_].phase);
    std::string objection =
        required ? committer_.contradiction(*change) : committer_.objection(patch, *change, stage_->isExact);
    if (!objection.empty()) return miss(root, std::move(objection));
    requiredCount_ += required ? 1 : 0;
    committer_.commit(patch, *change);
    ++journal_.passes[pass_].rewrites;
    largestGraph_ = std::max(largestGraph_, root.graph()->nodeCount());
    if (++journal_.rewriteCount > 10'000 + 100 * largestGraph_) {
      unsupported("the limit on rewrites is passed: rule ", rule, " of pass ", passes_[pass_].name,
                  " does not settle at ", root.describe(), "; --skip leaves a pass out");
    }
    if (options_.explain) record(rule, std::move(key), *change);
    if (options_.progress && journal_.rewriteCount % 1024 == 0)
      options_.progress("rewriting", journal_.rewriteCount, 0);
    return patch.done();
  }

  void record(std::string_view rule, std::string key, const Change& change) {
    RewriteRecord entry{std::string(passes_[pass_].name), std::string(rule), std::move(key)};
    entry.isRequired = isRequired(passes_[pass_].phase);
    recordChange(change, entry);
    journal_.rewrites.push_back(std::move(entry));
  }

  void noteMiss(std::string_view rule, const Outcome& outcome) {
    if (!noted_.insert(cat(outcome.node->id(), ' ', outcome.reason)).second) return;
    misses_[phase_].push_back({std::string(passes_[pass_].name), std::string(rule), std::string(outcome.node->type()),
                               outcome.node->label(), outcome.reason});
  }

  void visit(const Node& node, bool withFirstPhase) {
    const bool isValid = !node.isRemoved() && hasOnlyValidNodes(*node.graph());
    for (const auto& [pass, rule] : rulesByOp_[static_cast<size_t>(node.op())]) {
      const Phase phase = passes_[pass].phase;
      if (phase != phase_ && !(withFirstPhase && phase == stage_->phases.front())) continue;
      if (!isValid && !rule->takesInvalidNodes) continue;
      pass_ = pass;
      const Stopwatch watch;
      const bool patched = apply(rule->name, node, [&](Patch& patch) { return rule->apply(node, patch); });
      journal_.passes[pass].ms += watch.ms();
      if (patched) return;
    }
  }

  void drain() {
    while (const Node* node = touched_.pop()) visit(*node, true);
  }

  /// Frees the removed nodes, so nothing may hold one: the worklist is empty.
  void tidy() {
    if (tidiedAt_ == journal_.rewriteCount) return;
    committer_.removeUnusedConstants();
    model_.graph->sort();
    tidiedAt_ = journal_.rewriteCount;
  }

  void runGraphRule(size_t pass) {
    tidy();
    pass_ = pass;
    const Stopwatch watch;
    const std::vector<Graph*> graphs = allGraphs(*model_.graph);
    for (const Graph* graph : graphs) {
      const bool isGone = graph->owner() != nullptr && graph->owner()->isRemoved();
      if (!isGone && hasOnlyValidNodes(*graph)) passes_[pass].graphRule(*graph, *this);
    }
    journal_.passes[pass].ms += watch.ms();
    drain();
  }

  void runPhase(Phase phase) {
    phase_ = phase;
    misses_[phase].clear();
    noted_.clear();
    tidy();
    // From scratch, so that a second run on the result knows neither more nor less than this one.
    if (phase == stage_->phases.front()) sizes_.infer(options_.schemas);
    if (surveyedAt_ != journal_.rewriteCount) committer_.survey();
    surveyedAt_ = journal_.rewriteCount;
    const std::vector<Node*> nodes = allNodes(*model_.graph);
    largestGraph_ = std::max(largestGraph_, nodes.size());
    for (const Node* node : nodes) {
      if (!node->isRemoved()) visit(*node, false);
    }
    drain();
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      if (passes_[pass].phase == phase && passes_[pass].graphRule) runGraphRule(pass);
    }
  }

  /// Always goes back to the earliest phase that has not seen the graph as it is now. So each phase's
  /// last run changes nothing, and its near misses are those of the result.
  void runStage(const Stage& stage) {
    stage_ = &stage;
    if (stage.prepare != nullptr) {
      stage.prepare(model_, options_);
      begunAt_.clear();
    }
    for (auto phase = stage.phases.begin(); phase != stage.phases.end();) {
      const size_t before = journal_.rewriteCount;
      // The first phase infers the facts, which a required one needs even after a stop.
      const bool isNeeded = !isStopped(*phase) || (phase == stage.phases.begin() &&
                                                   (surveyedAt_ == kNever || isRequired(stage.phases.back())));
      if (isNeeded && std::exchange(begunAt_.try_emplace(*phase, kNever).first->second, before) != before)
        runPhase(*phase);
      phase = journal_.rewriteCount == before ? phase + 1 : stage.phases.begin();
    }
  }

  Model& model_;
  const RewriteOptions& options_;
  std::vector<Pass> passes_;
  Worklist touched_;
  KnownSizes sizes_;
  Committer committer_;
  std::vector<std::vector<IndexedRule>> rulesByOp_;
  Journal journal_;
  std::map<Phase, std::vector<NearMiss>> misses_;
  /// The number of rewrites when each phase last began.
  std::map<Phase, size_t> begunAt_;
  std::unordered_set<std::string> noted_;
  const Stage* stage_ = nullptr;
  Phase phase_ = Phase::Simplify;
  size_t pass_ = 0, requiredCount_ = 0, largestGraph_ = 0, tidiedAt_ = kNever, surveyedAt_ = kNever;
};

}  // namespace

Journal runStages(Model& model, const std::vector<Stage>& stages, std::vector<Pass> passes,
                  const RewriteOptions& options) {
  return Engine(model, std::move(passes), options).run(stages);
}

}  // namespace onnxfold
