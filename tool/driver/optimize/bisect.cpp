#include "tool/driver/optimize/bisect.h"

#include "passes/engine/rewrite.h"

namespace onnxfold {

std::optional<RejectedRewrite> findFaultyRewrite(const Model& start, RewriteOptions options, size_t rewriteCount,
                                                 const std::function<std::string(Model)>& faultOf) {
  const Progress progress = std::move(options.progress);
  options.progress = nullptr;
  options.explain = true;
  std::optional<RejectedRewrite> culprit;
  // The answer lies in [sound, faulty]; one past the last rewrite stands for "none".
  for (size_t sound = 0, faulty = rewriteCount + 1; sound < faulty;) {
    if (progress) progress("looking for the rewrite at fault", rewriteCount + 1 - (faulty - sound), rewriteCount + 1);
    const size_t middle = sound + (faulty - sound) / 2;
    Model model = start.clone();
    options.stopAfter = middle;
    const Journal journal = rewrite(model, options);
    std::string fault = faultOf(std::move(model));
    if (fault.empty()) {
      sound = middle + 1;
      continue;
    }
    if (journal.rewrites.empty()) return std::nullopt;
    faulty = middle;
    const RewriteRecord& last = journal.rewrites.back();
    culprit = {last.pass, last.rule, last.key, std::move(fault)};
  }
  return culprit;
}

}  // namespace onnxfold
