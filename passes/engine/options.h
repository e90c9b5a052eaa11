#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/progress.h"
#include "passes/targets/target.h"

namespace onnxfold {

class Schemas;
struct Pass;

struct RewriteOptions {
  /// For a pass that is off by default.
  bool turnsOn(std::string_view pass) const {
    const auto lists = [&](const std::vector<std::string>& names) { return std::ranges::count(names, pass) > 0; };
    return !lists(skip) &&
           (lists(only) || lists(enable) || (target.passes.contains(pass) && target.passes.find(pass)->second));
  }

  Target target = Target::builtIn().front();
  /// Only these passes, if any are named; more passes, which are off by default; passes to leave out.
  std::vector<std::string> only, enable, skip;
  /// Passes of the caller's own. They run after the built-in ones of their phase.
  std::vector<const Pass*> extraPasses;
  /// Nodes and tensors that stay in place.
  std::set<std::string> keep;
  /// The most bytes by which one folded constant may exceed those that it makes unnecessary.
  uint64_t maxGrowthBytes = uint64_t{64} << 10;
  /// Keep a record of each rewrite, and gather near misses.
  bool explain = false;
  /// For bisecting: stop after this many rewrites; never make those with these keys.
  std::optional<size_t> stopAfter;
  std::set<std::string> denied;
  const Schemas* schemas = nullptr;
  Progress progress;
};

}  // namespace onnxfold
