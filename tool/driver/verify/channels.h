#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// The slices of a tensor along each of its axes: channels, rows, columns. Nothing tells along which axis a model joins
/// unlike things, such as boxes and scores, so an element belongs to one channel of each, and to the whole tensor.
/// A long vector may be a flattened table, so its channels are runs of neighbours, and the columns of each such table.
class Channels {
 public:
  /// Fills `out` with a number for each element from `first` on.
  using Source = std::function<void(int64_t first, std::span<double> out)>;

  struct Sums {
    double largest = 0, total = 0, squares = 0;
  };

  /// Where the sums of the whole tensor stand.
  static constexpr size_t kWhole = 0;
  /// A source is asked for at most so many numbers at a time.
  static constexpr int64_t kBlock = 1024;

  explicit Channels(const Shape& shape);

  size_t count() const { return count_; }
  int64_t elementsIn(size_t channel) const;
  /// Adds magnitudes to the sums, of which there are `count()`.
  void accumulate(const Source& magnitudes, std::vector<Sums>& sums) const;
  /// For each element from `first` on, the least `largest` of its channels.
  void tightest(const std::vector<Sums>& sums, int64_t first, std::span<double> out) const;

 private:
  struct Axis {
    int64_t size, stride;
    /// Its first channel.
    size_t offset;
    /// 2^shift neighbours make one channel.
    int shift;

    int64_t channels() const { return ((size - 1) >> shift) + 1; }
    int64_t indexOf(int64_t element) const { return element / stride % size; }
    size_t channelAt(int64_t index) const { return offset + (index >> shift); }
  };

  /// Calls `visit(at, length)` for the pieces of [first, first + count) that lie in one row.
  template <class Visit>
  void forEachRun(int64_t first, int64_t count, const Visit& visit) const;

  std::vector<Axis> axes_;
  int64_t elements_ = 1, rowSize_ = 1;
  size_t count_ = 1;
};

}  // namespace onnxfold
