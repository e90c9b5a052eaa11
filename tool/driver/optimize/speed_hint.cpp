#include "tool/driver/optimize/speed_hint.h"

#include <algorithm>

#include "io/onnx/onnx_library.h"
#include "passes/registry.h"
#include "passes/rewrite.h"
#include "tool/driver/run/kv_cache.h"

namespace onnxfold {
namespace {

/// A speed pass that was off, and that would rewrite the model for `target`; or empty.
std::string idleSpeedPass(const Model& model, const RewriteOptions& given, const Target& target, bool onlyUsual) {
  RewriteOptions probe{.target = target, .keep = given.keep, .stopAfter = 1, .schemas = &onnxSchemas()};
  for (const Pass& pass : allPasses()) {
    const std::string name(pass.name);
    if (pass.phase == Phase::Speed && !pass.isUsualFor(given.target) && (!onlyUsual || pass.isUsualFor(target)) &&
        std::ranges::count(given.skip, name) == 0)
      probe.only.push_back(name);
  }
  if (probe.only.empty()) return "";
  Model copy = model.clone();
  for (const PassCount& pass : rewrite(copy, probe).passes) {
    if (pass.rewrites > 0) return pass.name;
  }
  return "";
}

}  // namespace

std::string hintOnSpeed(const Model& result, const OptimizeOptions& options) {
  const RewriteOptions& rewrite = options.rewrite;
  if (!rewrite.only.empty() || !isExact(rewrite) || rewrite.target.accepts.restrictsNodes()) return "";
  const KvCache cache = findKvCache(*result.graph);
  if (cache.canGenerate() && result.graph->outputs()[*cache.logits]->facts().dim(1) != Dim(1) &&
      !options.surgery.lastToken)
    return "--last-token makes a prompt faster, if you read only the last token's logits";
  // A trial costs another inference, which only a model with real work is worth.
  constexpr size_t kFewNodes = 16;
  if (options.measure || allNodes(*result.graph).size() < kFewNodes) return "";
  if (rewrite.target.prefers(Form::ContribOps)) {
    const std::string pass = idleSpeedPass(result, rewrite, rewrite.target, false);
    return pass.empty() ? ""
                        : cat("--measure may make it faster: it would also try the pass ", pass, " on this machine");
  }
  if (rewrite.target.name != Target::builtIn().front().name) return "";
  const std::string pass = idleSpeedPass(result, rewrite, Target::named("onnxruntime"), true);
  return pass.empty() ? "" : cat("--target onnxruntime may make it faster in that runtime, with the pass ", pass);
}

}  // namespace onnxfold
