#include "tool/driver/bench/decoding.h"

#include "core/base/error.h"
#include "core/base/stopwatch.h"

namespace onnxfold {

Decoding::Decoding(const Model& model, Runner& runner, Feed prompt)
    : cache_(findKvCache(*model.graph)), runner_(runner), feed_(std::move(prompt)) {
  require(cache_.canGenerate(), "--generate needs token ids, logits and a KV cache");
  outputs_ = runner_.run(feed_);
}

double Decoding::step() {
  feed_ = nextFeed();
  outputs_.clear();
  const Stopwatch watch;
  outputs_ = runner_.run(feed_);
  return watch.ms();
}

std::vector<StepProfile> Decoding::profile() {
  std::vector<StepProfile> steps;
  feed_ = nextFeed();
  outputs_ = runner_.runTimed(feed_, steps);
  return steps;
}

}  // namespace onnxfold
