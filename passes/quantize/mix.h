#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace onnxfold::quantize {

/// With Static8 and Dynamic8 the data is quantized too, by a range that was calibrated or is found in each run.
enum class Precision { Float, Half, Static8, Dynamic8, Weights8, Weights4 };

/// By the name of a node's first output. A node that is not listed stays float.
using Mix = std::map<std::string, Precision>;

Precision precisionOf(const Node& node, const Mix& mix);

/// A node whose precision can be lowered. Times are estimates in nanoseconds.
struct Unit {
  std::string name;
  Precision precision = Precision::Float;
  /// What the faster arithmetic saves, and what rounding its data and results costs.
  double saving = 0, overhead = 0;
  /// Above 0 for a layer that hands integers on: what it costs if it and the one before it differ in precision.
  double conversion = 0;
  /// By how much it lowers the cosine.
  double loss = 0;
  /// For an activation: the layer before it, without which it stays float.
  std::string after;
  /// The share of its loss that stays if it alone is float, since its result is still rounded.
  double roundingShare = 0;
};

Mix fullMix(const std::vector<Unit>& units);

/// The fastest mixes for ever smaller losses, all different and none empty. The units are in the graph's order.
/// `caution` is a factor on the costs, which differ from machine to machine more than the savings do.
/// `sharesResults` says that a layer's loss is that of rounding its result, which the next layer needs as well.
std::vector<Mix> tradeOffs(const std::vector<Unit>& units, double caution, bool sharesResults);

}  // namespace onnxfold::quantize
