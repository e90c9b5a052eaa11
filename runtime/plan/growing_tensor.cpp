#include "runtime/plan/growing_tensor.h"

#include <cstring>

#include "core/base/checked.h"

namespace onnxfold {

GrowingTensor::GrowingTensor(const Tensor& like, int64_t axis, int64_t capacity)
    : axis_(axis), capacity_(capacity), runs_(elementCount(std::span(like.shape()).first(axis))) {
  Shape shape = like.shape();
  shape[axis] = capacity;
  layout_ = Layout::dense(like.type(), shape);
  layout_.shape[axis] = 0;
  positionBytes_ = storageBytes(like.type(), elementCount(std::span(shape).subspan(axis + 1)));
  memory_ = allocateHostMemory(storageBytes(like.type(), elementCount(shape)));
}

template <class Copy>
void GrowingTensor::forEachRun(int64_t first, int64_t count, const Copy& copy) const {
  const size_t bytes = count * positionBytes_;
  for (int64_t run = 0; run < runs_ && bytes > 0; ++run)
    copy(memory_->host() + (run * capacity_ + first) * positionBytes_, run * bytes, bytes);
}

void GrowingTensor::append(const Tensor& more) {
  const Tensor source = more.materialized();
  const std::byte* from = source.bytes().data();
  forEachRun(layout_.shape[axis_], more.dim(axis_),
             [&](std::byte* place, size_t offset, size_t bytes) { std::memcpy(place, from + offset, bytes); });
  layout_.shape[axis_] += more.dim(axis_);
}

Tensor GrowingTensor::snapshot() const {
  const auto gather = [self = shared_from_this(), length = layout_.shape[axis_]](std::span<const Tensor>,
                                                                                 std::span<std::byte> out) {
    self->forEachRun(0, length, [&](const std::byte* place, size_t offset, size_t bytes) {
      std::memcpy(&out[offset], place, bytes);
    });
  };
  return Tensor::lazy(layout_.type, layout_.shape, {}, gather);
}

}  // namespace onnxfold
