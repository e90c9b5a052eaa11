#pragma once

#include <array>

#include "core/tensor/datum.h"
#include "tool/driver/verify/channels.h"

/// How large the numbers in a tensor are.
namespace onnxfold {

/// Holds a block of a tensor's elements at a time, as doubles.
class BlockReader {
 public:
  explicit BlockReader(const Tensor& tensor) : tensor_(tensor) {}
  /// Up to Channels::kBlock elements, valid until the next call.
  std::span<const double> from(int64_t first);

 private:
  const Tensor& tensor_;
  std::array<double, Channels::kBlock> block_{};
};

/// The largest finite magnitude. A mask's stand-ins for infinity do not count, or they would hide every difference.
double scaleOf(const Tensor& tensor);

/// The tensors of a tensor, a sequence or an empty optional.
std::span<const Tensor> tensorsOf(const Datum& datum);
bool hasNonFinite(const Datum& datum);

/// Gathers whether a value varies at all, within a sample or from one to the next.
class Variation {
 public:
  void observe(const Datum& datum);
  bool varies() const { return varies_; }
  /// How many finite numbers it has seen, unless it varies.
  int64_t numbers() const { return numbers_; }

 private:
  double last_ = 0;
  int64_t numbers_ = 0;
  bool varies_ = false;
};

}  // namespace onnxfold
