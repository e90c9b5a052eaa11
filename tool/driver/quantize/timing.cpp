#include "tool/driver/quantize/timing.h"

#include "core/base/stopwatch.h"
#include "tool/driver/bench/interleave.h"
#include "tool/driver/run/decoding.h"
#include "tool/driver/verify/accuracy.h"

namespace onnxfold::quantize {

Timer::Timer(const LoadedModel& original, Feed sample, RuntimeOptions runtime)
    : runtime_(std::move(runtime)), feed_(std::move(sample)) {
  runtime_.backend = BackendKind::OnnxRuntime;
  // One thread is the steadiest measure of the work.
  runtime_.threads = std::max(runtime_.threads, 1);
  original_ = deploy({original.model, original.file()}, runtime_);
  const KvCache cache = findKvCache(*original.model.graph);
  if (!cache.canGenerate()) return;
  Decoding decoding(cache, feed_);
  decoding.step(*original_);
  feed_ = decoding.feed();
}

Speedup Timer::compare(const Model& model, QuantizeResult& summary) {
  constexpr double kSeconds = 3;
  const std::unique_ptr<Runner> rival = deploy({model, ""}, runtime_);
  const auto timed = [this](Runner* runner) {
    const Stopwatch watch;
    runner->run(feed_);
    return watch.ms();
  };
  const InterleavedTimes times =
      timeInterleaved({std::bind_front(timed, original_.get()), std::bind_front(timed, rival.get())},
                      {.warmup = 2, .maxSeconds = kSeconds});
  summary.timedOn = rival->device();
  summary.threads = runtime_.threads;
  summary.originalMs = quantile(times.blocksMs[0], 0.5);
  return compareTimes(times.blocksMs[0], times.blocksMs[1]);
}

}  // namespace onnxfold::quantize
