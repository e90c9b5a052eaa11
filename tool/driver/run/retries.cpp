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

}  // namespace onnxfold
