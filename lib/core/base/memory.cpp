#include "core/base/memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/base/error.h"

namespace onnxfold {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kPage = 4096;
/// Below this no machine runs out, and the limit need not be looked up.
constexpr uint64_t kAlwaysAvailable = uint64_t{64} << 20;

std::atomic<uint64_t> liveBytes = 0;

size_t paddedTo(size_t size, size_t multiple) {
  return (size + AlignedBuffer::kSlack + multiple - 1) / multiple * multiple;
}

bool isMapped(size_t size) { return size >= kHugePage; }

/// Huge pages make the first touch several times cheaper, and spare the TLB in kernels that stream weights.
std::byte* mapHuge(size_t length) {
  void* block = mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(block) % kHugePage;
  std::byte* start = static_cast<std::byte*>(block) + lead;
  if (lead > 0) munmap(block, lead);
  munmap(start + length, kHugePage - lead);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

}  // namespace

AlignedBuffer::AlignedBuffer(size_t size) : size_(size) {
  const uint64_t live = liveBytes;
  if ((size > kAlwaysAvailable || live > kAlwaysAvailable) &&
      (size > availableMemory() || live + size > availableMemory())) {
    unsupported("out of memory: ", formatBytes(size), " more would exceed the limit of ",
                formatBytes(availableMemory()));
  }
  data_ = isMapped(size) ? mapHuge(paddedTo(size, kPage))
                         : static_cast<std::byte*>(std::aligned_alloc(64, paddedTo(size, 64)));
  if (data_ == nullptr) unsupported("out of memory: cannot allocate ", formatBytes(size));
  if (!isMapped(size)) std::memset(data_ + size, 0, kSlack);
  liveBytes += size;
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
  liveBytes -= size_;
  if (isMapped(size_)) {
    munmap(data_, paddedTo(size_, kPage));
  } else {
    std::free(data_);
  }
}

}  // namespace onnxfold
