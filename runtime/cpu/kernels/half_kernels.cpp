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

template <bool kTruncates>
bool narrowExactly(const void* from, void* to, int64_t count) {
  const hn::RebindToUnsigned<FloatTag> words;
  auto lost = hn::Zero(words);
  for (int64_t i = 0; i < count; i += kLanes) {
    const FloatVector x = loadSome(static_cast<const float*>(from) + i, count - i);
    const auto bits = hn::BitCast(words, x);
    const HalfBits narrow = kTruncates ? hn::TruncateTo(kHalfBits, hn::ShiftRight<16>(bits)) : toHalves(x);
    lost = hn::Or(lost, kTruncates ? hn::ShiftLeft<16>(bits) : hn::Xor(bits, hn::BitCast(words, fromHalves(narrow))));
    if (count - i >= kLanes) {
      hn::StoreU(narrow, kHalfBits, static_cast<uint16_t*>(to) + i);
    } else {
      hn::StoreN(narrow, kHalfBits, static_cast<uint16_t*>(to) + i, count - i);
    }
  }
  return hn::AllTrue(words, hn::Eq(lost, hn::Zero(words)));
}

constexpr HalfKernels kHalfKernels{widenHalves, narrowToHalves, narrowExactly<false>, narrowExactly<true>};

}  // namespace
}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const HalfKernels& halfKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kHalfKernels); }

}  // namespace onnxfold::cpu
#endif
