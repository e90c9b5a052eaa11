#include "core/base/lru_cache.h"

#include <utility>

namespace onnxfold {

std::shared_ptr<void> LruCache::find(const void* key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  newestFirst_.splice(newestFirst_.begin(), newestFirst_, found->second);
  return found->second->value;
}

void LruCache::insert(const void* key, std::shared_ptr<void> value, uint64_t bytes, const Capacity& capacity) {
  const std::lock_guard lock(mutex_);
  if (bytes > capacity.maxBytes || index_.contains(key)) return;
  newestFirst_.push_front({.key = key, .value = std::move(value), .bytes = bytes});
  index_[key] = newestFirst_.begin();
  bytes_ += bytes;
  while (bytes_ > capacity.maxBytes || (bytes_ > capacity.usualBytes && index_.size() > capacity.entries)) {
    remove(std::prev(newestFirst_.end()));
  }
}

void LruCache::erase(const void* key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = index_.find(key); found != index_.end()) remove(found->second);
}

void LruCache::clear() {
  const std::lock_guard lock(mutex_);
  newestFirst_.clear();
  index_.clear();
  bytes_ = 0;
}

void LruCache::remove(std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes;
  index_.erase(entry->key);
  newestFirst_.erase(entry);
}

LruCache& lazyTensorCache() {
  // Never destroyed, since static tensors may outlive it.
  static auto* const cache = new LruCache;
  return *cache;
}

}  // namespace onnxfold
