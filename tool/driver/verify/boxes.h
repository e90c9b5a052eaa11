#pragma once

#include <optional>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// Two lists of detections, each row of which is four coordinates, then perhaps a score and a class.
/// Seven numbers start with the index of the image.
class BoxPairing {
 public:
  static bool takes(const Tensor& rows);
  /// Wider rows are paired too, but need not start with coordinates.
  static bool holdsBoxes(const Tensor& rows) { return rows.dim(-1) <= 7; }

  /// Pairs the nearest rows first.
  BoxPairing(const Tensor& expected, const Tensor& actual);

  /// Of both lists together; a box matches at an intersection over union of 0.5.
  int64_t boxes() const { return expectedRows_ + actualRows_; }
  int64_t matchedBoxes() const { return matched_; }

  /// The numbers of a tensor with a row for each of the second list's boxes, in the order of the first list.
  /// A box that is missing gives zeros. Nothing if the tensors have other rows.
  std::optional<std::vector<float>> inFirstOrder(const Tensor& expected, const Tensor& actual) const;

 private:
  int64_t expectedRows_, actualRows_, matched_ = 0;
  /// Rows of the second list, or -1. Those without a partner come last.
  Ints order_;
};

}  // namespace onnxfold
