#include "passes/rewrite.h"

#include <algorithm>
#include <unordered_set>

#include "core/ir/call_graph.h"
#include "core/ir/names.h"
#include "passes/registry.h"

namespace onnxfold {
namespace {

bool lists(const Strings& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

std::vector<Pass> selectPasses(const RewriteOptions& options) {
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
    if (lists(options.skip, pass.name)) return true;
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
    return std::ranges::none_of(passes,
                                [&](const Pass& pass) { return std::ranges::count(stage.phases, pass.phase) > 0; });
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
  const std::vector<Pass> passes = selectPasses(options);
  Journal journal = runStages(model, stagesFor(passes), passes, options);
  if (journal.rewriteCount > 0) dropUncalledFunctions(model);
  model.graph->sort();
  makeNamesUnique(*model.graph);
  return journal;
}

bool isExact(const RewriteOptions& options) {
  return std::ranges::all_of(stagesFor(selectPasses(options)), &Stage::isExact);
}

}  // namespace onnxfold
