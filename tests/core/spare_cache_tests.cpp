#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "core/base/memory.h"
#include "core/base/spare_cache.h"

using namespace onnxfold;

namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

/// Offers an empty cache so many things of one size, and counts those that it holds on to, which must be the newest.
int64_t survivors(int count, uint64_t bytes) {
  spare_cache::dropAll();
  std::vector<std::weak_ptr<int>> things;
  for (int i = 0; i < count; ++i) {
    const auto thing = std::make_shared<int>(i);
    things.push_back(thing);
    spare_cache::keep(thing, bytes);
  }
  const auto expired = [](const std::weak_ptr<int>& thing) { return thing.expired(); };
  CHECK(std::ranges::is_partitioned(things, expired));
  const int64_t kept = count - std::ranges::count_if(things, expired);
  spare_cache::dropAll();
  return kept;
}

}  // namespace

TEST_CASE("the spare cache holds few things, however many it is offered") {
  CHECK(survivors(100, 4 * kMiB) == 16);
  CHECK(survivors(100, 40 * kMiB) == 3);
  CHECK(survivors(100, availableMemory() / 5) == 1);
  CHECK(survivors(100, availableMemory() / 3) == 0);
}

TEST_CASE("the spare cache gives way when memory is short, and only then") {
  const uint64_t fifth = availableMemory() / 5;
  auto claim = std::make_shared<MemoryClaim>(fifth);
  const std::weak_ptr<MemoryClaim> kept = claim;
  spare_cache::keep(std::move(claim), fifth);
  requireRoomFor(fifth);
  CHECK_FALSE(kept.expired());
  CHECK_NOTHROW(requireRoomFor(availableMemory() - fifth / 2));
  CHECK(kept.expired());
}
