#include "runtime/backend/thread_pool.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/random.h"

namespace onnxfold {

// The counters are plain integers, so that TSan reports any two tasks or jobs that the pool fails to order.
TEST_CASE("each index runs once, and each job sees the writes of the one before") {
  Random random(1);
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    std::vector<int64_t> expected(40), visits(40), byWorker(threads);
    for (int job = 0; job < 400; ++job) {
      std::optional<ThreadPool::Awake> awake;
      if (random.chance(0.5)) awake.emplace(pool);
      if (random.chance(0.02)) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      const int64_t count = random.between(0, std::ssize(visits));
      pool.parallelFor(count, [&](int64_t index, int worker) {
        ++visits[index];
        ++byWorker[worker];
        // Lets the workers in, even on one core.
        if (index == 0 && job % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
      });
      std::for_each_n(expected.begin(), count, [](int64_t& number) { ++number; });
    }
    CHECK(visits == expected);
    CHECK(std::reduce(byWorker.begin(), byWorker.end()) == std::reduce(expected.begin(), expected.end()));
    CHECK((threads == 1 || std::reduce(byWorker.begin() + 1, byWorker.end()) > 0));
  }
}

TEST_CASE("a pool may end at any moment after its start") {
  for (int jobs = 0; jobs < 40; ++jobs) {
    std::vector<int> done(4);
    ThreadPool pool(4);
    for (int job = 0; job < jobs % 3; ++job) pool.parallelFor(4, [&](int64_t index, int) { ++done[index]; });
    CHECK(done == std::vector(4, jobs % 3));
  }
}

}  // namespace onnxfold
