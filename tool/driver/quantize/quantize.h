#pragma once

#include "passes/engine/journal.h"
#include "passes/engine/options.h"
#include "tool/driver/quantize/quantize_result.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

struct QuantizeOptions {
  enum class Precision { Int8, Int4, Float16 };

  Precision precision = Precision::Int8;
  double minCosine = 0.99;
};

/// Sets the passes and the opset so that the exact rewrites leave a model that can be quantized.
/// Gives a note if that raises the opset.
std::string prepareForQuantizing(const Model& model, const QuantizeOptions& options, RewriteOptions& rewriting);

struct QuantizeJob {
  /// With its facts.
  const LoadedModel& original;
  QuantizeOptions options;
  RewriteOptions rewriting;
  /// The samples and the runtime.
  VerifyOptions verifying;
  /// Rewrites a model into the form in which it would be written.
  std::function<Journal(Model&, const RewriteOptions&)> rewrite;
};

struct Quantized {
  /// Nothing if no mix is within the budget, or none is faster. The verification then says why.
  std::optional<Model> model;
  Journal journal;
  QuantizeResult summary;
  VerifyResult verification;
  /// Measures the model as it was written, on samples that did not calibrate.
  std::function<VerifyResult(const LoadedModel& written)> judge;
  std::vector<std::string> hints;
};

/// Searches for the fastest mix of precisions within the budget. `optimized` is the original after the exact rewrites.
Quantized quantizeModel(Model optimized, const QuantizeJob& job);

}  // namespace onnxfold
