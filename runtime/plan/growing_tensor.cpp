#include "runtime/plan/growing_tensor.h"

#include <bit>
#include <cstring>

#include "core/base/checked.h"

namespace onnxfold {
namespace {

int64_t capacityFor(int64_t length) {
  const auto capacity = static_cast<int64_t>(std::bit_ceil<uint64_t>(length));
  // Otherwise the rows of a cache that grows along its last axis would collide in L1.
  return capacity < 256 ? capacity : capacity + 16;
}

}  // namespace

template <class Copy>
void GrowingTensor::forEachRun(int64_t length, const Copy& copy) const {
  const size_t bytes = length * positionBytes_, pitch = layout_.shape[axis_] * positionBytes_;
  for (int64_t run = 0; run < runs_; ++run) copy(memory_->host() + run * pitch, run * bytes, bytes);
}

GrowingTensor::GrowingTensor(const Tensor& past, int64_t axis, int64_t count)
    : axis_(axis), length_(past.dim(axis) + count), runs_(elementCount(std::span(past.shape()).first(axis))) {
  Shape shape = past.shape();
  shape[axis] = capacityFor(length_);
  layout_ = Layout::dense(past.type(), shape);
  positionBytes_ = storageBytes(past.type(), elementCount(std::span(shape).subspan(axis + 1)));
  memory_ = allocateHostMemory(storageBytes(past.type(), elementCount(shape)));
  const Tensor source = past.materialized();
  const std::byte* from = source.bytes().data();
  forEachRun(past.dim(axis),
             [&](std::byte* place, size_t offset, size_t bytes) { std::memcpy(place, from + offset, bytes); });
}

bool GrowingTensor::tryExtend(const Tensor& past, int64_t axis, int64_t count) {
  if (axis != axis_ || past.dim(axis) != length_ || capacityFor(length_ + count) != layout_.shape[axis]) return false;
  length_ += count;
  return true;
}

Tensor GrowingTensor::snapshot(int64_t length) const {
  const auto gather = [self = shared_from_this(), length](std::span<const Tensor>, std::span<std::byte> out) {
    self->forEachRun(
        length, [&](const std::byte* place, size_t offset, size_t bytes) { std::memcpy(&out[offset], place, bytes); });
  };
  Shape shape = layout_.shape;
  shape[axis_] = length;
  return Tensor::lazy(layout_.type, std::move(shape), {}, gather);
}

}  // namespace onnxfold
