#pragma once

#include "passes/quantize/quantize.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold::quantize {

/// Runs a float model over the samples, and holds one sample's tensors at a time.
class Calibration {
 public:
  /// The model has its facts. Both must outlive it.
  Calibration(const Model& model, const VerifyOptions& options) : model_(model), options_(options) {}

  /// These say what to gather: for every float tensor, or for those that a mix needs; and the moments of its layers.
  void watchAll();
  void watchRanges(const Mix& mix, const RewriteOptions& rewriting);
  void watchMoments(const Mix& mix, int64_t blockDepth);

  void run(const Samples& samples);

  Statistics statistics;
  /// By the name of the layer.
  std::map<std::string, Moments> moments;

 private:
  void watch(const Value& value, std::optional<int64_t> channelAxis);

  const Model& model_;
  const VerifyOptions& options_;
  Operands watched_;
  std::multimap<std::string, Moments*> readers_;
};

/// Calls `task` for each index, on the threads of the options. Throws what a task threw.
void forEachInParallel(size_t count, const RuntimeOptions& runtime, const std::function<void(size_t)>& task);

}  // namespace onnxfold::quantize
