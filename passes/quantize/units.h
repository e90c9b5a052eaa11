#pragma once

#include "passes/quantize/layer.h"
#include "passes/quantize/mix.h"
#include "passes/quantize/rounding.h"

namespace onnxfold::quantize {

/// The layers that the target can take with weights of this many bits, each at its lowest precision.
Mix possibleMix(const Model& model, const RewriteOptions& options, int bits);
WeightFormat formatOf(const Layer& layer, Precision precision, const Target& target);

/// Those of the mix that the statistics allow, with their times.
std::vector<Unit> integerUnits(const Model& model, const Mix& possible, const Statistics& statistics,
                               const Target& target);
/// The nodes that can compute in float16, less those with a tensor that came near the ends of its range.
std::vector<Unit> float16Units(const Model& model, const RewriteOptions& options, const Statistics& statistics);

/// `losses` are by the name of a tensor. What a cheap node loses counts for the layers that round its result, or else
/// for the layer before it.
void assignLosses(const Model& model, const Target& target, const std::map<std::string, double>& losses,
                  std::vector<Unit>& units);

}  // namespace onnxfold::quantize
