#include "runtime/opencl/device/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/base/checked.h"

namespace onnxfold::opencl {
namespace {

constexpr size_t kLargestStaging = size_t{256} << 20;
/// The device fetches one wave of a large input while the host copies the next, a piece per task.
constexpr size_t kWaveBytes = size_t{4} << 20, kPieceBytes = size_t{256} << 10;
constexpr int kMaxCopiers = 8;

cl_ulong timestamp(cl_event event, cl_profiling_info which) {
  cl_ulong nanoseconds = 0;
  check(cl().GetEventProfilingInfo(event, which, sizeof(nanoseconds), &nanoseconds, nullptr), "time a kernel");
  return nanoseconds;
}

}  // namespace

void DeviceMemory::write(size_t offset, std::span<const std::byte> bytes) { queue_->write(buffer(), offset, bytes); }

void DeviceMemory::read(size_t offset, std::span<std::byte> bytes) const { queue_->read(buffer(), offset, bytes); }

Queue::Queue(Device& device, int threads)
    : device_(device),
      threads_(std::min(threads > 0 ? threads : usableCores(), kMaxCopiers)),
      commands_(makeQueue(0)) {}

Queue::~Queue() {
  releaseStaging();
  cl().Finish(commands_.get());
}

Owned<cl_command_queue> Queue::makeQueue(cl_command_queue_properties properties) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_command_queue> queue(cl().CreateCommandQueue(device_.context(), device_.id(), properties, &status));
  check(status, "create a command queue");
  return queue;
}

Owned<cl_mem> Queue::makeBuffer(size_t bytes, cl_mem_flags flags) const {
  if (bytes > device_.limits().bufferBytes) {
    unsupported("out of device memory: a buffer of ", formatBytes(bytes), " is needed, but ",
                quote(device_.info().name), " allows ", formatBytes(device_.limits().bufferBytes));
  }
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(cl().CreateBuffer(device_.context(), flags, std::max<size_t>(bytes, 16), nullptr, &status));
  check(status, cat("allocate ", formatBytes(bytes)));
  return buffer;
}

std::unique_ptr<DeviceMemory> Queue::allocate(size_t bytes) {
  return std::make_unique<DeviceMemory>(shared_from_this(), makeBuffer(bytes, CL_MEM_READ_WRITE),
                                        device_.limits().sharesHostMemory ? bytes : 0);
}

std::unique_ptr<DeviceMemory> Queue::upload(std::span<const std::byte> bytes) {
  std::unique_ptr<DeviceMemory> memory = allocate(bytes.size());
  writeAndWait(memory->buffer(), 0, bytes);
  return memory;
}

void Queue::fill(const DeviceMemory& memory, size_t bytes, uint8_t value) {
  check(cl().EnqueueFillBuffer(commands_.get(), memory.buffer(), &value, 1, 0, bytes, 0, nullptr, nullptr),
        "fill a buffer");
}

void Queue::writeAndWait(cl_mem buffer, size_t offset, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  check(cl().EnqueueWriteBuffer(commands_.get(), buffer, CL_TRUE, offset, bytes.size(), bytes.data(), 0, nullptr,
                                nullptr),
        "copy to the device");
}

void Queue::write(cl_mem buffer, size_t offset, std::span<const std::byte> bytes) {
  if (bytes.empty() || !canStage(bytes.size())) {
    writeAndWait(buffer, offset, bytes);
    return;
  }
  std::byte* const staged = reserveStaging(bytes.size());
  std::optional<ThreadPool::Awake> awake;
  if (bytes.size() > kWaveBytes) awake.emplace(copiers());
  for (size_t done = 0; done < bytes.size(); done += kWaveBytes) {
    const std::span<const std::byte> wave = bytes.subspan(done, std::min(kWaveBytes, bytes.size() - done));
    if (awake) {
      copyInParallel(wave, staged + done);
    } else {
      std::memcpy(staged + done, wave.data(), wave.size());
    }
    check(cl().EnqueueWriteBuffer(commands_.get(), buffer, CL_FALSE, offset + done, wave.size(), staged + done, 0,
                                  nullptr, nullptr),
          "copy to the device");
    check(cl().Flush(commands_.get()), "copy to the device");
  }
}

bool Queue::canStage(size_t bytes) const {
  return bytes <= std::min<uint64_t>(kLargestStaging, device_.limits().bufferBytes / 2);
}

ThreadPool& Queue::copiers() {
  if (!copiers_) copiers_ = std::make_unique<ThreadPool>(threads_);
  return *copiers_;
}

void Queue::copyInParallel(std::span<const std::byte> from, std::byte* to) {
  copiers().parallelFor(ceilDiv(from.size(), kPieceBytes), [&](int64_t piece, int /*worker*/) {
    const size_t start = piece * kPieceBytes;
    std::memcpy(to + start, from.data() + start, std::min(kPieceBytes, from.size() - start));
  });
}

