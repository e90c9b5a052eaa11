#include "runtime/cpu/ops/narrow_weights.h"

#include <atomic>

#include "core/base/checked.h"
#include "runtime/backend/host_memory.h"
#include "runtime/cpu/kernels/half_kernels.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {
namespace {

/// The format stands in a cache line before the weights.
constexpr int64_t kHeaderBytes = 64;

using Narrower = bool (*)(const void* from, void* to, int64_t count);

/// Spares nearly all other matrices a futile try.
bool narrowsSample(const float* source, int64_t size, Narrower narrow) {
  constexpr int64_t kPlaces = 16, kCount = 64;
  uint16_t ignored[kCount];
  for (int64_t place = 0; place < kPlaces; ++place) {
    if (!narrow(source + (size - kCount) / (kPlaces - 1) * place, ignored, kCount)) return false;
  }
  return true;
}

bool packNarrowPanel(const WeightMatrix& matrix, const float* source, int64_t panel, Narrower narrow, uint16_t* out) {
  constexpr int64_t kRows = 64;
  alignas(64) float floats[kRows * GemmKernels::kMaxTileColumns];
  const PackedMatrix part = matrix.packed.slice(panel, 1);
  const int64_t column = panel * part.panelWidth, width = roundUp(part.columns, part.kernels->lanes);
  for (int64_t row = 0; row < part.depth; row += kRows) {
    const int64_t rows = std::min(kRows, part.depth - row);
    part.kernels->packPanel(source + row * matrix.rowStride + column * matrix.columnStride, matrix.rowStride,
                            matrix.columnStride, rows, part.columns, floats, width);
    if (!narrow(floats, out + column * part.depth + row * width, rows * width)) return false;
  }
  return true;
}

std::unique_ptr<Memory> allocate(WeightFormat format, int64_t size) {
  auto memory = allocateHostWeights(kHeaderBytes + checkedMul(size, WeightPointer(nullptr, format).elementSize()));
  *memory->host() = static_cast<std::byte>(format);
  return memory;
}

std::unique_ptr<Memory> packNarrowest(const WeightMatrix& matrix, const WeightPacker& packFloats,
                                      const CpuContext& context) {
  const Tensor stored = matrix.tensor.materialized();
  const auto* source = reinterpret_cast<const float*>(stored.bytes().data());
  const int64_t size = matrix.packed.size();
  const HalfKernels& kernels = halfKernels(context.isa);
  for (const WeightFormat format : {WeightFormat::BFloat16, WeightFormat::Float16}) {
    const Narrower narrow = format == WeightFormat::BFloat16 ? kernels.truncateExactly : kernels.narrowExactly;
    if (!narrowsSample(source, stored.size(), narrow)) continue;
    std::unique_ptr<Memory> memory = allocate(format, size);
    auto* out = reinterpret_cast<uint16_t*>(memory->host() + kHeaderBytes);
    std::atomic<bool> isExact = true;
    runTasks(context, matrix.packed.panels(), static_cast<double>(size) / 2, [&](int64_t panel, int) {
      if (isExact && !packNarrowPanel(matrix, source, panel, narrow, out)) isExact = false;
    });
    if (isExact) return memory;
  }
  std::unique_ptr<Memory> memory = allocate(WeightFormat::Float, size);
  packFloats(source, reinterpret_cast<float*>(memory->host() + kHeaderBytes));
  return memory;
}

}  // namespace

WeightPointer narrowestWeights(WeightCache& cache, const WeightMatrix& matrix, const std::string& format,
                               const WeightPacker& packFloats, const CpuContext& context) {
  const Tensor& tensor = matrix.tensor;
  if (tensor.type() != ElementType::Float || !matrix.packed.isLarge)
    return packedWeights(cache, tensor, format, matrix.packed.size(), packFloats);
  const std::byte* header =
      cache.packed({tensor}, format + " narrowest", [&] { return packNarrowest(matrix, packFloats, context); }).host();
  return {header + kHeaderBytes, static_cast<WeightFormat>(*header)};
}

}  // namespace onnxfold::cpu
