#pragma once

#include <functional>
#include <map>
#include <optional>

#include "core/ir/facts.h"

namespace onnxfold::quantize {

/// The 256 numbers of a byte: real = (level - zero) * scale.
struct Grid {
  /// Signed levels are symmetric. Either kind holds 0 exactly.
  static Grid covering(double low, double high, bool isSigned);

  float scale = 1;
  int zero = 0;
};

/// What the samples have shown of one float tensor. Its size does not depend on their number.
class TensorStatistics {
 public:
  struct Channel {
    double magnitude() const { return std::max(-low, high); }

    /// They include 0.
    float low = 0, high = 0;
    double sum = 0, squares = 0;
  };

  /// Without an axis, all elements are one channel. -1 is the last axis.
  explicit TensorStatistics(std::optional<int64_t> channelAxis = std::nullopt) : axis_(channelAxis) {}

  void add(const Tensor& floats);

  bool wasSeen() const { return count_ > 0; }
  /// The other figures leave out what is not finite.
  bool isFinite() const { return isFinite_; }
  double elementsPerRun() const { return count_ / std::max(runs_, 1.0); }
  double magnitude() const;
  /// As after a Relu. The samples then may have hardly used a channel that others use as much as any.
  bool isRectified() const;
  bool hasChannelsOn(int64_t axis) const { return axis_ == axis && wasSeen(); }
  const std::vector<Channel>& channels() const { return channels_; }
  double mean(int64_t channel) const { return channels_[channel].sum * std::ssize(channels_) / count_; }
  double meanSquare(int64_t channel) const { return channels_[channel].squares * std::ssize(channels_) / count_; }

  /// The grid with the least error from rounding and clipping. Clipping to the ends of `matters` costs nothing.
  /// It leaves room for numbers that are larger than those seen, by the factor `headroom`.
  Grid bestGrid(bool isSigned, const Range& matters = {}, double headroom = 1) const;
  /// The mean of a function over all numbers, as far as a histogram tells it.
  double meanOf(const std::function<double(double)>& function) const;

 private:
  void addToChannels(const Tensor& floats);
  void widenHistogram();
  double middleOf(int64_t bin) const;

  std::optional<int64_t> axis_;
  std::vector<Channel> channels_;
  double count_ = 0, runs_ = 0;
  bool isFinite_ = true;
  /// Equal bins from -limit to limit, which is a power of two.
  std::vector<uint64_t> bins_;
  double limit_ = 0;
};

/// By the name of the tensor.
using Statistics = std::map<std::string, TensorStatistics>;

/// Null unless a sample has reached the tensor.
const TensorStatistics* find(const Statistics& statistics, const std::string& name);

}  // namespace onnxfold::quantize