std::byte* Queue::reserveStaging(size_t bytes) {
  const size_t needed = stagingUsed_ + bytes;
  if (needed > staging_.size()) {
    // It grows until all transfers of a run fit, so that later runs do not wait here.
    check(cl().Finish(commands_.get()), "copy to the device");
    stagingUsed_ = 0;
    const size_t size = std::min<uint64_t>({std::bit_ceil(needed), kLargestStaging, device_.limits().bufferBytes});
    if (size > staging_.size()) {
      releaseStaging();
      stagingBuffer_ = makeBuffer(size, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
      cl_int status = CL_SUCCESS;
      void* mapped = cl().EnqueueMapBuffer(commands_.get(), stagingBuffer_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                           0, size, 0, nullptr, nullptr, &status);
      check(status, cat("pin ", formatBytes(size), " of host memory"));
      staging_ = {static_cast<std::byte*>(mapped), size};
    }
  }
  return staging_.data() + std::exchange(stagingUsed_, stagingUsed_ + roundUp(bytes, 64));
}

void Queue::releaseStaging() {
  if (staging_.empty()) return;
  cl().EnqueueUnmapMemObject(commands_.get(), stagingBuffer_.get(), staging_.data(), 0, nullptr, nullptr);
  staging_ = {};
}

void Queue::read(cl_mem buffer, size_t offset, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const bool stages = bytes.size() > kWaveBytes && canStage(bytes.size()) && !device_.limits().sharesHostMemory;
  std::byte* const target = stages ? reserveStaging(bytes.size()) : bytes.data();
  if (faults_ && hasLaunched_) {
    check(cl().EnqueueReadBuffer(commands_.get(), faults_.get(), CL_FALSE, 0, sizeof(fault_), &fault_, 0, nullptr,
                                 nullptr),
          "run the model");
  }
  check(cl().EnqueueReadBuffer(commands_.get(), buffer, CL_TRUE, offset, bytes.size(), target, 0, nullptr, nullptr),
        "run the model");
  if (stages) copyInParallel({target, bytes.size()}, bytes.data());
  stagingUsed_ = 0;
  hasLaunched_ = false;
  if (const cl_int code = std::exchange(fault_, 0); code != 0) {
    writeAndWait(faults_.get(), 0, std::as_bytes(std::span(&fault_, 1)));
    badInput(faultMessages_.at(code - 1));
  }
}

void Queue::launch(cl_kernel kernel, size_t groups, size_t groupSize) {
  const size_t items = groups * groupSize;
  cl_event event = nullptr;
  const bool timed = events_ != nullptr;
  check(cl().EnqueueNDRangeKernel(timed ? timedCommands_.get() : commands_.get(), kernel, 1, nullptr, &items,
                                  &groupSize, 0, nullptr, timed ? &event : nullptr),
        "launch a kernel");
  if (timed) events_->emplace_back(event);
  hasLaunched_ = true;
}

double Queue::time(const std::function<void()>& enqueue) {
  if (!timedCommands_) timedCommands_ = makeQueue(CL_QUEUE_PROFILING_ENABLE);
  check(cl().Finish(commands_.get()), "run the model");
  std::vector<Owned<cl_event>> events;
  events_ = &events;
  try {
    enqueue();
  } catch (...) {
    events_ = nullptr;
    cl().Finish(timedCommands_.get());
    throw;
  }
  events_ = nullptr;
  check(cl().Finish(timedCommands_.get()), "run a kernel");
  cl_ulong nanoseconds = 0;
  for (const Owned<cl_event>& event : events) {
    nanoseconds +=
        timestamp(event.get(), CL_PROFILING_COMMAND_END) - timestamp(event.get(), CL_PROFILING_COMMAND_START);
  }
  return static_cast<double>(nanoseconds) * 1e-6;
}

cl_mem Queue::faults() {
  if (!faults_) {
    faults_ = makeBuffer(sizeof(fault_), CL_MEM_READ_WRITE);
    writeAndWait(faults_.get(), 0, std::as_bytes(std::span(&fault_, 1)));
  }
  return faults_.get();
}

Binding Queue::counters() {
  if (!counters_) {
    // The queue owns this memory, which therefore must not own the queue.
    const std::shared_ptr<Queue> unowned(std::shared_ptr<Queue>(), this);
    counters_ = std::make_unique<DeviceMemory>(unowned, makeBuffer(kCounters * sizeof(cl_int), CL_MEM_READ_WRITE), 0);
    fill(*counters_, kCounters * sizeof(cl_int), 0);
  }
  return {counters_.get(), 0, Layout::dense(ElementType::Int32, {kCounters})};
}

int Queue::faultCode(const std::string& message) {
  const auto index = std::find(faultMessages_.begin(), faultMessages_.end(), message) - faultMessages_.begin();
  if (index == faultMessages_.size()) faultMessages_.push_back(message);
  return static_cast<int>(index) + 1;
}

}  // namespace onnxfold::opencl
