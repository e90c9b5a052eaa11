#include "passes/engine/rewrite.h"

#include <algorithm>
#include <array>

#include "core/base/stopwatch.h"
#include "core/infer/infer.h"
#include "core/ir/call_graph.h"
#include "passes/engine/committer.h"
#include "passes/engine/known_sizes.h"
#include "passes/engine/selection.h"

namespace onnxfold {
namespace {

constexpr size_t kPhases = 4;
constexpr size_t kNever = SIZE_MAX;

NodeRecord recordOf(const Node& node) {
  NodeRecord record{std::string(node.type()), node.label()};
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr) record.inputs.push_back(input->name());
  }
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.output(i).name().empty()) record.outputs.push_back(node.output(i).name());
  }
  return record;
}

void dropUncalledFunctions(Model& model) {
  if (model.functions.empty()) return;
  std::unordered_set<const Function*> called;
  for (std::vector<const Graph*> pending = {model.graph.get()}; !pending.empty();) {
    const Graph* graph = pending.back();
    pending.pop_back();
    for (const Node* node : allNodes(*graph)) {
      const Function* function = model.findFunction(*node);
      if (function == nullptr || !called.insert(function).second) continue;
      for (const Graph* brought : graphsOf(*function)) pending.push_back(brought);
    }
  }
  Functions kept;
  for (Function& function : model.functions) {
    if (called.contains(&function)) {
      kept.add(std::move(function));
      continue;
    }
    // Its nodes may have been inlined, and then need their domains.
    for (const OpsetImport& entry : function.opsets) model.importOpset(entry.domain, entry.version);
  }
  model.functions = std::move(kept);
}

