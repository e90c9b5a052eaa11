#include "runtime/exec/backend.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/stopwatch.h"
#include "runtime/exec/host_memory.h"

namespace onnxfold {
namespace {

class HostMemory final : public Memory {
 public:
  explicit HostMemory(size_t bytes) : buffer_(bytes) {}

  std::byte* host() const override { return buffer_.data(); }
  void write(size_t offset, std::span<const std::byte> bytes) override { std::copy(bytes.begin(), bytes.end(), host() + offset); }
  void read(size_t offset, std::span<std::byte> bytes) const override { std::copy_n(host() + offset, bytes.size(), bytes.begin()); }
  size_t size() const { return buffer_.size(); }

 private:
  AlignedBuffer buffer_;
};

}  // namespace

Shape shapeOf(const Value& value) {
  std::optional<Shape> shape = value.facts().staticShape();
  if (!shape) unsupported("the shape of ", quote(value.name()), " is not known");
  return *std::move(shape);
}

double Backend::timeRun(Kernel& kernel) {
  const Stopwatch watch;
  kernel.run();
  return watch.ms();
}

std::unique_ptr<Memory> allocateHostMemory(size_t bytes) { return std::make_unique<HostMemory>(bytes); }

size_t hostBytesOf(const Memory& memory) {
  const auto* host = dynamic_cast<const HostMemory*>(&memory);
  return host != nullptr ? host->size() : 0;
}

}  // namespace onnxfold
