#pragma once

#include "core/tensor/datum.h"
#include "tool/driver/verify/channels.h"

namespace onnxfold {

/// How far one value of a model has moved, in each channel, over runs in which the model rounded differently.
class Noise {
 public:
  /// A difference is taken for rounding if it is at most this many times what was seen.
  static constexpr double kMargin = 4;

  /// Of one tensor: the value, or an item of a sequence.
  struct Item {
    /// The differences beyond some tolerance, as a multiple of what this noise explains.
    double excess(const Channels& channels, const std::vector<Channels::Sums>& errors) const;

    /// Of the runs that kept the shape.
    int runs = 0;
    Shape shape;
    std::vector<Channels::Sums> moves;
    /// The most elements that became or ceased to be NaN or infinite in one run.
    int64_t specialFlips = 0;
    /// The most elements that came or went in one run.
    int64_t sizeChange = 0;
    /// The tensor's `scaleOf`, and the sum of its squares.
    double scale = 0, squares = 0;
  };

  void add(const Datum& expected, const Datum& moved);
  /// Null if nothing was measured.
  const Item* item(size_t index) const { return index < items_.size() ? &items_[index] : nullptr; }
  double largestMove() const;
  /// Whether the noise would explain the loss of the whole value.
  bool dominatesValue() const;

 private:
  std::vector<Item> items_;
};

}  // namespace onnxfold
