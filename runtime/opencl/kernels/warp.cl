// NVIDIA's instructions for a warp of 32 work-items, from compute capability 8.0 on. Local memory is addressed in
// chunks of 16 bytes. Of a matrix in registers, lane 4 * g + t holds parts of the rows g and g + 8; the PTX manual
// draws them under "Matrix Fragments".

#define WARP 32
#define ADDRESS(chunks) ((uint)(size_t)(chunks))

// Where a chunk lies in a matrix of `width` chunks per row: those of one column in 8 rows then share no bank.
#define SWIZZLED(row, chunk, width) ((row) * (width) + ((chunk) ^ ((width) >= 8 ? (row) & 7 : (row) >> 1 & 3)))

// Starts to copy a chunk, or zeros unless it is `inside`.
INLINE void startCopy(local uint4 *to, global const void *from, bool inside) {
  __asm__ volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(ADDRESS(to)), "l"((ulong)from),
                   "r"(inside ? 16 : 0));
}
#define COMMIT_COPIES() __asm__ volatile("cp.async.commit_group;")
// For the whole work-group: all but the `pending` latest commits have arrived.
#define AWAIT_COPIES(pending)                                           \
  __asm__ volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory"); \
  barrier(CLK_LOCAL_MEM_FENCE)

// Four matrices of 8 chunks each. Every lane names one of those chunks.
#define DEFINE_LOAD(name, option)                                                         \
  INLINE uint4 name(local const uint4 *chunk) {                                           \
    uint a, b, c, d;                                                                      \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                 \
                     : "r"(ADDRESS(chunk))                                                \
                     : "memory");                                                         \
    return (uint4)(a, b, c, d);                                                           \
  }
DEFINE_LOAD(loadMatrices, "")
DEFINE_LOAD(loadTransposed, ".trans")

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

// The value of the lane whose number differs in these bits.
INLINE float exchanged(float value, int bits) {
  float other;
  __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(bits));
  return other;
}

// Good to 22 bits, and 0 for what would be subnormal.
INLINE float quickExp(float x) {
  float power;
  __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * M_LOG2E_F));
  return power;
}

#define WARP_BARRIER() __asm__ volatile("bar.warp.sync -1;" ::: "memory")
#define DEVICE_FENCE() __asm__ volatile("fence.acq_rel.gpu;" ::: "memory")
