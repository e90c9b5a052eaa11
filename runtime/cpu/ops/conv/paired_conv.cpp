#include <cstring>

#include "core/base/checked.h"
#include "runtime/cpu/ops/conv/window_table.h"
#include "runtime/cpu/ops/paired_gemm.h"

namespace onnxfold::cpu {
namespace {

class PairedConv final : public ConvMethod {
 public:
  PairedConv(const ConvShape& shape, const PairedGemm& gemm, const CpuContext& context)
      : shape_(shape), gemm_(gemm), table_(shape), context_(context) {}

  std::string name() const override { return cat(shape_.taps() == 1 ? "pointwise" : "indirect", PairedGemm::kNote); }
  int64_t packedSize() const override { return gemm_.packedSize(); }
  int64_t scratchPerWorker() const override { return tableSize() + gemm_.scratchPerWorker(); }

  void pack(const float* weights, float* out) const override {
    const int64_t taps = shape_.taps(), channels = shape_.inChannels, depth = taps * channels;
    if (taps == 1) return gemm_.pack({weights, 1, depth}, out);
    // The depth goes through all channels of one tap before the next.
    const AlignedBuffer byTaps(checkedMul(shape_.outChannels, depth) * sizeof(float));
    float* to = byTaps.as<float>();
    for (int64_t start = 0; start < shape_.outChannels * depth; start += depth) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t c = 0; c < channels; ++c) std::memcpy(to++, weights + start + c * taps + tap, sizeof(float));
      }
    }
    gemm_.pack({byTaps.as<float>(), 1, depth}, out);
  }

  void run(const ConvBuffers& buffers) const override {
    runTasks(context_, gemm_.blocks(), gemm_.nanoseconds(), [&](int64_t block, int worker) {
      float* scratch = buffers.workspace.of(worker);
      const IndexRange pixels = gemm_.rowsOf(block);
      table_.fill(buffers.input, pixels, asPointers(scratch));
      gemm_.multiply(block, table_.rowsOf(pixels, 0, asPointers(scratch)), buffers.weights.as<float>(), *buffers.output,
                     scratch + tableSize());
    });
  }

 private:
  int64_t tableSize() const { return floatsForPointers(shape_.taps() * gemm_.blockRows()); }

  ConvShape shape_;
  PairedGemm gemm_;
  WindowTable table_;
  CpuContext context_;
};

}  // namespace

std::unique_ptr<ConvMethod> makePairedConv(const ConvShape& shape, const CpuContext& context) {
  // Fewer pixels wait for the weights either way.
  constexpr int64_t kLeastPixels = 16;
  if (shape.groups != 1 || shape.outPixels() < kLeastPixels) return nullptr;
  const std::optional<PairedGemm> gemm =
      PairedGemm::make(context, shape.outPixels(), shape.taps() * shape.inChannels, shape.outChannels);
  return gemm ? std::make_unique<PairedConv>(shape, *gemm, context) : nullptr;
}

}  // namespace onnxfold::cpu
