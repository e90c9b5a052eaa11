#include "runtime/cpu/ops/packed_weights.h"

#include "core/base/checked.h"
#include "runtime/cpu/kernels/half_kernels.h"
#include "runtime/exec/host_memory.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kFloatsPerLine = 16;

}  // namespace

const float* packedWeights(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                           const WeightPacker& pack) {
  const Memory& packed = cache.packed({tensor}, cat(format, ' ', tensor.shape()), [&] {
    std::unique_ptr<Memory> memory = allocateHostWeights(checkedMul(size, sizeof(float)));
    auto* out = reinterpret_cast<float*>(memory->host());
    if (tensor.type() == ElementType::Float) {
      pack(reinterpret_cast<const float*>(tensor.materialized().bytes().data()), out);
    } else if (tensor.type() == ElementType::Float16) {
      const AlignedBuffer floats(tensor.size() * sizeof(float));
      // The conversion is exact, so it need not keep to the backend's instruction set.
      halfKernels(chooseIsa({})).widen(tensor.materialized().values<uint16_t>().data(), floats.data(), tensor.size());
      pack(floats.as<float>(), out);
    } else {
      pack(tensor.toFloats().data(), out);
    }
    return memory;
  });
  return reinterpret_cast<const float*>(packed.host());
}

Workspace::Workspace(int64_t sharedFloats, int64_t workerFloats, const CpuContext& context)
    : shared_(roundUp(sharedFloats, kFloatsPerLine)),
      perWorker_(roundUp(workerFloats, kFloatsPerLine)),
      workers_(context.pool.threads()) {}

int64_t floatsForPointers(int64_t count) { return roundUp(count * sizeof(float*) / sizeof(float), kFloatsPerLine); }

}  // namespace onnxfold::cpu
