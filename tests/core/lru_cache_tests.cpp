#include <array>
#include <catch2/catch_test_macros.hpp>
#include <string>

#include "core/base/lru_cache.h"
#include "core/base/memory.h"

using namespace onnxfold;

namespace {

/// A cache whose keys are the digits.
class Digits {
 public:
  void insert(const std::string& digits, uint64_t bytes) {
    for (const char digit : digits) {
      cache_.insert(key(digit), std::make_shared<int>(), bytes, {.entries = 3, .usualBytes = 50, .maxBytes = 400});
    }
  }
  bool find(char digit) { return cache_.find(key(digit)) != nullptr; }
  void erase(char digit) { cache_.erase(key(digit)); }
  std::string held() {
    std::string digits = "0123456789";
    std::erase_if(digits, [&](char digit) { return !find(digit); });
    return digits;
  }

 private:
  const void* key(char digit) const { return &keys_.at(digit - '0'); }

  std::array<char, 10> keys_{};
  LruCache cache_;
};

std::string survivorsOfSize(uint64_t bytes) {
  Digits cache;
  cache.insert("0123456789", bytes);
  return cache.held();
}

}  // namespace

TEST_CASE("an LRU cache holds many small values, few large ones and none beyond its limit") {
  CHECK(survivorsOfSize(10) == "56789");
  CHECK(survivorsOfSize(100) == "789");
  CHECK(survivorsOfSize(300) == "9");
  CHECK(survivorsOfSize(500).empty());
}

TEST_CASE("an LRU cache evicts what was used longest ago") {
  Digits cache;
  cache.insert("012", 100);
  CHECK(cache.find('0'));
  cache.insert("3", 100);
  cache.insert("4", 500);
  CHECK(cache.held() == "023");
}

TEST_CASE("an LRU cache counts each value once, and only while it holds it") {
  Digits cache;
  cache.insert("011", 200);
  CHECK(cache.held() == "01");
  cache.erase('1');
  cache.insert("2", 200);
  CHECK(cache.held() == "02");
}

TEST_CASE("the cache of lazy tensors gives way when memory is short, and only then") {
  const uint64_t fifth = availableMemory() / 5;
  auto claim = std::make_shared<MemoryClaim>(fifth);
  const std::weak_ptr<MemoryClaim> kept = claim;
  lazyTensorCache().insert(&kept, std::move(claim), fifth, {.entries = 1, .usualBytes = 0, .maxBytes = fifth});
  requireRoomFor(fifth);
  CHECK_FALSE(kept.expired());
  CHECK_NOTHROW(requireRoomFor(availableMemory() - fifth / 2));
  CHECK(kept.expired());
}
