// In front of every kernel. The host (device/launch.cpp) defines GROUP_SIZE and the kernel's PACKED_PARAMETERS, which
// UNPACK_PARAMETERS gives their names. Helpers take them all as PARAMETERS, from ARGUMENTS. For each tensor NAME:
//   NAME_type, NAME_strideK       the type of an element as kernels see it; the stride of axis K
//   NAME_at(i0, i1, ...)          the index of an element
//   NAME_load(i)                  one element; an output has NAME_store(i, value)
//   NAME_load4(i, left)           four neighbours on the last axis, from a multiple of 4 on; NAME_store4 likewise.
//                                 `left` (1 or more) counts the elements up to the axis's end: lanes past it are not
//                                 stored, and load as the last element.
//   NAME_aligned                  whether those four are one aligned vector, so that `left` never matters

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define VECTOR(type) JOIN(type, 4)
#define DATA(tensor) (tensor##_data + upsample(tensor##_high, tensor##_low))
#define FAULT() (*faults = faultCode)

// For n >= 0 and an argument that the host gave as a divisor.
#define DIVIDE(n, by) ((int)((mul_hi((uint)(n), by##_factor) + (uint)(n)) >> by##_shift))
// Declares `digit` as `rest % by`, and leaves `rest / by` in `rest`.
#define TAKE_DIGIT(digit, rest, by)               \
  const int digit = rest - DIVIDE(rest, by) * by; \
  rest = DIVIDE(rest, by)

// Outside of tensor cores float16 is only stored, so no device needs cl_khr_fp16.
#define LOAD_PLAIN(data, i) data[i]
#define LOAD_HALF(data, i) vload_half(0, data + (i))
#define STORE_PLAIN(data, i, value) (data[i] = (value))
#define STORE_HALF(data, i, value) vstore_half(value, 0, data + (i))
#define LOAD4_PLAIN(type, data, i) (*(global const type##4 *)(data + (i)))
#define STORE4_PLAIN(type, data, i, value) (*(global type##4 *)(data + (i)) = (value))

#if TENSOR_CORES
INLINE float2 widenedPair(uint halves) {
  float x, y;
  __asm__("{.reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}" : "=f"(x), "=f"(y) : "r"(halves));
  return (float2)(x, y);
}
INLINE uint narrowedPair(float2 pair) {
  uint halves;
  __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(halves) : "f"(pair.s0), "f"(pair.s1));
  return halves;
}
INLINE float4 widened(uint2 halves) { return (float4)(widenedPair(halves.s0), widenedPair(halves.s1)); }
INLINE uint2 narrowed(float4 x) { return (uint2)(narrowedPair(x.lo), narrowedPair(x.hi)); }
// The value of the lane of the warp whose number differs in these bits.
INLINE float exchanged(float value, int bits) {
  float other;
  __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(bits));
  return other;
}
#define LOAD4_HALF(type, data, i) widened(*(global const uint2 *)(data + (i)))
#define STORE4_HALF(type, data, i, value) (*(global uint2 *)(data + (i)) = narrowed(value))
#else
#define LOAD4_HALF(type, data, i) vloada_half4(0, data + (i))
#define STORE4_HALF(type, data, i, value) vstorea_half4(value, 0, data + (i))
#endif

#define LOAD_ALIGNED(access, type, data, i, step, left) LOAD4_##access(type, data, i)
#define LOAD_REPEATED(access, type, data, i, step, left) ((type##4)(LOAD_##access(data, i)))
#define LOAD_SCATTERED(access, type, data, i, step, left)                                     \
  ((type##4)(LOAD_##access(data, i), LOAD_##access(data, (i) + min(1, (left) - 1) * (step)), \
             LOAD_##access(data, (i) + min(2, (left) - 1) * (step)),                         \
             LOAD_##access(data, (i) + min(3, (left) - 1) * (step))))
#define STORE_ALIGNED(access, type, data, i, step, left, value) STORE4_##access(type, data, i, value)
#define STORE_SCATTERED(access, type, data, i, step, left, value)     \
  do {                                                                \
    const type##4 lanes_ = (value);                                   \
    STORE_##access(data, i, lanes_.s0);                               \
    if ((left) > 1) STORE_##access(data, (i) + (step), lanes_.s1);    \
    if ((left) > 2) STORE_##access(data, (i) + 2 * (step), lanes_.s2); \
    if ((left) > 3) STORE_##access(data, (i) + 3 * (step), lanes_.s3); \
  } while (0)

// For 32-bit vectors: `value` in the lanes before `left`, and `filler` in the others.
#define FIRST_LANES(value, left, filler) select(filler, value, (int4)(0, 1, 2, 3) < (int4)(left))

// Unlike fmax and fmin, these keep a NaN.
INLINE float4 larger(float4 a, float4 b) { return select(b, a, a > b || a != a); }
INLINE float4 smaller(float4 a, float4 b) { return select(b, a, a < b || a != a); }

// As ONNX's QuantizeLinear, after the division. A NaN becomes the lowest value, as on the CPU.
#define QUANTIZE(type, steps, zero) \
  JOIN(JOIN(convert_, VECTOR(type)), _sat)(fmax(rint(steps) + convert_float4(zero), -FLT_MAX))

// An epilogue (ops/epilogue.h) is generated as finish(sum, i0, i1, ..., left, ARGUMENTS): it takes four sums at that place
// of the result through the rest of the step, and stores them. EACH_SOURCE(action) names the tensors that it reads.
