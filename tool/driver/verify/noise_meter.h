#pragma once

#include "tool/driver/verify/noise.h"
#include "tool/driver/verify/observed_model.h"
#include "tool/driver/verify/shared_tensors.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

/// In the order in which the tensors were made.
using Differences = std::vector<std::pair<Slot, TensorDifference>>;

/// Runs the first of two models with other roundings, and measures how far its shared tensors move.
class NoiseMeter {
 public:
  enum class Reach {
    /// Each shared tensor is set back once it is measured, so its noise is that of the region before it.
    Region,
    /// The noise grows from the inputs to the outputs. Only those are measured.
    WholeModel,
  };
  using Noises = std::map<Slot, Noise>;

  NoiseMeter(const Model& model, const RuntimeOptions& runtime, const SharedTensors& shared);

  /// Runs the model undisturbed. The arguments must live while it measures.
  const Recording& start(const Feed& feed, const RunOverrides& overrides);
  /// Calls `compare` with ever better measurements, for as long as it gives differences that more might explain.
  void explain(Reach reach, const std::function<Differences(const Noises&)>& compare);
  /// Compares outputs of the feed that it was started on, at the noise of the whole model.
  std::vector<TensorDifference> compareOutputs(const std::vector<Datum>& expected, const std::vector<Datum>& actual,
                                               const VerifyOptions& options);

 private:
  void measure(Reach reach, int run, Noises& noises);

  const SharedTensors& shared_;
  Jitter jitter_;
  ObservedModel model_;
  const Feed* feed_ = nullptr;
  const RunOverrides* overrides_ = nullptr;
  Recording expected_;
};

/// What the types and the operators of a shared tensor allow, with its noise if that is among `noises`.
Leeway leewayOf(const SharedTensors& shared, Slot slot, const NoiseMeter::Noises& noises = {});
/// The options for a comparison by region, which takes many small steps and so is best done on the CPU.
RuntimeOptions onHost(RuntimeOptions runtime);

/// These compare at the noise that is known. With `isRegion`, both models had the same tensors before this one.
TensorDifference compareShared(const SharedTensors& shared, Slot slot, const Datum& expected, const Datum& actual,
                               const VerifyOptions& options, const NoiseMeter::Noises& noises = {},
                               bool isRegion = false);
std::vector<TensorDifference> compareEachOutput(const SharedTensors& shared, const std::vector<Datum>& expected,
                                                const std::vector<Datum>& actual, const VerifyOptions& options,
                                                const NoiseMeter::Noises& noises = {});
/// Compares two sets of one model's outputs for one feed, such as those of two runtimes.
std::vector<TensorDifference> compareOutputs(const Model& model, const VerifyOptions& options, const Feed& feed,
                                             const std::vector<Datum>& expected, const std::vector<Datum>& actual);

}  // namespace onnxfold
