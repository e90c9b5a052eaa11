#pragma once

#include <map>

#include "core/base/progress.h"
#include "flow/run/inputs.h"
#include "flow/verify/compare.h"
#include "io/onnx/model_file.h"

namespace onnxfold {

struct VerifyOptions {
  InputOptions inputs;
  RuntimeOptions runtime;
  Tolerance tolerance;
  std::map<std::string, Tolerance> toleranceByOutput;
  /// The second model is our own rewrite, in which a name keeps its contents: an inner difference then always counts.
  bool namesKeepContents = false;
  Progress progress;
};

/// Runs both models as they are written and compares them. It infers their facts, and changes nothing else.
VerifyResult verify(LoadedModel& first, LoadedModel& second, const VerifyOptions& options);

/// How the second model's inputs and outputs differ from the first one's, one sentence each.
std::vector<std::string> interfaceChanges(const Model& first, const Model& second);

}  // namespace onnxfold