class Engine final : public Rewriter {
 public:
  Engine(Model& model, const RewriteOptions& options)
      : model_(model),
        options_(options),
        passes_(selectPasses(options)),
        sizes_(model),
        committer_(model, options, touched_),
        rulesByOp_(static_cast<size_t>(Op::Count)) {
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      journal_.passes.push_back({std::string(passes_[pass]->name)});
      for (const Rule& rule : passes_[pass]->rules) {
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

  /// Always goes back to the earliest phase that has not seen the graph as it is now. So each phase's
  /// last run changes nothing, and its near misses are those of the result.
  Journal run() {
    std::array<size_t, kPhases> idleAt = {kNever, kNever, kNever, kNever};
    for (size_t phase = 0; phase < kPhases && !isStopped();) {
      const size_t before = journal_.rewriteCount;
      if (idleAt[phase] != before) runPhase(static_cast<Phase>(phase));
      idleAt[phase] = before;
      phase = journal_.rewriteCount == before ? phase + 1 : 0;
    }
    committer_.removeUnusedConstants();
    for (const std::vector<NearMiss>& misses : misses_) {
      journal_.nearMisses.insert(journal_.nearMisses.end(), misses.begin(), misses.end());
    }
    return std::move(journal_);
  }

 private:
  struct IndexedRule {
    size_t pass;
    const Rule* rule;
  };

  bool isStopped() const { return journal_.rewriteCount >= options_.stopAfter.value_or(kNever); }

  bool apply(std::string_view rule, const Node& root, const std::function<Outcome(Patch&)>& fill) {
    if (root.isRemoved() || isStopped()) return false;
    Patch patch(root, model_, options_, sizes_);
    if (passes_[pass_]->changesRounding) patch.changesRounding();
    Outcome outcome;
    try {
      outcome = fill(patch);
    } catch (const Error& error) {
      // Inference has accepted the graph, so the rule met a limit, or built a node that shows a fault.
      outcome = miss(root, error.cause());
    }
    if (outcome.patched()) outcome = commit(rule, root, patch);
    if (outcome.kind == Outcome::Kind::NearMiss && options_.explain) noteMiss(rule, outcome);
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
    if (std::string reason = committer_.objection(patch, *change); !reason.empty())
      return miss(root, std::move(reason));
    committer_.commit(patch, *change);
    ++journal_.passes[pass_].rewrites;
    largestGraph_ = std::max(largestGraph_, root.graph()->nodeCount());
    if (++journal_.rewriteCount > 10'000 + 100 * largestGraph_) {
      unsupported("the limit on rewrites is passed: rule ", rule, " of pass ", passes_[pass_]->name,
                  " does not settle at ", root.describe(), "; --skip leaves a pass out");
    }
    if (options_.explain) record(rule, std::move(key), *change);
    if (options_.progress && journal_.rewriteCount % 1024 == 0)
      options_.progress("rewriting", journal_.rewriteCount, 0);
    return patch.done();
  }

  void record(std::string_view rule, std::string key, const Change& change) {
    RewriteRecord entry{std::string(passes_[pass_]->name), std::string(rule), std::move(key)};
    for (auto node = change.removed.rbegin(); node != change.removed.rend(); ++node) {
      if (!(*node)->is(Op::Constant)) entry.removed.push_back(recordOf(**node));
    }
    for (const Node* node : change.added) {
      if (!node->is(Op::Constant)) entry.added.push_back(recordOf(*node));
    }
    journal_.rewrites.push_back(std::move(entry));
  }

  void noteMiss(std::string_view rule, const Outcome& outcome) {
    if (!noted_.insert(cat(outcome.node->id(), ' ', outcome.reason)).second) return;
    misses_[static_cast<size_t>(phase_)].push_back({std::string(passes_[pass_]->name), std::string(rule),
                                                    std::string(outcome.node->type()), outcome.node->label(),
                                                    outcome.reason});
  }

  void visit(const Node& node, bool withSimplify) {
    const bool isValid = !node.isRemoved() && hasOnlyValidNodes(*node.graph());
    for (const auto& [pass, rule] : rulesByOp_[static_cast<size_t>(node.op())]) {
      const Phase phase = passes_[pass]->phase;
      if (phase != phase_ && !(withSimplify && phase == Phase::Simplify)) continue;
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

  void sweep(size_t pass) {
    tidy();
    pass_ = pass;
    const Stopwatch watch;
    const std::vector<Graph*> graphs = allGraphs(*model_.graph);
    for (const Graph* graph : graphs) {
      const bool isGone = graph->owner() != nullptr && graph->owner()->isRemoved();
      if (!isGone && hasOnlyValidNodes(*graph)) passes_[pass]->sweep(*graph, *this);
    }
    journal_.passes[pass].ms += watch.ms();
    drain();
  }

  void runPhase(Phase phase) {
    phase_ = phase;
    misses_[static_cast<size_t>(phase)].clear();
    noted_.clear();
    tidy();
    // From scratch, so that a second run on the result knows neither more nor less than this one.
    if (phase == Phase::Simplify) sizes_.infer(options_.schemas);
    if (surveyedAt_ != journal_.rewriteCount) committer_.survey();
    surveyedAt_ = journal_.rewriteCount;
    const std::vector<Node*> nodes = allNodes(*model_.graph);
    largestGraph_ = std::max(largestGraph_, nodes.size());
    for (const Node* node : nodes) {
      if (!node->isRemoved()) visit(*node, false);
    }
    drain();
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      if (passes_[pass]->phase == phase && passes_[pass]->sweep != nullptr) sweep(pass);
    }
  }

  Model& model_;
  const RewriteOptions& options_;
  std::vector<const Pass*> passes_;
  Worklist touched_;
  KnownSizes sizes_;
  Committer committer_;
  std::vector<std::vector<IndexedRule>> rulesByOp_;
  Journal journal_;
  std::array<std::vector<NearMiss>, kPhases> misses_;
  std::unordered_set<std::string> noted_;
  Phase phase_ = Phase::Simplify;
  size_t pass_ = 0, largestGraph_ = 0, tidiedAt_ = kNever, surveyedAt_ = kNever;
};

}  // namespace

Journal rewrite(Model& model, const RewriteOptions& options) {
  Journal journal = Engine(model, options).run();
  if (journal.rewriteCount > 0) dropUncalledFunctions(model);
  model.graph->sort();
  makeNamesUnique(*model.graph);
  return journal;
}

}  // namespace onnxfold
