#pragma once

#include "runtime/reference/arrays.h"

/// Moving elements without looking at them. All of it works for every element type.
namespace onnxfold::reference {

/// Shows the elements of one type as runs of whole bytes: packed ones get a byte each, and strings a ticket.
class Carrier {
 public:
  explicit Carrier(ElementType type);

  int64_t width() const { return width_; }
  /// The elements, for as long as the carrier lives. Throws if the tensor has another type.
  const std::byte* open(const Tensor& tensor);
  AlignedBuffer allocate(const Shape& shape) const;
  Tensor close(Shape shape, AlignedBuffer elements) const;
  /// Copies `count` elements that lie `step` apart to consecutive places, and gives the place after them.
  std::byte* copy(std::byte* to, const std::byte* from, int64_t count, int64_t step = 1) const;

 private:
  ElementType type_;
  int64_t width_;
  std::vector<Tensor> opened_;
  std::vector<const std::string*> tickets_;
};

/// The scalar 0, false or "".
Tensor zeroOf(ElementType type);
/// The elements at offset + index · strides. The caller has checked that they exist.
Tensor stridedCopy(const Tensor& source, Shape shape, const Ints& strides, int64_t offset = 0);
/// Runs of `length` elements, one from each offset; the single element `fill` stands in where an offset is negative.
/// The caller has checked the offsets, and that the runs make up `shape`.
Tensor takeRuns(const Tensor& source, Shape shape, const Integers& offsets, int64_t length, const Tensor& fill = {});
/// The slices at these checked indices of one axis. A negative index stands for `fill`.
Tensor takeAlong(const Tensor& source, int64_t axis, const Integers& indices, const Tensor& fill = {});

/// As Gather does it; it checks the indices.
Tensor gatherAlong(const Tensor& source, int64_t axis, const Tensor& indices);
/// The indices, counted from the front. Throws if one is out of range.
Integers checkedIndices(const Tensor& indices, int64_t size);

/// Fills each axis up at its end with zeros.
Tensor growTo(Tensor source, const Shape& shape);
Tensor permute(const Tensor& source, const Ints& perm);
Tensor expand(const Tensor& source, const Shape& shape);
/// `count` slices of one axis, from `start` on.
Tensor narrow(const Tensor& source, int64_t axis, int64_t start, int64_t count);
/// Slice `index` of one axis, without that axis.
Tensor sliceAt(const Tensor& source, int64_t axis, int64_t index);
std::vector<Tensor> splitAlong(const Tensor& source, int64_t axis, const Ints& sizes);
Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis);
/// Joins along a new axis, which counts in the result.
Tensor stack(std::vector<Tensor> parts, int64_t axis);
Tensor choose(const Tensor& condition, const Tensor& ifTrue, const Tensor& ifFalse);
/// Each element's offset, as an int64 tensor of this shape.
Tensor offsetsOf(const Shape& shape);

}  // namespace onnxfold::reference
