#pragma once

#include "runtime/backend/backend.h"

namespace onnxfold {

/// Host memory for a tensor that grows along one axis, as a KV cache does. What has been appended never changes.
/// Its capacity, and so its strides, follow from its shape.
class GrowingTensor : public std::enable_shared_from_this<GrowingTensor> {
 public:
  /// A copy of `past`, whose type has whole bytes, with `count` more positions that the caller is to fill.
  GrowingTensor(const Tensor& past, int64_t axis, int64_t count);

  /// Adds such positions, if it ends with its snapshot `past` and has room.
  bool tryExtend(const Tensor& past, int64_t axis, int64_t count);
  /// Its first `length` positions. Nothing is copied until that is read.
  Tensor snapshot(int64_t length) const;

  Memory& memory() const { return *memory_; }
  const Ints& strides() const { return layout_.strides; }

 private:
  /// Calls `copy(place, offset, bytes)` for each run of the first positions, with its offset in a dense tensor of them.
  template <class Copy>
  void forEachRun(int64_t length, const Copy& copy) const;

  /// With its capacity.
  Layout layout_;
  int64_t axis_, length_, runs_;
  size_t positionBytes_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace onnxfold
