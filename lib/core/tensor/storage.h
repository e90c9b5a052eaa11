#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// What tensors share. Only Tensor uses it.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  ~Storage();

  /// Computes a lazy tensor, if that is still to do.
  std::span<const std::byte> bytes();
  /// The same bytes at a multiple of `alignment`.
  const std::byte* aligned(size_t alignment);
  /// A lazy tensor's result in a buffer of the caller's; the storage stays as it is.
  AlignedBuffer compute() const;
  /// The same as a storage. That of a much used tensor comes from an LRU cache, so that n slices do not take n² time.
  /// This one stays lazy: isLazy(), which rules ask, must not depend on the machine's memory.
  std::shared_ptr<Storage> result();
  /// This lazy tensor and all below it, each once.
  int64_t countLazyTensors() const;

  size_t byteSize = 0;
  /// Null while a lazy tensor has not been computed.
  const std::byte* data = nullptr;
  AlignedBuffer buffer;
  std::vector<std::string> strings;
  std::optional<MemoryClaim> stringBytes;

  std::shared_ptr<const ByteSource> source;
  /// A short-lived view of a source, whose pages go with it.
  bool releasesPages = false;

  /// Of a lazy tensor.
  std::vector<Tensor> inputs;
  Tensor::Compute fill;
  /// How many lazy tensors are computed inside each other for it.
  int depth = 0;
  /// How many in all: an input is computed once for each path to it.
  int64_t runs = 0;
  /// The bytes of the buffers that it keeps alive as inputs, at any depth.
  uint64_t heldBytes = 0;
  /// How many lazy tensors were made from it, plus how often `result` has computed it.
  std::atomic<int64_t> uses = 0;
  /// The part of Tensor::sampleHash that depends on the contents; 0 until it is asked for.
  std::atomic<uint64_t> sample = 0;

 private:
  std::mutex mutex_;
  AlignedBuffer alignedCopy_;
  std::atomic<size_t> timesCached_ = 0;
};

}  // namespace onnxfold
