#include "core/tensor/storage.h"

#include <cstring>
#include <unordered_set>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/spare_cache.h"

namespace onnxfold {

Storage::~Storage() {
  if (releasesPages) source->release({data, byteSize});
  if (const std::shared_ptr<Storage> kept = keptResult_.lock()) spare_cache::drop(kept.get());
}

std::span<const std::byte> Storage::bytes() {
  if (recipe) {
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

std::shared_ptr<Storage> Storage::keptResult() {
  const std::lock_guard lock(mutex_);
  return keptResult_.lock();
}

void Storage::offerResult(const std::shared_ptr<Storage>& result) {
  // Above what one reader needs for folding, writing and verifying; n slices of one recipe would else take n² time.
  constexpr int64_t kMaxComputations = 16;
  // Above the three parts of an attention layer's weight, so that usual models keep nothing.
  constexpr int64_t kManyReaders = 4;
  // Above once for each of folding, verifying and writing: it is then crowded out while it is still in use.
  constexpr int64_t kMaxEvictions = 6;
  const std::lock_guard lock(mutex_);
  const bool isPopular = ++offers_ >= kMaxComputations || readers >= kManyReaders;
  if (!isPopular || !keptResult_.expired()) return;
  if (timesKept_++ == kMaxEvictions) spare_cache::holdOneMore();
  keptResult_ = result;
  spare_cache::keep(result, byteSize);
}

int64_t Storage::countRecipes() const {
  std::unordered_set<const Storage*> seen = {this};
  for (std::vector<const Storage*> pending = {this}; !pending.empty();) {
    const Storage& next = *pending.back();
    pending.pop_back();
    for (const Tensor& ingredient : next.ingredients) {
      const auto* below = static_cast<const Storage*>(ingredient.identity());
      if (below != nullptr && below->recipe && seen.insert(below).second) pending.push_back(below);
    }
  }
  return std::ssize(seen);
}

AlignedBuffer Storage::compute() const {
  if (byteSize > limits::kTensorBytes) {
    unsupported("a tensor of ", formatBytes(byteSize), " exceeds the limit of ", formatBytes(limits::kTensorBytes));
  }
  std::vector<Tensor> inMemory;
  inMemory.reserve(ingredients.size());
  for (const Tensor& ingredient : ingredients) inMemory.push_back(ingredient.materialized());
  AlignedBuffer result(byteSize);
  // A packed type may leave the last bits unwritten.
  if (byteSize > 0) result.data()[byteSize - 1] = std::byte{0};
  recipe(inMemory, result.bytes());
  return result;
}

}  // namespace onnxfold
