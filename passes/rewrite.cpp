#include "passes/rewrite.h"

#include <algorithm>
#include <unordered_set>

#include "core/ir/call_graph.h"
#include "core/ir/names.h"
#include "core/ir/versions.h"
#include "passes/lower/lower.h"
#include "passes/registry.h"

namespace onnxfold {
namespace {

bool lists(const Strings& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

/// `opset` is the model's.
std::vector<Pass> selectPasses(const RewriteOptions& options, int opset) {
  std::vector<Pass> passes = allPasses();
  for (const Pass* extra : options.extraPasses) passes.push_back(*extra);
  Strings names;
  for (const Pass& pass : passes) names.emplace_back(pass.name);
  const Target& target = options.target;
  for (const Strings* given : {&options.only, &options.enable, &options.skip}) {
    for (const std::string& name : *given) {
      if (!lists(names, name)) badInput("there is no pass ", quote(name), didYouMean(name, names));
    }
  }
  std::erase_if(passes, [&](const Pass& pass) {
    const bool named = lists(options.only, pass.name) || lists(options.enable, pass.name);
    if (pass.phase == Phase::Convert) return opset == 0 || target.accepts.nearestOpset(opset) == opset;
    if (lists(options.skip, pass.name)) return true;
    if (pass.phase == Phase::Lower) return !target.accepts.restrictsNodes();
    if (named && !pass.serves(target))
      badInput("the pass ", quote(pass.name), " does not serve the target ", quote(target.name),
               "; see `onnxfold passes`");
    return !named && !(options.only.empty() && pass.isUsualFor(target));
  });
  return passes;
}

/// The first stage always runs, since it infers the facts.
std::vector<Stage> stagesFor(const std::vector<Pass>& passes) {
  std::vector<Stage> stages = allStages();
  const auto isIdle = [&](const Stage& stage) {
    const auto isItsOwn = [&](const Pass& pass) {
      return isRequired(stage.phases.back()) ? pass.phase == stage.phases.back()
                                             : std::ranges::count(stage.phases, pass.phase) > 0;
    };
    return std::ranges::none_of(passes, isItsOwn);
  };
  stages.erase(std::remove_if(stages.begin() + 1, stages.end(), isIdle), stages.end());
  return stages;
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

}  // namespace

Journal rewrite(Model& model, const RewriteOptions& options) {
  const int opset = model.opset();
  const std::vector<Pass> passes = selectPasses(options, opset);
  Journal journal = runStages(model, stagesFor(passes), passes, options);
  if (journal.rewriteCount > 0 || model.opset() != opset) dropUncalledFunctions(model);
  // What knows no later opset knows no later IR version either.
  const std::optional<int> newest = options.target.accepts.maxOpset;
  if (model.opset() != opset || (newest && opset > 0 && model.irVersion > irVersionFor(*newest)))
    lower::settleIrVersion(model);
  model.graph->sort();
  makeNamesUnique(*model.graph);
  return journal;
}

bool isExact(const RewriteOptions& options) {
  return std::ranges::all_of(stagesFor(selectPasses(options, 0)), &Stage::isExact);
}

}  // namespace onnxfold
