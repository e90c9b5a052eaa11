#pragma once

#include <map>

#include "core/base/progress.h"
#include "io/onnx/model_file.h"
#include "tool/driver/run/inputs.h"
#include "tool/driver/verify/compare.h"

namespace onnxfold {

struct VerifyOptions {
  /// The output's own tolerance, completed by the general one.
  Tolerance toleranceOf(const std::string& output) const;

  InputOptions inputs;
  RuntimeOptions runtime;
  Tolerance tolerance;
  std::map<std::string, Tolerance> toleranceByOutput;
  /// An inner difference always counts, and not only where it reaches an output.
  bool namesKeepContents = false;
  /// A pinned or cut copy fails, where otherwise it is compared with that part of its source.
  bool keepsInterface = false;
  /// So does one that has merely lost outputs, which may well be an accident.
  bool keepsOutputs = false;
  /// The second model is our own rewrite: it drops only branches that it proves dead, and must keep the others right.
  bool isOwnRewrite = false;
  /// For a model with a KV cache: how many tokens both are to decode. If not given, a few where that is possible.
  std::optional<int> generatedTokens;
  /// Also measure how close the models are, and in which layers they part.
  bool metrics = false;
  /// This budget then decides, in place of the tolerances.
  std::optional<double> minCosine;
  /// With `verify`, give the graphs in the result, for a report to draw.
  bool outline = false;
  Progress progress;
};

/// Runs both models as they are written and compares them.
VerifyResult verify(const ModelSource& first, const ModelSource& second, VerifyOptions options);
/// The same as a step of another use case, which has named the inputs. It infers their facts, and changes nothing else.
VerifyResult verifyLoaded(LoadedModel& first, LoadedModel& second, const VerifyOptions& options);

}  // namespace onnxfold
