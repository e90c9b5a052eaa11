#include "tool/driver/bench/output_check.h"

#include <algorithm>

#include "io/onnx/onnx_library.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/verify/noise_meter.h"
#include "tool/driver/verify/random_seeds.h"

namespace onnxfold {
namespace {

/// The reference kernels take about a second for this.
constexpr double kMaxReferenceFlops = 2e8;

/// The reference kernels round float16 after every node, and so may overflow where the tuned ones do not.
bool suitsReference(const Model& model, Runner& direct, const Feed& feed) {
  double flops = 0;
  for (const StepProfile& step : direct.profile(feed)) flops += std::max(step.flops, step.bytes);
  return flops <= kMaxReferenceFlops && !computesInHalf(model) &&
         std::ranges::none_of(everyNode(model), &Node::hasSubgraphs);
}

}  // namespace

OutputCheck checkTimedOutputs(const LoadedModel& loaded, const RuntimeOptions& timed, const Feed& feed,
                              const std::vector<Datum>& outputs) {
  if (timed.backend == BackendKind::Reference) return {.detail = "they are the reference kernels' own"};
  if (timed.backend == BackendKind::OnnxRuntime && drawsRandomNumbers(loaded.model))
    return {.detail = "the model draws random numbers"};
  VerifyOptions options{
      .runtime = {.threads = timed.threads, .shortLived = true, .seed = timed.seed, .schemas = &onnxSchemas()}};
  try {
    std::unique_ptr<Runner> runner = openRunner(loaded, options.runtime);
    const bool usesReference = suitsReference(loaded.model, *runner, feed);
    if (usesReference) runner = openRunner(loaded, {.backend = BackendKind::Reference, .seed = timed.seed});
    const std::vector<Datum> expected = runner->run(feed);
    runner.reset();
    OutputCheck check{OutputCheck::Status::Passed, usesReference ? "the reference kernels" : "the direct CPU kernels"};
    for (const TensorDifference& output : compareOutputs(loaded.model, options, feed, expected, outputs)) {
      check.maxRelError = std::max(check.maxRelError, output.maxRelError);
      if (output.matches || check.status == OutputCheck::Status::Failed) continue;
      check.status = OutputCheck::Status::Failed;
      check.detail = cat("output ", quote(output.name), ": ", output.note);
    }
    return check;
  } catch (const Error& error) {
    return {.detail = error.cause()};
  }
}

}  // namespace onnxfold
