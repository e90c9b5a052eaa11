#pragma once

#include <cstdint>
#include <memory>

namespace onnxfold {

/// The lower of the affinity mask and the cgroup's CPU quota.
int usableCores();

/// The caller works too, and waits only for tasks that were started. So, unlike a pool with a barrier, it loses
/// little when a worker has no core, as in a crowded CI container.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const;

  /// Calls `task(index, worker)` for each index in [0, count); `worker` is below threads(). Each worker starts on
  /// its own contiguous share, then helps the others. It allocates nothing and does not nest. Tasks must not throw.
  template <class Task>
  void parallelFor(int64_t count, const Task& task) {
    dispatch(count, &task, [](const void* closure, int64_t index, int worker) {
      (*static_cast<const Task*>(closure))(index, worker);
    });
  }

  /// While one of these lives, idle workers spin instead of sleeping.
  class Awake {
   public:
    explicit Awake(ThreadPool& pool);
    Awake(const Awake&) = delete;
    ~Awake();

   private:
    ThreadPool& pool_;
  };

 private:
  void dispatch(int64_t count, const void* closure, void (*call)(const void*, int64_t, int));

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxfold
