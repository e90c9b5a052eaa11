#include "runtime/cpu/kernels/gemm_kernels.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/gemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/gemm_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockDepth = 512;

/// Up to so many rows, each tile converts 16-bit weights for itself. For more, a block is converted once beforehand.
/// A conversion takes the place of a multiply-add on NEON and on Intel's cores, while AMD's have other ports for it.
/// SSE2 has no instruction for float16.
int64_t maxConvertingRows() {
#if HWY_ARCH_X86
  if (kLanes > 4) return __builtin_cpu_is("amd") ? INT64_MAX : 8 * kTileRows;
#endif
  return 2 * kTileRows;
}

template <class Weight>
void multiplyConverting(const PanelProduct& given) {
  if (given.rows <= maxConvertingRows()) return multiplyPanelOf<Weight, kTileVectors>(given);
  alignas(64) float block[kBlockDepth * kTileVectors * kLanes];
  const int64_t size = given.a.taps * given.a.depth * ((given.columns + kLanes - 1) & -kLanes);
  for (int64_t i = 0; i < size; i += kLanes) hn::Store(loadWeights(given.panel.as<Weight>() + i), kFloats, block + i);
  PanelProduct widened = given;
  widened.panel = block;
  multiplyPanelOf<float, kTileVectors>(widened);
}

void multiplyHalfPanel(const PanelProduct& product) {
  (product.panel.format() == WeightFormat::Float16 ? multiplyConverting<uint16_t>
                                                   : multiplyConverting<hwy::bfloat16_t>)(product);
}

/// Four steps of depth of kLanes columns that each lie contiguously.
HWY_INLINE void transposeFourSteps(const float* source, int64_t columnStride, float* out, int64_t outStride) {
  const hn::Full128<float> quad;
  const hn::Repartition<uint64_t, FloatTag> pairs;
  // Each 128-bit block of x[i] gets the column that is to end up in its lane i.
  FloatVector x[4];
  ONNXFOLD_UNROLLED for (int i = 0; i < 4; ++i) {
    const float* column = source + i * columnStride;
    x[i] = hn::ResizeBitCast(kFloats, hn::LoadU(quad, column));
#if HWY_MAX_BYTES >= 32
    x[i] = hn::InsertBlock<1>(x[i], hn::LoadU(quad, column + 4 * columnStride));
#endif
#if HWY_MAX_BYTES >= 64
    x[i] = hn::InsertBlock<2>(x[i], hn::LoadU(quad, column + 8 * columnStride));
    x[i] = hn::InsertBlock<3>(x[i], hn::LoadU(quad, column + 12 * columnStride));
#endif
  }
  ONNXFOLD_UNROLLED for (int half = 0; half < 2; ++half, out += 2 * outStride) {
    const auto left =
        hn::BitCast(pairs, half ? hn::InterleaveUpper(kFloats, x[0], x[1]) : hn::InterleaveLower(x[0], x[1]));
    const auto right =
        hn::BitCast(pairs, half ? hn::InterleaveUpper(kFloats, x[2], x[3]) : hn::InterleaveLower(x[2], x[3]));
    hn::StoreU(hn::BitCast(kFloats, hn::InterleaveLower(left, right)), kFloats, out);
    hn::StoreU(hn::BitCast(kFloats, hn::InterleaveUpper(pairs, left, right)), kFloats, out + outStride);
  }
}

void packPanel(const float* source, int64_t depthStride, int64_t columnStride, int64_t depth, int64_t columns,
               float* out, int64_t outStride) {
  const int64_t whole = columns / kLanes * kLanes;
  // The part that vectors have moved.
  int64_t doneDepth = 0;
  if (columnStride == 1) {
    for (; doneDepth < depth; ++doneDepth) {
      for (int64_t n = 0; n < whole; n += kLanes) {
        hn::StoreU(hn::LoadU(kFloats, source + doneDepth * depthStride + n), kFloats, out + doneDepth * outStride + n);
      }
    }
  } else if (depthStride == 1) {
    constexpr int64_t kRun = 64;
    doneDepth = depth / 4 * 4;
    for (int64_t first = 0; first < doneDepth; first += kRun) {
      for (int64_t n = 0; n < whole; n += kLanes) {
        for (int64_t k = first; k < std::min(doneDepth, first + kRun); k += 4) {
          transposeFourSteps(source + n * columnStride + k, columnStride, out + k * outStride + n, outStride);
        }
      }
    }
  }
  for (int64_t k = whole == columns ? doneDepth : 0; k < depth; ++k) {
    float* line = out + k * outStride;
    if (whole < columns) hn::StoreU(hn::Zero(kFloats), kFloats, line + whole);
    for (int64_t n = k < doneDepth ? whole : 0; n < columns; ++n) {
      std::memcpy(line + n, source + k * depthStride + n * columnStride, sizeof(float));
    }
  }
}

double saturateMultipliers(int64_t rounds) {
  constexpr int kChains = 12;
  // Volatile, so that the compiler can neither work out the result nor drop it.
  volatile float opaque = 0.5F;
  const FloatVector factor = hn::Set(kFloats, opaque);
  FloatVector chains[kChains];
  ONNXFOLD_UNROLLED for (FloatVector& chain : chains) chain = hn::Set(kFloats, opaque);
  for (int64_t i = 0; i < rounds; ++i) {
    if constexpr (kIsNeon) {
      // Its instruction overwrites the addend.
      ONNXFOLD_UNROLLED for (FloatVector& chain : chains) chain = hn::MulAdd(factor, factor, chain);
    } else {
      ONNXFOLD_UNROLLED for (FloatVector& chain : chains) chain = hn::MulAdd(chain, factor, factor);
    }
  }
  ONNXFOLD_UNROLLED for (const FloatVector& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

constexpr GemmKernels kGemmKernels = {kLanes,
                                      kTileRows,
                                      kTileVectors* kLanes,
                                      kBlockDepth,
                                      multiplyPanelOf<float, kTileVectors>,
                                      multiplyHalfPanel,
                                      packPanel,
                                      saturateMultipliers};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const GemmKernels& gemmKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kGemmKernels); }

}  // namespace onnxfold::cpu
#endif
