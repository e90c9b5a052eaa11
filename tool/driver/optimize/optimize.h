#pragma once

#include <filesystem>
#include <optional>

#include "passes/engine/options.h"
#include "passes/surgery/surgery.h"
#include "tool/driver/bench/bench.h"
#include "tool/driver/optimize/optimize_result.h"
#include "tool/driver/quantize/quantize.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

enum class Verification { WherePossible, Skip, Require };

struct OptimizeOptions {
  /// If empty, the result is given in memory.
  std::filesystem::path output;
  SurgeryOptions surgery;
  /// The output gets only the head, which computes these tensors. The tail goes to `tailPathOf(output)`.
  Strings splitAt;
  /// Write inferred shapes.
  bool valueInfo = true;
  /// Without it, the nearest one that the target accepts.
  std::optional<int> opset;
  RewriteOptions rewrite;
  /// Lower the precision after the exact rewrites. The budget then takes the place of verification.
  std::optional<QuantizeOptions> quantize;
  Verification verification = Verification::WherePossible;
  VerifyOptions verify;
  ExternalData externalData = ExternalData::Auto;
  bool dryRun = false;
  /// Give the graphs in the result, for a report to draw.
  bool outline = false;
  /// Time the original and the result before that is written, with the inputs and the runtime of `verify`.
  std::optional<BenchOptions> bench;
  /// Time the equal forms, with the inputs and threads of `verify`, and keep the faster ones.
  bool measure = false;
  /// Where to time them. Without it, ONNX Runtime if that is found.
  std::optional<BackendKind> measureOn;
  Progress progress;
};

/// Loads, rewrites, verifies and writes. If verification fails for good, it writes nothing and the result says so.
/// With Verification::Require it throws Unsupported where verifying cannot be done, and always where
/// the target does not accept the result: see MisfitError.
OptimizeResult optimize(const ModelSource& source, OptimizeOptions options);

/// "net.tail.onnx" for "net.onnx".
std::filesystem::path tailPathOf(const std::filesystem::path& output);

ModelCounts countModel(const Model& model, uint64_t bytes);

}  // namespace onnxfold
