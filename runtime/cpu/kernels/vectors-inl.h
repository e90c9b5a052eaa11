// Helpers for the float kernels. Like Highway's own headers, this one is read once per instruction set.
#if defined(ONNXFOLD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXFOLD_VECTORS_INL_H
#undef ONNXFOLD_VECTORS_INL_H
#else
#define ONNXFOLD_VECTORS_INL_H
#endif

#include <hwy/highway.h>

/// For loops over arrays of vectors, which stay in registers only if every index is a constant.
#define ONNXFOLD_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using FloatVector = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr bool kIsNeon = HWY_ARCH_ARM_A64;
inline constexpr int kRegisters = kIsNeon || kLanes == 16 ? 32 : 16;

/// NaN stays NaN: x86 gives the second operand if either is one, while Highway's NEON code would drop it.
HWY_INLINE FloatVector clampVector(FloatVector x, FloatVector low, FloatVector high) {
#if HWY_ARCH_ARM_A64
  return FloatVector(vminq_f32(high.raw, vmaxq_f32(low.raw, x.raw)));
#else
  return hn::Min(high, hn::Max(low, x));
#endif
}

/// Makes the compiler hold the value in a register at this point. Without it GCC moves the steps of an unrolled
/// loop past each other, or loads an operand once per use, and spills.
template <class Vector>
HWY_INLINE void pin([[maybe_unused]] Vector& value) {
#if HWY_ARCH_ARM_A64
  asm volatile("" : "+w"(value.raw));
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm volatile("" : "+v"(value.raw));
#endif
}

/// In place. Left to itself, GCC lets the sums wander between registers.
HWY_INLINE void addProduct(FloatVector& sum, FloatVector a, FloatVector b) {
#if HWY_ARCH_ARM_A64
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
  pin(sum);
#endif
}

#if HWY_ARCH_ARM_A64
/// Times one lane of `b`. From the intrinsic, GCC makes a broadcast into another register if the lane is used again.
template <int kLane>
HWY_INLINE void addProductByLane(FloatVector& sum, FloatVector a, FloatVector b) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw), "i"(kLane));
}
#endif

/// The first `count` lanes, or all of them.
HWY_INLINE FloatVector loadSome(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
}

HWY_INLINE void storeSome(FloatVector value, float* to, int64_t count) {
  if (count >= kLanes) {
    hn::StoreU(value, kFloats, to);
  } else {
    hn::StoreN(value, kFloats, to, count);
  }
}

/// Calls `visit(first, count)` for the vectors of a row, with a constant count for the whole ones.
template <class Visit>
HWY_INLINE void forEachVector(int64_t size, const Visit& visit) {
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) visit(i, kLanes);
  if (i < size) visit(i, size - i);
}

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
