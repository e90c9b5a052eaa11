#include "tool/driver/optimize/bisect.h"

#include <algorithm>

#include "passes/rewrite.h"

namespace onnxfold {

std::optional<RejectedRewrite> findFaultyRewrite(const Model& start, RewriteOptions options, size_t& sound,
                                                 size_t rewriteCount,
                                                 const std::function<std::string(Model)>& faultOf) {
  const Progress progress = std::move(options.progress);
  options.progress = nullptr;
  options.explain = true;
  std::optional<RejectedRewrite> culprit;
  // The answer lies in [sound, faulty]; one past the last rewrite stands for "none".
  // Faults come in runs, as when float16 has used up the tolerance, so a second search looks nearby first.
  size_t reach = sound == 0 ? rewriteCount : 0;
  for (size_t faulty = rewriteCount + 1; sound < faulty; reach = std::min(2 * reach + 1, rewriteCount)) {
    if (progress) progress("looking for the rewrite at fault", rewriteCount + 1 - (faulty - sound), rewriteCount + 1);
    const size_t middle = sound + std::min((faulty - sound) / 2, reach);
    Model model = start.clone();
    options.stopAfter = middle;
    const Journal journal = rewrite(model, options);
    std::string fault = faultOf(std::move(model));
    if (fault.empty()) {
      sound = middle + 1;
      continue;
    }
    const auto last = std::find_if(journal.rewrites.rbegin(), journal.rewrites.rend(),
                                   [](const RewriteRecord& each) { return !each.isRequired; });
    if (last == journal.rewrites.rend()) return std::nullopt;
    faulty = middle;
    culprit = {last->pass, last->rule, last->key, std::move(fault)};
  }
  return culprit;
}

}  // namespace onnxfold
