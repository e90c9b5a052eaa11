#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "passes/engine/journal.h"
#include "tool/driver/verify/verify_result.h"

namespace onnxfold {

struct ModelCounts {
  /// Subgraphs and local functions count; Constant nodes do not.
  size_t nodes = 0;
  uint64_t bytes = 0;
  std::map<std::string, size_t> ops;
};

/// A rewrite that verification found wrong, and that the result does not have.
struct RejectedRewrite {
  std::string pass, rule, key;
  /// The difference that it caused.
  std::string reason;
};

struct OptimizeResult {
  std::string input, output;
  ModelCounts before, after;
  /// Empty after a dry run or a failed verification.
  std::vector<std::string> files;
  Journal journal;
  VerifyResult verification;
  std::vector<RejectedRewrite> rejected;
  /// Warnings from loading, and advice such as to try --freeze-initializers.
  std::vector<std::string> hints;
  double ms = 0;
};

}  // namespace onnxfold
