#include "runtime/plan/schedule.h"

#include <algorithm>
#include <map>

#include "core/base/checked.h"

namespace onnxfold {
namespace {

/// Packing by size takes quadratic time; beyond this many buffers a linear method takes over.
constexpr size_t kMaxBuffersToPack = 4096;

struct Lifetime {
  Buffer* buffer = nullptr;
  size_t bytes = 0, first = SIZE_MAX, last = 0;
};

size_t packLargestFirst(std::vector<Lifetime>& lifetimes) {
  std::stable_sort(lifetimes.begin(), lifetimes.end(),
                   [](const Lifetime& a, const Lifetime& b) { return a.bytes > b.bytes; });
  std::vector<const Lifetime*> byOffset;
  size_t total = 0;
  for (const Lifetime& next : lifetimes) {
    size_t offset = 0;
    for (const Lifetime* placed : byOffset) {
      if (placed->last < next.first || next.last < placed->first) continue;
      if (offset + next.bytes <= placed->buffer->offset) break;
      offset = std::max(offset, placed->buffer->offset + placed->bytes);
    }
    next.buffer->offset = offset;
    total = std::max(total, offset + next.bytes);
    byOffset.insert(std::partition_point(byOffset.begin(), byOffset.end(),
                                         [&](const Lifetime* placed) { return placed->buffer->offset < offset; }),
                    &next);
  }
  return total;
}

/// Each buffer takes the place of a dead one of the same size.
size_t reuseEqualSizes(std::vector<Lifetime>& lifetimes) {
  std::stable_sort(lifetimes.begin(), lifetimes.end(),
                   [](const Lifetime& a, const Lifetime& b) { return a.first < b.first; });
  std::multimap<std::pair<size_t, size_t>, size_t> offsetBySizeAndDeath;
  size_t total = 0;
  for (const Lifetime& next : lifetimes) {
    const auto oldest = offsetBySizeAndDeath.lower_bound({next.bytes, 0});
    if (oldest != offsetBySizeAndDeath.end() && oldest->first.first == next.bytes &&
        oldest->first.second < next.first) {
      next.buffer->offset = oldest->second;
      offsetBySizeAndDeath.erase(oldest);
    } else {
      next.buffer->offset = total;
      total += next.bytes;
    }
    offsetBySizeAndDeath.emplace(std::pair(next.bytes, next.last), next.buffer->offset);
  }
  return total;
}

}  // namespace

Place Place::narrowed(int64_t axis, int64_t start, int64_t count, int64_t step) const {
  Place part = *this;
  part.offset += storageBytes(layout.type, start * layout.strides[axis]);
  part.layout.shape[axis] = count;
  if (count > 1) part.layout.strides[axis] *= step;
  return part;
}

void dropUnreadTasks(Schedule& schedule) {
  std::vector<bool> read(schedule.buffers.size());
  for (auto task = schedule.tasks.rbegin(); task != schedule.tasks.rend(); ++task) {
    const auto isRead = [&](const Place& place) {
      return read[place.buffer] || schedule.buffers[place.buffer].borrowed != nullptr;
    };
    if (!task->outputs.empty() && std::none_of(task->outputs.begin(), task->outputs.end(), isRead)) {
      task->kernel = nullptr;
      continue;
    }
    for (const Place& input : task->inputs) read[input.buffer] = true;
  }
  std::erase_if(schedule.tasks, [](const Task& task) { return task.kernel == nullptr; });
}

size_t planArena(Schedule& schedule, const Backend& backend) {
  for (Task& task : schedule.tasks) {
    if (task.backend != &backend || task.scratchBytes == 0) continue;
    task.outputs.push_back(
        {schedule.buffers.size(), 0, Layout::dense(ElementType::UInt8, {static_cast<int64_t>(task.scratchBytes)})});
    schedule.buffers.push_back({task.backend, task.scratchBytes});
  }
  std::vector<Lifetime> lifetimes(schedule.buffers.size());
  for (size_t step = 0; step < schedule.tasks.size(); ++step) {
    for (const auto* places : {&schedule.tasks[step].inputs, &schedule.tasks[step].outputs}) {
      for (const Place& place : *places) {
        Buffer& buffer = schedule.buffers[place.buffer];
        if (buffer.backend != &backend || buffer.constant || buffer.borrowed != nullptr) continue;
        const size_t bytes = roundUp(static_cast<int64_t>(buffer.bytes), static_cast<int64_t>(backend.alignment()));
        lifetimes[place.buffer] = {&buffer, bytes, std::min(lifetimes[place.buffer].first, step), step};
      }
    }
  }
  std::erase_if(lifetimes, [](const Lifetime& lifetime) { return lifetime.buffer == nullptr; });
  return lifetimes.size() <= kMaxBuffersToPack ? packLargestFirst(lifetimes) : reuseEqualSizes(lifetimes);
}

}  // namespace onnxfold
