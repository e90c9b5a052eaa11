#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace onnxfold {

/// The memory that this process may use: the machine's, or its cgroup's limit if that is lower.
uint64_t availableMemory();

/// Throws Unsupported if so many more bytes, beside the live buffers and claims, would exceed availableMemory().
/// The cache gives way first.
void requireRoomFor(uint64_t bytes);

/// Counts memory that is held in another way, such as by strings, among the live buffers, and throws as they do.
class MemoryClaim {
 public:
  explicit MemoryClaim(uint64_t bytes);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

 private:
  uint64_t bytes_;
};

/// Uninitialized bytes, aligned to 64 and followed by kSlack readable ones, so that a vector load may overhang.
/// Throws Unsupported where all live buffers together would exceed availableMemory().
class AlignedBuffer {
 public:
  static constexpr size_t kSlack = 256;

  AlignedBuffer() = default;
  explicit AlignedBuffer(size_t size);
  AlignedBuffer(AlignedBuffer&& other) noexcept;
  AlignedBuffer& operator=(AlignedBuffer&& other) noexcept;
  ~AlignedBuffer();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_, size_}; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace onnxfold
