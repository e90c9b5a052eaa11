#include "runtime/cpu/ops/packed_weights.h"

#include "core/base/checked.h"
#include "runtime/backend/host_memory.h"
#include "runtime/cpu/kernels/half_kernels.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kFloatsPerLine = 16;

/// Its conversions are exact here, so they need not keep to the backend's instruction set.
const HalfKernels& conversions() { return halfKernels(chooseIsa({})); }

void packAsFloats(const Tensor& tensor, const WeightPacker& pack, float* out) {
  if (tensor.type() == ElementType::Float) {
    pack(reinterpret_cast<const float*>(tensor.materialized().bytes().data()), out);
  } else if (tensor.type() == ElementType::Float16) {
    const AlignedBuffer floats(tensor.size() * sizeof(float));
    conversions().widen(tensor.materialized().values<uint16_t>().data(), floats.data(), tensor.size());
    pack(floats.as<float>(), out);
  } else {
    pack(tensor.toFloats().data(), out);
  }
}

template <class Weight>
const Weight* packedOnce(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                         const std::function<void(Weight*)>& fill) {
  const Memory& packed = cache.packed({tensor}, cat(format, ' ', tensor.shape(), ' ', sizeof(Weight)), [&] {
    std::unique_ptr<Memory> memory = allocateHostWeights(checkedMul(size, sizeof(Weight)));
    fill(reinterpret_cast<Weight*>(memory->host()));
    return memory;
  });
  return reinterpret_cast<const Weight*>(packed.host());
}

}  // namespace

const float* packedWeights(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                           const WeightPacker& pack) {
  return packedOnce<float>(cache, tensor, format, size, [&](float* out) { packAsFloats(tensor, pack, out); });
}

WeightPointer packedHalves(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                           const std::function<void(uint16_t* out)>& pack) {
  return {packedOnce(cache, tensor, format, size, pack), WeightFormat::Float16};
}

WeightPointer rearrangedWeights(WeightCache& cache, const Tensor& tensor, const std::string& format, int64_t size,
                                const WeightPacker& pack) {
  if (tensor.type() != ElementType::Float16) return packedWeights(cache, tensor, format, size, pack);
  return packedHalves(cache, tensor, format, size, [&](uint16_t* out) {
    const AlignedBuffer floats(checkedMul(size, sizeof(float)));
    packAsFloats(tensor, pack, floats.as<float>());
    conversions().narrow(floats.data(), out, size);
  });
}

Workspace::Workspace(int64_t sharedFloats, int64_t workerFloats, const CpuContext& context)
    : shared_(roundUp(sharedFloats, kFloatsPerLine)),
      perWorker_(roundUp(workerFloats, kFloatsPerLine)),
      workers_(context.pool.threads()) {}

int64_t floatsForPointers(int64_t count) { return roundUp(count * sizeof(float*) / sizeof(float), kFloatsPerLine); }

}  // namespace onnxfold::cpu
