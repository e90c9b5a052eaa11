#pragma once

#include <optional>

#include "core/base/progress.h"
#include "io/onnx/model_file.h"
#include "tool/driver/bench/bench_result.h"
#include "tool/driver/run/inputs.h"

namespace onnxfold {

struct BenchOptions {
  InputOptions inputs;
  RuntimeOptions runtime;
  /// Without `runs`, it goes on until the figure is steady, or for `maxSeconds` per runtime.
  std::optional<int> runs, warmup;
  /// 10 if not given, or 60 while `maxSlowdown` is undecided.
  std::optional<double> maxSeconds;
  /// Times this many greedy tokens after the sample too. A profile then shows one of those.
  std::optional<int> generatedTokens;
  bool profile = false;
  /// With `bench`, give the graphs in the result, for a report to draw.
  bool outline = false;
  /// Measure on the user's ONNX Runtime as well, if there is one.
  bool alsoOnnxRuntime = false;
  /// By how many percent the second model may be slower than the first.
  std::optional<double> maxSlowdown;
  Progress progress;
};

/// Times one model, or two with their runs interleaved.
BenchResult bench(const std::vector<ModelSource>& sources, BenchOptions options);
/// The same as a step of another use case, which has named the inputs. It infers their facts.
BenchResult benchLoaded(const std::vector<LoadedModel*>& models, const BenchOptions& options);

}  // namespace onnxfold
