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

  /// Runs the recipe, if that is still to do.
  std::span<const std::byte> bytes();
  /// The same bytes at a multiple of `alignment`.
  const std::byte* aligned(size_t alignment);
  /// The recipe's result in a buffer of the caller's; the storage stays as it is.
  AlignedBuffer compute() const;
  /// What compute() gave before, or null. Only a result that is asked for again and again is kept, in the spare cache.
  std::shared_ptr<Storage> keptResult();
  void offerResult(const std::shared_ptr<Storage>& result);
  /// Its own recipe and all below it, each once.
  int64_t countRecipes() const;

  size_t byteSize = 0;
  /// Null while the recipe has not run.
  const std::byte* data = nullptr;
  AlignedBuffer buffer;
  std::vector<std::string> strings;
  std::optional<MemoryClaim> stringBytes;

  std::shared_ptr<const ByteSource> source;
  /// A short-lived view of a source, whose pages go with it.
  bool releasesPages = false;

  std::vector<Tensor> ingredients;
  Tensor::Compute recipe;
  /// How many recipes run inside each other to compute it.
  int depth = 0;
  /// How many run in all: an ingredient is computed once for each path to it.
  int64_t runs = 0;
  /// The bytes of the buffers that it keeps alive as ingredients, at any depth.
  uint64_t heldBytes = 0;
  /// How many recipes were made with it as an ingredient.
  std::atomic<int64_t> readers = 0;
  /// The part of Tensor::sampleHash that depends on the contents; 0 until it is asked for.
  std::atomic<uint64_t> sample = 0;

 private:
  std::mutex mutex_;
  AlignedBuffer alignedCopy_;
  /// Apart from `data`, so that isLazy(), which rules ask, does not depend on the machine's memory.
  std::weak_ptr<Storage> keptResult_;
  int64_t offers_ = 0, timesKept_ = 0;
};

}  // namespace onnxfold
