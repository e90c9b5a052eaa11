#pragma once

#include <functional>

#include "runtime/backend/thread_pool.h"
#include "runtime/opencl/device/device.h"

namespace onnxfold::opencl {

class Queue;

/// One buffer on the device.
class DeviceMemory final : public Memory {
 public:
  /// `hostBytes` is what the buffer takes of the host's memory.
  DeviceMemory(std::shared_ptr<Queue> queue, Owned<cl_mem> buffer, size_t hostBytes)
      : queue_(std::move(queue)), buffer_(std::move(buffer)), claim_(hostBytes) {}

  cl_mem buffer() const { return buffer_.get(); }
  std::byte* host() const override { return nullptr; }
  void write(size_t offset, std::span<const std::byte> bytes) override;
  void read(size_t offset, std::span<std::byte> bytes) const override;

 private:
  std::shared_ptr<Queue> queue_;
  Owned<cl_mem> buffer_;
  MemoryClaim claim_;
};

/// One backend's commands, in order. Only `read` waits for the device.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  /// `threads` may help to copy large tensors.
  Queue(Device& device, int threads);
  Queue(const Queue&) = delete;
  ~Queue();

  Device& device() const { return device_; }
  std::unique_ptr<DeviceMemory> allocate(size_t bytes);
  std::unique_ptr<DeviceMemory> upload(std::span<const std::byte> bytes);
  void fill(const DeviceMemory& memory, size_t bytes, uint8_t value);
  /// The bytes are free again when it returns.
  void write(cl_mem buffer, size_t offset, std::span<const std::byte> bytes);
  /// Throws BadInput if a kernel has reported a fault since the last read.
  void read(cl_mem buffer, size_t offset, std::span<std::byte> bytes);
  void launch(cl_kernel kernel, size_t groups, size_t groupSize);
  /// Runs what `enqueue` launches, and gives the device's own time for those kernels in milliseconds.
  double time(const std::function<void()>& enqueue);

  /// One int, into which a kernel writes a code from `faultCode` when it meets bad data.
  cl_mem faults();
  int faultCode(const std::string& message);

  static constexpr int64_t kCounters = 4096;
  /// So many ints, with which the work-groups of one launch count each other. A kernel leaves them at 0.
  Binding counters();

 private:
  Owned<cl_command_queue> makeQueue(cl_command_queue_properties properties) const;
  Owned<cl_mem> makeBuffer(size_t bytes, cl_mem_flags flags) const;
  void writeAndWait(cl_mem buffer, size_t offset, std::span<const std::byte> bytes);
  bool canStage(size_t bytes) const;
  std::byte* reserveStaging(size_t bytes);
  void releaseStaging();
  ThreadPool& copiers();
  void copyInParallel(std::span<const std::byte> from, std::byte* to);

  Device& device_;
  int threads_;
  /// Profiling slows every launch down, so it has a queue of its own.
  Owned<cl_command_queue> commands_, timedCommands_;
  std::vector<Owned<cl_event>>* events_ = nullptr;
  /// Since the last read.
  bool hasLaunched_ = false;

  /// Pinned host memory, which the device reads while the host goes on.
  Owned<cl_mem> stagingBuffer_;
  std::span<std::byte> staging_;
  size_t stagingUsed_ = 0;
  std::unique_ptr<ThreadPool> copiers_;

  std::unique_ptr<DeviceMemory> counters_;
  Owned<cl_mem> faults_;
  cl_int fault_ = 0;
  std::vector<std::string> faultMessages_;
};

}  // namespace onnxfold::opencl
