#include "passes/engine/selection.h"

#include <algorithm>

#include "passes/registry.h"

namespace onnxfold {
namespace {

bool lists(const Strings& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

unsigned bitOf(Target target) {
  return target == Target::Standard ? kForStandard : target == Target::OnnxRuntime ? kForOnnxRuntime : kForConservative;
}

}  // namespace

std::vector<const Pass*> selectPasses(const RewriteOptions& options) {
  std::vector<const Pass*> passes;
  for (const Pass& pass : allPasses()) passes.push_back(&pass);
  passes.insert(passes.end(), options.extraPasses.begin(), options.extraPasses.end());
  Strings names;
  for (const Pass* pass : passes) names.emplace_back(pass->name);
  for (const Strings* given : {&options.only, &options.enable, &options.skip}) {
    for (const std::string& name : *given) {
      if (!lists(names, name)) badInput("there is no pass ", quote(name), didYouMean(name, names));
    }
  }
  std::erase_if(passes, [&](const Pass* pass) {
    const bool named = lists(options.only, pass->name) || lists(options.enable, pass->name);
    const bool serves = (pass->targets & bitOf(options.target)) != 0;
    if (named && !serves)
      badInput("the pass ", quote(pass->name), " does not serve this target; see `onnxfold passes`");
    return !serves || lists(options.skip, pass->name) || !(named || (options.only.empty() && pass->byDefault));
  });
  return passes;
}

}  // namespace onnxfold
