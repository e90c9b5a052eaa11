#include "core/base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "core/base/error.h"
#include "core/base/lru_cache.h"
#include "core/base/memory_cap.h"

namespace onnxfold {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kPage = 4096;
/// From this size on, malloc would map and unmap each block.
constexpr size_t kLargeBlock = size_t{128} << 10;
/// Below this no machine runs out, and the limit need not be looked up.
constexpr uint64_t kAlwaysAvailable = uint64_t{64} << 20;

/// What even an empty buffer costs, with its slack and the tensor around it.
constexpr uint64_t kOverhead = 640;

std::atomic<uint64_t> liveBytes = 0;
thread_local uint64_t liveBytesCap = UINT64_MAX;

size_t paddedTo(size_t size, size_t multiple) {
  return (size + AlignedBuffer::kSlack + multiple - 1) / multiple * multiple;
}

/// Large blocks, carved from huge pages and used again once freed. The first touch of a page costs more than most
/// of what is then done with it, above all in a virtual machine.
class PagePool {
 public:
  /// Null if the system has no more.
  std::byte* take(size_t length) {
    const std::lock_guard lock(mutex_);
    auto best = free_.end();
    for (auto block = free_.begin(); block != free_.end(); ++block) {
      if (block->second >= length && (best == free_.end() || block->second < best->second)) best = block;
    }
    if (best == free_.end()) {
      // What is idle but too small makes room for it, so that the pool adds little to the peak.
      trimTo(std::max(kHugePage, idle_ - std::min(idle_, length)));
      const size_t mapped = (length + kHugePage - 1) / kHugePage * kHugePage;
      std::byte* start = map(mapped);
      if (start == nullptr) return nullptr;
      best = free_.emplace(start, mapped).first;
      idle_ += mapped;
    }
    const auto [start, size] = *best;
    free_.erase(best);
    if (size > length) free_.emplace(start + length, size - length);
    idle_ -= length;
    return start;
  }

  void give(std::byte* start, size_t length) {
    const std::lock_guard lock(mutex_);
    idle_ += length;
    if (const auto next = free_.find(start + length); next != free_.end()) {
      length += next->second;
      free_.erase(next);
    }
    const auto block = free_.emplace(start, length).first;
    if (block != free_.begin() && std::prev(block)->first + std::prev(block)->second == start) {
      std::prev(block)->second += length;
      free_.erase(block);
    }
    trimTo(std::max<size_t>(kAlwaysAvailable, liveBytes));
  }

 private:
  static std::byte* map(size_t length) {
    void* block = mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return nullptr;
    const size_t lead = -reinterpret_cast<uintptr_t>(block) % kHugePage;
    std::byte* start = static_cast<std::byte*>(block) + lead;
    if (lead > 0) munmap(block, lead);
    munmap(start + length, kHugePage - lead);
    madvise(start, length, MADV_HUGEPAGE);
    return start;
  }

  /// Largest first: unmapping a scrap would only split a huge page.
  void trimTo(size_t bytes) {
    while (idle_ > bytes) {
      const auto largest = std::max_element(free_.begin(), free_.end(),
                                            [](const auto& a, const auto& b) { return a.second < b.second; });
      if (largest->second < kHugePage) return;
      munmap(largest->first, largest->second);
      idle_ -= largest->second;
      free_.erase(largest);
    }
  }

  std::mutex mutex_;
  std::map<std::byte*, size_t> free_;
  size_t idle_ = 0;
};

/// Never destroyed, since static tensors may outlive it.
PagePool& pagePool() {
  static auto* const pool = new PagePool;
  return *pool;
}

bool isPooled([[maybe_unused]] size_t size) {
#ifdef __SANITIZE_ADDRESS__
  return false;  // The sanitizer sees the borders of malloc's blocks only.
#else
  return size >= kLargeBlock;
#endif
}

bool hasRoomFor(uint64_t bytes) {
  const uint64_t live = liveBytes;
  if (bytes <= kAlwaysAvailable && live <= kAlwaysAvailable) return true;
  return bytes <= availableMemory() && live + bytes <= availableMemory();
}

}  // namespace

MemoryCap::MemoryCap(uint64_t bytes) : outer_(liveBytesCap) {
  if (bytes < availableMemory()) liveBytesCap = std::min(liveBytesCap, liveBytes + bytes);
}

MemoryCap::~MemoryCap() { liveBytesCap = outer_; }

void requireRoomFor(uint64_t bytes) {
  if (liveBytesCap != UINT64_MAX && (bytes > liveBytesCap || liveBytes + bytes > liveBytesCap))
    outOfMemory(formatBytes(bytes), " more would exceed what a trial run may take");
  if (hasRoomFor(bytes)) return;
  lazyTensorCache().clear();
  if (hasRoomFor(bytes)) return;
  outOfMemory(formatBytes(bytes), " more would exceed the limit of ", formatBytes(availableMemory()));
}

MemoryClaim::MemoryClaim(uint64_t bytes) : bytes_(bytes) {
  requireRoomFor(bytes);
  liveBytes += bytes;
}

MemoryClaim::~MemoryClaim() { liveBytes -= bytes_; }

AlignedBuffer::AlignedBuffer(size_t size) : size_(size) {
  requireRoomFor(size);
  data_ = isPooled(size) ? pagePool().take(paddedTo(size, kPage))
                         : static_cast<std::byte*>(std::aligned_alloc(64, paddedTo(size, 64)));
  if (data_ == nullptr) outOfMemory("cannot allocate ", formatBytes(size));
  std::memset(data_ + size, 0, kSlack);
  liveBytes += size + kOverhead;
}

AlignedBuffer::AlignedBuffer(AlignedBuffer&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

AlignedBuffer& AlignedBuffer::operator=(AlignedBuffer&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

AlignedBuffer::~AlignedBuffer() {
  if (data_ == nullptr) return;
  liveBytes -= size_ + kOverhead;
  if (isPooled(size_)) {
    pagePool().give(data_, paddedTo(size_, kPage));
  } else {
    std::free(data_);
  }
}

}  // namespace onnxfold
