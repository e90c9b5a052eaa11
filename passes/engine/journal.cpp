#include "passes/engine/journal.h"

#include <algorithm>

namespace onnxfold {

void Journal::append(const Journal& more) {
  for (const PassCount& pass : more.passes) {
    const auto same = std::ranges::find(passes, pass.name, &PassCount::name);
    PassCount& sum = same != passes.end() ? *same : passes.emplace_back(PassCount{pass.name});
    sum.rewrites += pass.rewrites;
    sum.ms += pass.ms;
  }
  std::ranges::copy(more.rewrites, std::back_inserter(rewrites));
  std::ranges::copy(more.nearMisses, std::back_inserter(nearMisses));
}

}  // namespace onnxfold
