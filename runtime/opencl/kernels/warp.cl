// NVIDIA's instructions for a warp of 32 work-items, from compute capability 8.0 on. They move memory in
// chunks of 16 bytes. Of a matrix in registers, lane 4 * g + t holds parts of the rows g and g + 8; the PTX manual
// draws them under "Matrix Fragments".

#define WARP 32
#define CHUNK 16

// The address of a chunk in a matrix of `width` chunks per row: those of one column in 8 rows then share no bank.
#define SWIZZLED(row, chunk, width) (((row) * (width) + ((chunk) ^ ((width) >= 8 ? (row) & 7 : (row) >> 1 & 3))) * CHUNK)

// Every other instruction in a loop takes its time from the products, so addresses are computed before it. These keep
// the compiler from computing them again.
INLINE uint localAddress(local const void *start, uint offset) {
  uint address = (uint)(size_t)start + offset;
  __asm__ volatile("" : "+r"(address));
  return address;
}
INLINE ulong globalAddress(global const void *start) {
  ulong address = (ulong)start;
  __asm__ volatile("" : "+l"(address));
  return address;
}

// Starts to copy a chunk, or zeros unless it is `inside`.
INLINE void startCopy(uint to, ulong from, bool inside) {
  __asm__ volatile("{.reg .pred outside; setp.eq.s32 outside, %2, 0;"
                   "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, outside;}" ::"r"(to), "l"(from), "r"((int)inside));
}
INLINE void storeChunk(uint to, uint4 x) {
  __asm__ volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(x.s0), "r"(x.s1), "r"(x.s2), "r"(x.s3));
}
INLINE void prefetchLine(global const void *from) { __asm__ volatile("prefetch.global.L2 [%0];" ::"l"((ulong)from)); }
#define COMMIT_COPIES() __asm__ volatile("cp.async.commit_group;")
// For the whole work-group: all but the `pending` latest commits have arrived.
#define AWAIT_COPIES(pending)                                           \
  __asm__ volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory"); \
  barrier(CLK_LOCAL_MEM_FENCE)

#define DEFINE_LOAD(name, instruction)                                                                     \
  INLINE uint4 name(uint from) {                                                                           \
    uint a, b, c, d;                                                                                       \
    __asm__ volatile(instruction " {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(from)); \
    return (uint4)(a, b, c, d);                                                                            \
  }
DEFINE_LOAD(loadChunk, "ld.shared.v4.b32")
// Four matrices of 8 chunks each. Every lane names one of those chunks.
DEFINE_LOAD(loadMatrices, "ldmatrix.sync.aligned.m8n8.x4.shared.b16")
DEFINE_LOAD(loadTransposed, "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16")

// 16 x 8 sums, plus the product over 32 bytes of depth.
#define DEFINE_PRODUCT(name, form)                                                                        \
  INLINE float4 name(uint4 a, uint2 b, float4 sums) {                                                     \
    float x, y, z, w;                                                                                     \
    __asm__ volatile("mma.sync.aligned." form ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};" \
                     : "=f"(x), "=f"(y), "=f"(z), "=f"(w)                                                 \
                     : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1), "f"(sums.s0),    \
                       "f"(sums.s1), "f"(sums.s2), "f"(sums.s3));                                         \
    return (float4)(x, y, z, w);                                                                          \
  }
DEFINE_PRODUCT(addHalfProduct, "m16n8k16.row.col.f32.f16.f16")
DEFINE_PRODUCT(addTf32Product, "m16n8k8.row.col.f32.tf32.tf32")

// Writes 16 rows of `count` * 8 sums, `pitch` quads apart, so that lanes can read them back along the rows.
INLINE void stageSums(local float4 *to, int pitch, const float4 *sums, int count) {
  const uint lane = get_local_id(0) % WARP;
  local float2 *upper = (local float2 *)(to + lane / 4 * pitch) + lane % 4, *lower = upper + 16 * pitch;
  UNROLL for (int n = 0; n < count; ++n) {
    upper[n * 4] = sums[n].lo;
    lower[n * 4] = sums[n].hi;
  }
}

// Good to 22 bits, and 0 for what would be subnormal.
INLINE float quickExp2(float x) {
  float power;
  __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

#define WARP_BARRIER() __asm__ volatile("bar.warp.sync -1;" ::: "memory")
#define DEVICE_FENCE() __asm__ volatile("fence.acq_rel.gpu;" ::: "memory")
