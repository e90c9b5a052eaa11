#include "tool/driver/run/retries.h"

#include "core/base/memory_cap.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

/// On top of a multiple of the footprint. Until a sample is accepted, nothing tells how much the model needs.
constexpr uint64_t kSpareBytes = uint64_t{32} << 20, kBlindBytes = uint64_t{1} << 30;
/// A node's plan costs about as much time as running over so many bytes.
constexpr uint64_t kBytesPerNode = 16 << 10;

uint64_t restingBytes(const Model& model) {
  uint64_t bytes = everyNode(model).size() * kBytesPerNode;
  for (const Weight& weight : everyWeight(model)) bytes += weight.tensor.byteSize();
  return bytes;
}

}  // namespace

uint64_t Retries::spareBytes() const {
  return footprint_ > 0 ? kSpareBytes + 4 * footprint_ : kBlindBytes + 4 * restingBytes(generator_.model());
}

std::optional<Sample> Retries::offer(const SampleStyle& style, const std::function<uint64_t(const Sample&)>& run) {
  const bool isFirst = offered_++ == 0;
  std::optional<MemoryCap> cap;
  if (!isFirst) cap.emplace(spareBytes());
  Sample sample;
  try {
    sample = generator_.generate(style);
    const uint64_t peak = run(sample);
    if (footprint_ == 0) {
      footprint_ = std::max(peak, restingBytes(generator_.model())) + 1;
      for (const auto& [name, datum] : sample.feed) footprint_ += datum.isTensor() ? datum.tensor.byteSize() : 0;
    }
    return sample;
  } catch (const Error& error) {
    // A wrong flag fails before there is a sample.
    if (isFirst && (error.kind() != Error::Kind::BadInput || sample.label.empty())) throw;
    if (!refusal_) {
      refusal_.emplace(error.kind(), cat(error.cause(), sample.label.empty() ? "" : cat(" (", sample.label, ")")));
      refusal_->atNode(error.node());
    }
    return std::nullopt;
  }
}

Samples acceptedSamples(const Model& model, const InputOptions& options, Runner& runner, size_t count) {
  const SampleGenerator generator(model, options);
  Retries retries(generator);
  std::vector<int> attempts;
  const auto run = [&](const Sample& sample) {
    runner.run(sample.feed);
    return runner.peakBytes();
  };
  for (int attempt = 0; attempt < kAttempts && attempts.size() < 2; ++attempt) {
    if (retries.offer({.attempt = attempt}, run)) attempts.push_back(attempt);
  }
  if (attempts.empty())
    unsupported("the model takes no generated sample; give one with --input: ", retries.refusal()->what());
  Samples samples;
  for (size_t i = 0; i < count; ++i) {
    const SampleStyle style{.attempt = attempts[i % attempts.size()], .draw = static_cast<int>(i / attempts.size())};
    samples.emplace_back([&model, options, style] { return SampleGenerator(model, options).generate(style); });
  }
  return samples;
}

}  // namespace onnxfold
