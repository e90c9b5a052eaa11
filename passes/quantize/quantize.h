#pragma once

#include "passes/engine/pass.h"
#include "passes/quantize/mix.h"
#include "passes/quantize/rounding.h"

namespace onnxfold::quantize {

/// All that the passes below need. It must outlive them.
struct Plan {
  const IntegerWeights& weightsOf(const Layer& layer) const { return weights.at({layer.name(), mix.at(layer.name())}); }

  Mix mix;
  Statistics statistics;
  std::map<std::pair<std::string, Precision>, IntegerWeights> weights;
};

/// Gives the channels of each layer's data like ranges, and the inverse factors to its weights. It is exact.
Pass equalizePass(const Statistics& statistics);
/// Writes the layers with Precision::Static8, and their region, with QuantizeLinear and DequantizeLinear.
Pass staticInt8Pass(const Plan& plan);
/// Writes the products and tables that need no calibrated range.
Pass integerWeightsPass(const Plan& plan);

}  // namespace onnxfold::quantize
