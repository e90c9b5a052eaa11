// Cross-layer equalization and SmoothQuant, as one rule.
#include <algorithm>
#include <cmath>

#include "passes/quantize/quantize.h"
#include "passes/quantize/scale_group.h"

namespace onnxfold::quantize {
namespace {

/// What the error must fall to: a Mul costs time in every run, and a rectified tensor needs headroom afterwards.
constexpr double kWorthFolding = 0.8, kWorthItsCost = 0.4;
/// No channel counts as smaller than this share of the largest.
constexpr double kLeastShare = 1.0 / 64;

/// What the error of a layer's results depends on.
class Reader {
 public:
  Reader(const Layer& layer, const TensorStatistics& data)
      : layer_(layer), data_(data), peaks_(layer.rows() * layer.groupChannels()), squares_(data.channels().size()) {
    const Tensor matrix = layer.matrix().materialized();
    const float* weight = matrix.values<float>().data();
    const int64_t channels = layer.groupChannels(), taps = layer.taps();
    for (int64_t row = 0; row < layer.rows(); ++row) {
      float* peaks = &peaks_[row * channels];
      double* squares = &squares_[layer.firstChannel(row)];
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t i = 0; i < channels; ++i, ++weight) {
          peaks[i] = std::max(peaks[i], std::abs(*weight));
          squares[i] += *weight * *weight;
        }
      }
    }
  }

  const std::vector<double>& squares() const { return squares_; }

  /// The variance that rounding data and weights adds, up to a factor.
  double error(const std::vector<float>& divisors) const {
    // A row's largest weight gets about this level, if second-order rounding is counted in.
    constexpr double kWeightLevels = 128;
    double low = 0, high = 0, gain = 0, ofWeights = 0;
    std::vector<double> energies(layer_.groups);
    const int64_t channels = layer_.groupChannels();
    for (size_t i = 0; i < divisors.size(); ++i) {
      const double divisor = divisors[i];
      low = std::min(low, data_.channels()[i].low / divisor);
      high = std::max(high, data_.channels()[i].high / divisor);
      gain += squares_[i] * divisor * divisor;
      energies[i / channels] += data_.meanSquare(i) / divisor / divisor * layer_.taps();
    }
    for (int64_t row = 0; row < layer_.rows(); ++row) {
      const int64_t first = layer_.firstChannel(row);
      float peak = 0;
      for (int64_t i = 0; i < channels; ++i) peak = std::max(peak, peaks_[row * channels + i] * divisors[first + i]);
      ofWeights += std::pow(peak / kWeightLevels, 2) * energies[first / channels];
    }
    return std::pow((high - low) / 255, 2) * gain + ofWeights;
  }

 private:
  const Layer& layer_;
  const TensorStatistics& data_;
  /// For each row and channel, the largest tap; for each channel, the sum of its weights' squares.
  std::vector<float> peaks_;
  std::vector<double> squares_;
};

/// For each channel, its largest share of a list's maximum.
void raiseToShares(std::vector<double>& shares, const std::vector<double>& list) {
  const double largest = std::ranges::max(list);
  shares.resize(list.size(), kLeastShare);
  for (size_t i = 0; largest > 0 && i < list.size(); ++i) shares[i] = std::max(shares[i], list[i] / largest);
}

Outcome equalize(const ScaleGroup& group, const Statistics& statistics, Patch& patch) {
  const int64_t axis = group.readers()[0].channelAxis();
  // Between two integer Convs a Mul would round once more.
  if (group.needsMul() && group.readers()[0].kind != Layer::Kind::Product &&
      patch.target().wants(Quantizing::IntegerResults))
    return noMatch();
  std::vector<double> ranges, norms;
  bool isRectified = false;
  for (const Value* value : group.values()) {
    const TensorStatistics* seen = find(statistics, value->name());
    if (seen == nullptr || !seen->hasChannelsOn(axis)) continue;
    std::vector<double> magnitudes;
    for (const TensorStatistics::Channel& channel : seen->channels()) magnitudes.push_back(channel.magnitude());
    raiseToShares(ranges, magnitudes);
    isRectified = isRectified || seen->isRectified();
  }
  if (isRectified) {
    std::vector<double> sorted = ranges;
    std::ranges::sort(sorted);
    for (double& range : ranges) range = std::max(range, sorted[sorted.size() / 2]);
  }
  std::vector<Reader> readers;
  std::vector<double> before;
  const std::vector<float> ones(ranges.size(), 1);
  for (const Layer& layer : group.readers()) {
    const TensorStatistics* data = find(statistics, layer.data().name());
    if (data == nullptr || !data->hasChannelsOn(axis) || !data->isFinite()) continue;
    std::vector<double> own = readers.emplace_back(layer, *data).squares();
    for (double& square : own) square = std::sqrt(square);
    raiseToShares(norms, own);
    before.push_back(readers.back().error(ones));
  }
  std::vector<float> best;
  double least = (isRectified || group.needsMul() ? kWorthItsCost : kWorthFolding) * std::ssize(readers);
  for (const auto& [ofData, ofWeights] : {std::pair(0.25, 0.0), {0.5, 0.0}, {0.5, 0.5}, {0.75, 0.25}, {0.8, 0.0}}) {
    std::vector<float> divisors(ranges.size());
    for (size_t i = 0; i < norms.size(); ++i) divisors[i] = std::pow(ranges[i], ofData) / std::pow(norms[i], ofWeights);
    double error = 0;
    for (size_t i = 0; i < readers.size(); ++i) error += before[i] > 0 ? readers[i].error(divisors) / before[i] : 1;
    if (!(error < least)) continue;
    least = error;
    best = std::move(divisors);
  }
  return best.empty() ? noMatch() : group.rebuild(best, patch);
}

/// Rescaled values get new names, for which there are no statistics. So no group is rescaled twice.
void equalizeGraph(const Statistics& statistics, std::set<std::string>& seen, const Graph& graph, Rewriter& rewriter) {
  // Nodes are replaced on the way, but a layer that is still to come is then found by the next iteration.
  for (const Node* node : graph.nodes()) {
    const auto layer = node->isRemoved() ? std::nullopt : Layer::of(*node);
    if (!layer || find(statistics, layer->data().name()) == nullptr || layer->kind == Layer::Kind::Table ||
        seen.contains(layer->data().name()))
      continue;
    const ScaleGroup group(*layer);
    for (const Value* value : group.values()) seen.insert(value->name());
    rewriter.attempt("equalize", *node, [&](Patch& patch) { return equalize(group, statistics, patch); });
  }
}

}  // namespace

Pass equalizePass(const Statistics& statistics) {
  return {.name = "equalize",
          .phase = Phase::Quantize,
          .graphRule = [&statistics, seen = std::set<std::string>()](const Graph& graph, Rewriter& rewriter) mutable {
            equalizeGraph(statistics, seen, graph, rewriter);
          }};
}

}  // namespace onnxfold::quantize
