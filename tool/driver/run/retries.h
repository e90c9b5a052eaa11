#pragma once

#include <functional>

#include "core/base/error.h"
#include "tool/driver/run/generate.h"

namespace onnxfold {

/// Offers generated samples to a model that may refuse them. All but the first run in bounded memory, since nobody
/// asked for their sizes.
class Retries {
 public:
  explicit Retries(const SampleGenerator& generator) : generator_(generator) {}

  /// The sample, unless generating it or `run` threw. `run` gives the runner's `peakBytes`.
  /// What no other sample can mend, such as a missing operator, is thrown on from the first.
  std::optional<Sample> offer(const SampleStyle& style, const std::function<uint64_t(const Sample&)>& run);

  /// About what running the first accepted sample took, weights included.
  uint64_t footprint() const { return footprint_; }
  /// The memory that a further sample may take.
  uint64_t spareBytes() const;
  /// The first one, with the sample's label in its cause.
  const std::optional<Error>& refusal() const { return refusal_; }

 private:
  const SampleGenerator& generator_;
  size_t offered_ = 0;
  uint64_t footprint_ = 0;
  std::optional<Error> refusal_;
};

/// Generated samples in the first two styles that the runner takes, by turns. The model must outlive them.
/// Throws Unsupported if it takes none.
Samples acceptedSamples(const Model& model, const InputOptions& options, Runner& runner, size_t count);

}  // namespace onnxfold
