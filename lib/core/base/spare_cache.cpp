#include "core/base/spare_cache.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "core/base/memory.h"

namespace onnxfold::spare_cache {
namespace {

/// So many stay beyond kUsualBytes, since the readers of a layer's few large weights take turns.
constexpr size_t kFewest = 3;
constexpr uint64_t kUsualBytes = uint64_t{64} << 20;

struct Entry {
  std::shared_ptr<const void> thing;
  uint64_t bytes;
};

struct Cache {
  std::mutex mutex;
  std::deque<Entry> oldestFirst;
  uint64_t bytes = 0;
  size_t fewest = kFewest;
};

/// Never destroyed, since static tensors may outlive it.
Cache& theCache() {
  static auto* const cache = new Cache;
  return *cache;
}

}  // namespace

void keep(std::shared_ptr<const void> thing, uint64_t bytes) {
  const uint64_t maxBytes = availableMemory() / 4;
  if (bytes > maxBytes) return;
  Cache& cache = theCache();
  const std::lock_guard lock(cache.mutex);
  cache.oldestFirst.push_back({.thing = std::move(thing), .bytes = bytes});
  cache.bytes += bytes;
  while (cache.bytes > maxBytes || (cache.bytes > kUsualBytes && cache.oldestFirst.size() > cache.fewest)) {
    cache.bytes -= cache.oldestFirst.front().bytes;
    cache.oldestFirst.pop_front();
  }
}

void holdOneMore() {
  Cache& cache = theCache();
  const std::lock_guard lock(cache.mutex);
  ++cache.fewest;
}

void drop(const void* thing) {
  Cache& cache = theCache();
  const std::lock_guard lock(cache.mutex);
  const auto entry = std::ranges::find(cache.oldestFirst, thing, [](const Entry& each) { return each.thing.get(); });
  if (entry == cache.oldestFirst.end()) return;
  cache.bytes -= entry->bytes;
  cache.oldestFirst.erase(entry);
  if (cache.oldestFirst.empty()) cache.fewest = kFewest;
}

void dropAll() {
  Cache& cache = theCache();
  const std::lock_guard lock(cache.mutex);
  cache.oldestFirst.clear();
  cache.bytes = 0;
  cache.fewest = kFewest;
}

}  // namespace onnxfold::spare_cache
