#pragma once

#include <string>
#include <vector>

#include "runtime/backend/backend.h"

namespace onnxfold {

/// A range of an arena, a constant, or memory that outlives the plan.
struct Buffer {
  Backend* backend = nullptr;
  size_t bytes = 0;
  /// If set, the buffer holds it in this layout, and lies outside the arena.
  Tensor constant;
  Layout constantLayout;
  Memory* borrowed = nullptr;
  /// In the arena, once that is planned.
  size_t offset = 0;
};

/// A view of a buffer.
struct Place {
  /// `count` positions of one axis, from `start` on and `step` apart.
  Place narrowed(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const;

  size_t buffer = 0;
  /// In bytes.
  size_t offset = 0;
  Layout layout;
};

/// One kernel of a plan.
struct Task {
  Backend* backend = nullptr;
  /// For errors and profiles. Empty for a transfer or a change of layout.
  std::vector<const Node*> nodes;
  std::string method;
  std::vector<Place> inputs, outputs;
  size_t scratchBytes = 0;
  std::unique_ptr<Kernel> kernel;
};

/// Tasks in the order in which they run. One without outputs hands a result to the caller.
struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
};

/// Drops the tasks whose outputs nobody reads.
void dropUnreadTasks(Schedule& schedule);
/// Turns each task's scratch into its last output, and gives every buffer of the backend an offset such that
/// none overlaps another while both are alive. Returns the arena's size.
size_t planArena(Schedule& schedule, const Backend& backend);

}  // namespace onnxfold
