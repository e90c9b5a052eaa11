#pragma once

#include "runtime/backend/backend.h"

namespace onnxfold {

/// Host memory for a tensor that grows along one axis, as a KV cache does. What has been appended never changes.
class GrowingTensor : public std::enable_shared_from_this<GrowingTensor> {
 public:
  /// Empty, with room for `capacity` positions. Its other sizes are those of `like`, whose type has whole bytes.
  GrowingTensor(const Tensor& like, int64_t axis, int64_t capacity);

  int64_t room() const { return capacity_ - layout_.shape[axis_]; }
  /// `more` must fit.
  void append(const Tensor& more);
  /// What it holds now. Nothing is copied until that is read.
  Tensor snapshot() const;

  Memory& memory() const { return *memory_; }
  const Ints& strides() const { return layout_.strides; }

 private:
  /// Calls `copy(place, offset, bytes)` for each run of some positions, with its offset in a dense tensor of them.
  template <class Copy>
  void forEachRun(int64_t first, int64_t count, const Copy& copy) const;

  Layout layout_;
  int64_t axis_, capacity_, runs_;
  size_t positionBytes_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace onnxfold
