#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace onnxfold {

/// Holds the most recently used of things that can be computed again. A value's destructor must not call back.
class LruCache {
 public:
  /// It holds `entries` values, or more while they fit in `usualBytes`, and never over `maxBytes`.
  struct Capacity {
    size_t entries;
    uint64_t usualBytes, maxBytes;
  };

  /// Null if it is not held.
  std::shared_ptr<void> find(const void* key);
  /// Evicts what is then beyond `capacity`. A value that could not fit is left out.
  void insert(const void* key, std::shared_ptr<void> value, uint64_t bytes, const Capacity& capacity);
  void erase(const void* key);
  void clear();

 private:
  struct Entry {
    const void* key;
    std::shared_ptr<void> value;
    uint64_t bytes;
  };
  void remove(std::list<Entry>::iterator entry);

  std::mutex mutex_;
  std::list<Entry> newestFirst_;
  std::unordered_map<const void*, std::list<Entry>::iterator> index_;
  uint64_t bytes_ = 0;
};

/// The results of lazy tensors. It is cleared when memory is short.
LruCache& lazyTensorCache();

}  // namespace onnxfold
