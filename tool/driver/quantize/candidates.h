#pragma once

#include "passes/quantize/quantize.h"
#include "tool/driver/quantize/quantize.h"

namespace onnxfold::quantize {

/// A calibrated float model, which can be written in any mix of precisions.
class Candidates {
 public:
  /// Equalizes, calibrates and rounds. The job must outlive it.
  Candidates(Model optimized, const Samples& samples, const QuantizeJob& job);

  const Model& base() const { return base_; }
  Model write(const Mix& mix, Journal* journal = nullptr);
  std::vector<LayerPrecision> describe(const Mix& mix) const;

  std::vector<Unit> units;

 private:
  void equalize(const Samples& samples);
  void round(const Mix& mix, const std::map<std::string, Moments>& moments);
  /// Options that run just these.
  RewriteOptions running(const std::vector<Pass>& passes) const;

  Model base_;
  const QuantizeJob& job_;
  Plan plan_;
  Journal equalizing_;
};

}  // namespace onnxfold::quantize
