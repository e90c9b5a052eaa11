#include "runtime/backend/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "core/base/machine.h"

namespace onnxfold {
namespace {

/// About 100 microseconds: long enough to bridge the gap between two runs in a row.
constexpr int kSpinsBeforeSleep = 4096;

void relax(int spins) {
  if (spins % 1024 == 1023) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// The indices that a worker has left: the first in the low half, the end in the high half.
/// All shares are empty between jobs, so a successful claim always belongs to the current one.
struct alignas(64) Share {
  /// -1 if none is left. Helpers take from the back, away from the data that the owner has in its cache.
  int64_t claim(bool fromFront) {
    for (uint64_t seen = range.load(std::memory_order_relaxed);;) {
      const uint64_t first = seen & UINT32_MAX, end = seen >> 32;
      if (first >= end) return -1;
      if (range.compare_exchange_weak(seen, fromFront ? seen + 1 : seen - (uint64_t{1} << 32),
                                      std::memory_order_acquire, std::memory_order_relaxed)) {
        return static_cast<int64_t>(fromFront ? first : end - 1);
      }
    }
  }

  std::atomic<uint64_t> range = 0;
};

}  // namespace

struct ThreadPool::State {
  explicit State(int threads) : shares(threads) {}

  void work(int worker) {
    int64_t done = 0;
    for (size_t offset = 0; offset < shares.size(); ++offset) {
      Share& share = shares[(worker + offset) % shares.size()];
      for (int64_t index = share.claim(offset == 0); index >= 0; index = share.claim(offset == 0)) {
        call(closure, index, worker);
        ++done;
      }
    }
    if (done > 0) remaining.fetch_sub(done, std::memory_order_release);
  }

  void serve(int worker) {
    for (uint32_t seen = 0; !stopping;) {
      for (int spins = 0; epoch.load(std::memory_order_acquire) == seen; spins = (spins + 1) % (1 << 30)) {
        if (spins > kSpinsBeforeSleep && awake == 0) epoch.wait(seen);
        relax(spins);
      }
      seen = epoch;
      work(worker);
    }
  }

  void wake() {
    ++epoch;
    epoch.notify_all();
  }

  std::vector<Share> shares;
  std::vector<std::thread> workers;
  alignas(64) std::atomic<int64_t> remaining = 0;
  alignas(64) std::atomic<uint32_t> epoch = 0;
  const void* closure = nullptr;
  void (*call)(const void*, int64_t, int) = nullptr;
  std::atomic<int> awake = 0;
  std::atomic<bool> stopping = false;
};

int usableCores() {
  const int allowed = allowedCores();
  return std::clamp(static_cast<int>(cpuQuota().value_or(allowed)), 1, allowed);
}

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>(std::max(threads, 1))) {
  try {
    for (int worker = 1; worker < threads; ++worker)
      state_->workers.emplace_back([this, worker] { state_->serve(worker); });
  } catch (const std::system_error&) {
    return;  // The threads that did start take over the others' shares.
  }
}

ThreadPool::~ThreadPool() {
  state_->stopping = true;
  state_->wake();
  for (std::thread& worker : state_->workers) worker.join();
}

int ThreadPool::threads() const { return static_cast<int>(state_->shares.size()); }

ThreadPool::Awake::Awake(ThreadPool& pool) : pool_(pool) {
  if (pool_.state_->awake++ == 0) pool_.state_->wake();
}

ThreadPool::Awake::~Awake() { --pool_.state_->awake; }

void ThreadPool::dispatch(int64_t count, const void* closure, void (*call)(const void*, int64_t, int)) {
  State& state = *state_;
  if (count <= 1 || count > INT32_MAX || state.workers.empty()) {
    for (int64_t index = 0; index < count; ++index) call(closure, index, 0);
    return;
  }
  state.closure = closure;
  state.call = call;
  state.remaining.store(count, std::memory_order_relaxed);
  const uint64_t shares = state.shares.size();
  for (uint64_t i = 0; i < shares; ++i) {
    state.shares[i].range.store(count * i / shares | count * (i + 1) / shares << 32, std::memory_order_release);
  }
  if (state.awake > 0) {
    ++state.epoch;
  } else {
    state.wake();
  }
  state.work(0);
  for (int spins = 0; state.remaining.load(std::memory_order_acquire) > 0; spins = (spins + 1) % 1024) relax(spins);
}

}  // namespace onnxfold
