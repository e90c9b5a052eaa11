#include "runtime/backend/backend.h"

#include <algorithm>
#include <utility>

#include "core/base/checked.h"
#include "core/base/error.h"
#include "core/base/stopwatch.h"
#include "runtime/backend/host_memory.h"

namespace onnxfold {
namespace {

class HostMemory final : public Memory {
 public:
  HostMemory(std::shared_ptr<const AlignedBuffer> buffer, size_t offset, size_t size)
      : buffer_(std::move(buffer)), offset_(offset), size_(size) {}

  std::byte* host() const override { return buffer_->data() + offset_; }
  void write(size_t offset, std::span<const std::byte> bytes) override {
    std::copy(bytes.begin(), bytes.end(), host() + offset);
  }
  void read(size_t offset, std::span<std::byte> bytes) const override {
    std::copy_n(host() + offset, bytes.size(), bytes.begin());
  }
  size_t size() const { return size_; }

 private:
  std::shared_ptr<const AlignedBuffer> buffer_;
  size_t offset_, size_;
};

}  // namespace

Shape shapeOf(const Value& value) {
  std::optional<Shape> shape = value.facts().staticShape();
  if (!shape) unsupported("the shape of ", quote(value.name()), " is not known");
  return *std::move(shape);
}

int64_t sizeOf(const Value& value) { return elementCount(shapeOf(value)); }

bool holdsFloats(const Value& value) {
  return value.type() == ElementType::Float || value.type() == ElementType::Float16;
}

double Backend::timeRun(Kernel& kernel) {
  const Stopwatch watch;
  kernel.run();
  return watch.ms();
}

std::unique_ptr<Memory> allocateHostMemory(size_t bytes) {
  return std::make_unique<HostMemory>(std::make_shared<AlignedBuffer>(bytes), 0, bytes);
}

std::unique_ptr<Memory> allocateHostWeights(size_t bytes) {
  constexpr size_t kSmallest = size_t{16} << 10, kLargest = size_t{4} << 20, kSlab = size_t{16} << 20;
  if (bytes < kSmallest || bytes > kLargest) return allocateHostMemory(bytes);
  thread_local std::weak_ptr<const AlignedBuffer> current;
  thread_local size_t used = 0;
  std::shared_ptr<const AlignedBuffer> slab = current.lock();
  if (!slab || used + bytes > kSlab) {
    current = slab = std::make_shared<AlignedBuffer>(kSlab);
    used = 0;
  }
  return std::make_unique<HostMemory>(std::move(slab), std::exchange(used, used + roundUp(bytes, 64)), bytes);
}

size_t hostBytesOf(const Memory& memory) {
  const auto* host = dynamic_cast<const HostMemory*>(&memory);
  return host != nullptr ? host->size() : 0;
}

}  // namespace onnxfold
