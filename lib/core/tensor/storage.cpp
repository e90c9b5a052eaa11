#include "core/tensor/storage.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/lru_cache.h"

namespace onnxfold {
namespace {

/// Enough for making and writing the three parts of an attention layer's weight, so that usual models cache nothing.
constexpr int64_t kMaxUncachedUses = 6;
constexpr size_t kCachedWeights = 3;
constexpr uint64_t kCachedBytes = uint64_t{64} << 20;

}  // namespace

Storage::~Storage() {
  if (releasesPages) source->release({data, byteSize});
  if (timesCached_ > 0) lazyTensorCache().erase(this);
}

std::span<const std::byte> Storage::bytes() {
  if (fill) {
    const std::lock_guard lock(mutex_);
    if (data == nullptr) {
      buffer = compute();
      data = buffer.data();
    }
  }
  return {data, byteSize};
}

const std::byte* Storage::aligned(size_t alignment) {
  const std::byte* start = bytes().data();
  if (reinterpret_cast<uintptr_t>(start) % alignment == 0) return start;
  const std::lock_guard lock(mutex_);
  if (alignedCopy_.data() == nullptr) {
    alignedCopy_ = AlignedBuffer(byteSize);
    std::memcpy(alignedCopy_.data(), start, byteSize);
  }
  return alignedCopy_.data();
}

std::shared_ptr<Storage> Storage::result() {
  if (const std::shared_ptr<void> cached = lazyTensorCache().find(this))
    return std::static_pointer_cast<Storage>(cached);
  auto result = std::make_shared<Storage>();
  result->byteSize = byteSize;
  result->buffer = compute();
  result->data = result->buffer.data();
  if (++uses > kMaxUncachedUses) {
    // One that is evicted again and again is read in turn with others, as stacked layers' weights are.
    const size_t entries = std::max(kCachedWeights, ++timesCached_);
    lazyTensorCache().insert(this, result, byteSize,
                             {.entries = entries, .usualBytes = kCachedBytes, .maxBytes = availableMemory() / 4});
  }
  return result;
}

int64_t Storage::countLazyTensors() const {
  std::unordered_set<const Storage*> seen = {this};
  for (std::vector<const Storage*> pending = {this}; !pending.empty();) {
    const Storage& next = *pending.back();
    pending.pop_back();
    for (const Tensor& input : next.inputs) {
      const auto* below = static_cast<const Storage*>(input.identity());
      if (below != nullptr && below->fill && seen.insert(below).second) pending.push_back(below);
    }
  }
  return std::ssize(seen);
}

AlignedBuffer Storage::compute() const {
  if (byteSize > limits::kTensorBytes) {
    unsupported("a tensor of ", formatBytes(byteSize), " exceeds the limit of ", formatBytes(limits::kTensorBytes));
  }
  std::vector<Tensor> inMemory;
  inMemory.reserve(inputs.size());
  for (const Tensor& input : inputs) inMemory.push_back(input.materialized());
  AlignedBuffer result(byteSize);
  // A packed type may leave the last bits unwritten.
  if (byteSize > 0) result.data()[byteSize - 1] = std::byte{0};
  fill(inMemory, result.bytes());
  return result;
}

}  // namespace onnxfold
