#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "passes/engine/options.h"
#include "passes/surgery/surgery.h"
#include "tool/driver/optimize/optimize_result.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

enum class Verification { WherePossible, Skip, Require };

struct OptimizeOptions {
  /// `output` may be empty for a dry run.
  std::filesystem::path input, output;
  SurgeryOptions surgery;
  std::optional<int> opset;
  bool toFloat16 = false;
  RewriteOptions rewrite;
  Verification verification = Verification::WherePossible;
  VerifyOptions verify;
  ExternalData externalData = ExternalData::Auto;
  bool dryRun = false;
  /// Called with the original and with the result as written, just before that is committed: for --bench.
  std::function<void(LoadedModel& original, LoadedModel& result)> beforeCommit;
  Progress progress;
};

/// Loads, rewrites, verifies and writes. If verification fails for good, it writes nothing and the result says so.
/// With Verification::Require it throws Unsupported where verifying cannot be done.
OptimizeResult optimize(const OptimizeOptions& options);

ModelCounts countModel(const Model& model, uint64_t bytes);

}  // namespace onnxfold
