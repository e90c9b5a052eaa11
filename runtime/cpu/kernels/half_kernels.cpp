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
    storeSome(loadHalves(static_cast<const uint16_t*>(from) + i, count - i), static_cast<float*>(to) + i, count - i);
  }
}

void narrowToHalves(const void* from, void* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    storeHalves(loadSome(static_cast<const float*>(from) + i, count - i), static_cast<uint16_t*>(to) + i, count - i);
  }
}

constexpr HalfKernels kHalfKernels{widenHalves, narrowToHalves};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const HalfKernels& halfKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kHalfKernels); }

}  // namespace onnxfold::cpu
#endif
