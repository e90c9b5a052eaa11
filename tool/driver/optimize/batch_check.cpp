#include "tool/driver/optimize/batch_check.h"

#include <algorithm>
#include <set>

#include "core/tensor/transform.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/run/generate.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/verify/noise_meter.h"

namespace onnxfold {
namespace {

/// As many samples as the old batch had, from `first` on and around the end. `old` is a shape with the old batch.
Datum samplesOf(const Datum& all, const Shape& old, int64_t first, const BatchChange& change) {
  if (!all.isTensor() || all.tensor.rank() != std::ssize(old)) return all;
  for (int64_t axis = 0; axis < all.tensor.rank(); ++axis) {
    const int64_t each = old[axis] / change.from;
    if (old[axis] == all.tensor.dim(axis) || all.tensor.dim(axis) != each * change.to) continue;
    std::vector<Tensor> samples;
    for (int64_t i = first; i < first + change.from; ++i)
      samples.push_back(sliced(all.tensor, axis, i % change.to * each, each));
    return concatenated(samples, axis);
  }
  return all;
}

}  // namespace

std::string compareBatches(const BatchChange& change, const VerifyOptions& given) {
  VerifyOptions options{.inputs = {.ranges = given.inputs.ranges, .seed = given.inputs.seed}, .runtime = given.runtime};
  options.runtime.schemas = &onnxSchemas();
  std::erase_if(options.inputs.ranges, [&](const auto& entry) {
    return std::ranges::count(change.after.graph->inputs(), entry.first, &Value::name) == 0;
  });
  const Feed batch = SampleGenerator(change.after, options.inputs).generate().feed;
  const std::vector<Datum> results = RunnerFactory(change.after, {}, options.runtime).make()->run(batch);
  const RunnerFactory factory(change.before, {}, options.runtime);
  const std::unique_ptr<Runner> original = factory.make();
  for (const int64_t first : std::set<int64_t>{0, change.to - 1}) {
    Feed feed = batch;
    for (const Value* input : change.before.graph->inputs()) {
      const std::optional<Dim> size = input->facts().dim(0);
      const auto datum = feed.find(input->name());
      if (datum == feed.end() || !datum->second.isTensor() || !size || !size->isConstant()) continue;
      Shape old = datum->second.tensor.shape();
      old[0] = size->value();
      datum->second = samplesOf(datum->second, old, first, change);
    }
    const std::vector<Datum> expected = original->run(feed);
    std::vector<Datum> actual;
    actual.reserve(results.size());
    for (size_t i = 0; i < results.size(); ++i)
      actual.push_back(samplesOf(results[i], expected[i].tensor.shape(), first, change));
    for (const TensorDifference& output : compareOutputs(change.before, options, feed, expected, actual)) {
      if (!output.matches)
        return cat("in a batch of ", change.to, ", a sample does not give the ", quote(output.name),
                   " that it gives in a batch of ", change.from);
    }
  }
  return "";
}

}  // namespace onnxfold
