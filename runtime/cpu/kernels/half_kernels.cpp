#include "runtime/cpu/kernels/half_kernels.h"

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/half_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

void widenHalves(const void* from, void* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const uint16_t* source = static_cast<const uint16_t*>(from) + i;
    const auto bits = count - i >= kLanes ? hn::LoadU(kHalfBits, source) : hn::LoadN(kHalfBits, source, count - i);
    storeSome(fromHalves(bits), static_cast<float*>(to) + i, count - i);
  }
}

void narrowToHalves(const void* from, void* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    uint16_t* target = static_cast<uint16_t*>(to) + i;
    const FloatVector wide = loadSome(static_cast<const float*>(from) + i, count - i);
    const auto bits = toHalves(wide);
    if (count - i >= kLanes) {
      hn::StoreU(bits, kHalfBits, target);
    } else {
      hn::StoreN(bits, kHalfBits, target, count - i);
    }
  }
}

void addRowTimesPanel(const float* row, int64_t depth, const uint16_t* panel, float* sums) {
  // SSE2 has too few registers for a whole panel.
  constexpr int kVectors = HWY_MIN(HalfKernels::kPanel / kLanes, kRegisters / 2);
  for (int64_t column = 0; column < HalfKernels::kPanel; column += kVectors * kLanes) {
    FloatVector totals[kVectors];
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) totals[v] = hn::LoadU(kFloats, sums + column + v * kLanes);
    for (int64_t step = 0; step < depth; ++step) {
      const FloatVector factor = hn::Set(kFloats, row[step]);
      const uint16_t* weights = panel + step * HalfKernels::kPanel + column;
      ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v)
          addProduct(totals[v], factor, fromHalves(hn::LoadU(kHalfBits, weights + v * kLanes)));
    }
    ONNXFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(totals[v], kFloats, sums + column + v * kLanes);
  }
}

constexpr HalfKernels kHalfKernels{widenHalves, narrowToHalves, addRowTimesPanel};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const HalfKernels& halfKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kHalfKernels); }

}  // namespace onnxfold::cpu
#endif
