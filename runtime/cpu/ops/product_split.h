#pragma once

#include "runtime/cpu/ops/context.h"
#include "runtime/cpu/ops/image.h"

namespace onnxfold::cpu {

/// About how long one core takes for so many multiply-adds in a tuned kernel.
inline double nanosecondsFor(double multiplyAdds) { return multiplyAdds / 40; }

/// Calls `task(index, worker)` for each index: on the pool, unless the work is too short to be worth waking it.
template <class Task>
void runTasks(const CpuContext& context, int64_t count, double nanoseconds, const Task& task) {
  if (count > 1 && context.tasksFor(nanoseconds) > 1) return context.pool.parallelFor(count, task);
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

/// Cuts the result of a product into blocks of rows that stay in cache, and further until all threads have work.
/// The depth is never cut, so that no sum depends on the number of threads.
class ProductSplit {
 public:
  struct Block {
    IndexRange rows, panels;
  };

  ProductSplit() = default;
  /// `copies` such products run side by side.
  ProductSplit(const CpuContext& context, int64_t rows, int64_t depth, int64_t columns, int64_t panels,
               int64_t copies = 1);

  int64_t blocks() const { return rowParts_ * panelParts_; }
  Block block(int64_t index) const;
  /// No block has more.
  int64_t blockRows() const;
  /// Of all copies.
  double nanoseconds() const { return nanoseconds_; }

 private:
  int64_t rows_ = 0, panels_ = 0, tileRows_ = 1, tiles_ = 0;
  int64_t rowParts_ = 1, panelParts_ = 1;
  /// Neighbouring blocks, which go to one thread, share their panels and not their rows.
  bool byPanels_ = false;
  double nanoseconds_ = 0;
};

}  // namespace onnxfold::cpu
