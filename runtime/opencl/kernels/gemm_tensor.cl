// A matrix product on tensor cores. The group is DOWN x ACROSS warps, and each sums ROWS x QUADS * 4 results. Slabs of
// STEP steps of the depth pass through STAGES buffers. With SPLIT, `parts` groups share out the depth of a tile.
//
// float32 is multiplied as the sum of two TF32 numbers, which together have 22 bits: three products in place of one.

#define DOWN (GROUP_SIZE / WARP / ACROSS)
#define HEIGHT (DOWN * ROWS)
#define WIDTH (ACROSS * QUADS * 4)
#define PER_CHUNK (FLOAT16 ? 8 : 4)
#define A_WIDTH (STEP / PER_CHUNK)
#define B_WIDTH (WIDTH / PER_CHUNK)
#define A_CHUNKS (HEIGHT * A_WIDTH)
#define B_CHUNKS (STEP * B_WIDTH)
// Instructions down and across a warp's share, and along a slab.
#define TALL (ROWS / 16)
#define WIDE (QUADS / 2)
#define DEEP (A_WIDTH / 2)

// An operand that does not lie in aligned chunks goes through registers.
#if FLOAT16
#define GATHER(quad, at) (uint4)(narrowed(quad(at)), narrowed(quad((at) + 4)))
#else
#define GATHER(quad, at) as_uint4(quad(at))
#endif

INLINE void fetch(local uint4 *slab, int start, Tile tile, const Place *rowsOfA, PARAMETERS) {
  const uint item = get_local_id(0);
  UNROLL for (int pass = 0; pass < A_CHUNKS / GROUP_SIZE; ++pass) {
    const int row = item / A_WIDTH + pass * (GROUP_SIZE / A_WIDTH), k = start + item % A_WIDTH * PER_CHUNK;
    local uint4 *to = slab + SWIZZLED(row, item % A_WIDTH, A_WIDTH);
#if A_IN_CHUNKS
    int at;
    const bool inside = locateInA(rowsOfA[pass], k, &at, ARGUMENTS) & (k < depth);
    startCopy(to, DATA(a) + at, inside);
#else
#define QUAD_OF_A(k) quadOfA(rowsOfA[pass], k, (k) < depth, ARGUMENTS)
    *to = GATHER(QUAD_OF_A, k);
#endif
  }
  UNROLL for (int pass = 0; pass < B_CHUNKS / GROUP_SIZE; ++pass) {
    const int row = item / B_WIDTH + pass * (GROUP_SIZE / B_WIDTH), k = start + row;
    const int column = tile.column + item % B_WIDTH * PER_CHUNK;
    local uint4 *to = slab + A_CHUNKS + SWIZZLED(row, item % B_WIDTH, B_WIDTH);
#if B_IN_CHUNKS
    const int at = b_at(tile.batch.s0, tile.batch.s1, tile.batch.s2, k, min(column, columns - PER_CHUNK));
    startCopy(to, DATA(b) + at, k < depth);
#else
#define QUAD_OF_B(column) quadOfB(tile, k, column, k < depth, ARGUMENTS)
    *to = GATHER(QUAD_OF_B, column);
#endif
  }
}

typedef struct {
  uint4 a[TALL], b[WIDE / 2];
} Fragments;

// `top` and `left` are the warp's place in the tile.
INLINE void loadFragments(Fragments *to, local const uint4 *slab, int step, int top, int left) {
  const uint lane = get_local_id(0) % WARP;
  UNROLL for (int m = 0; m < TALL; ++m) {
    to->a[m] = loadMatrices(slab + (top + m * 16) * A_WIDTH + SWIZZLED(lane % 16, step * 2 + lane / 16, A_WIDTH));
  }
  local const uint4 *b = slab + A_CHUNKS + step * 2 * PER_CHUNK * B_WIDTH;
  UNROLL for (int n = 0; n < WIDE / 2; ++n) {
#if FLOAT16
    to->b[n] = loadTransposed(b + SWIZZLED(lane % 16, left / 8 + n * 2 + lane / 16, B_WIDTH));
#else
    // The four floats of a chunk go to four instructions, so each lane ends up with whole quads.
    to->b[n] = b[SWIZZLED(lane % 4 + n % 2 * 4, left / 4 + n / 2 * 8 + lane / 8 + (lane & 4), B_WIDTH)];
#endif
  }
}

INLINE uint laneOf(uint4 x, int i) { return i == 0 ? x.s0 : i == 1 ? x.s1 : i == 2 ? x.s2 : x.s3; }

// The instruction ignores the last 13 bits of a float.
INLINE uint4 highPart(uint4 x) { return (x + 0x1000) & 0xffffe000; }
INLINE uint4 lowPart(uint4 x) { return as_uint4(as_float4(x) - as_float4(highPart(x))); }

INLINE void multiply(float4 sums[TALL][WIDE], const Fragments *from) {
  UNROLL for (int m = 0; m < TALL; ++m) {
    const uint4 a = from->a[m];
#if FLOAT16
    UNROLL for (int n = 0; n < WIDE; ++n) {
      sums[m][n] = addHalfProduct(a, n % 2 == 0 ? from->b[n / 2].lo : from->b[n / 2].hi, sums[m][n]);
    }
#else
#define EACH_OF_FOUR(part, term)                                                                          \
  UNROLL for (int j = 0; j < 4; ++j) {                                                                    \
    terms[j] = addTf32Product(term, (uint2)(laneOf(part(first), j), laneOf(part(second), j)), terms[j]);  \
  }
    UNROLL for (int n = 0; n < WIDE; n += 4) {
      const uint4 first = from->b[n / 2], second = from->b[n / 2 + 1];
      float4 terms[4] = {(float4)(0), (float4)(0), (float4)(0), (float4)(0)};
      EACH_OF_FOUR(highPart, lowPart(a))
      EACH_OF_FOUR(lowPart, highPart(a))
      EACH_OF_FOUR(highPart, highPart(a))
      // Tensor cores round toward 0, so a long sum on them would drift.
      UNROLL for (int j = 0; j < 4; ++j) sums[m][n + j] += terms[j];
    }
#endif
  }
}

#if SPLIT
// Whether this group is the last of its tile. If so, `sums` are now those of all parts, added in a fixed order.
INLINE bool gatherParts(float4 sums[TALL][WIDE], int index, local int *arrived, PARAMETERS) {
  const int item = get_local_id(0);
  global float4 *all = (global float4 *)DATA(partial) + item;
  UNROLL for (int i = 0; i < TALL * WIDE; ++i) {
    all[(get_group_id(0) * TALL * WIDE + i) * GROUP_SIZE] = sums[i / WIDE][i % WIDE];
    sums[i / WIDE][i % WIDE] = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (item == 0) {
    DEVICE_FENCE();
    *arrived = atomic_inc(DATA(arrivals) + index) + 1;
    DEVICE_FENCE();
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (*arrived < parts) return false;
  if (item == 0) arrivals_store(index, 0);
#pragma unroll 2
  for (int part = index * parts; part < (index + 1) * parts; ++part) {
    UNROLL for (int i = 0; i < TALL * WIDE; ++i) sums[i / WIDE][i % WIDE] += all[(part * TALL * WIDE + i) * GROUP_SIZE];
  }
  return true;
}
#endif

// In quads, between the 16 rows that a warp turns around for the epilogue.
#define PITCH (QUADS + (FLOAT16 ? 2 : 4))

INLINE void stage(local float4 *to, const float4 *sums) {
  const uint lane = get_local_id(0) % WARP;
  local float4 *upper = to + lane / 4 * PITCH, *lower = upper + 8 * PITCH;
#if FLOAT16
  UNROLL for (int n = 0; n < WIDE; ++n) {
    ((local float2 *)upper)[n * 4 + lane % 4] = sums[n].lo;
    ((local float2 *)lower)[n * 4 + lane % 4] = sums[n].hi;
  }
#else
#define QUAD_OF(component) (float4)(sums[n].component, sums[n + 1].component, sums[n + 2].component, sums[n + 3].component)
  UNROLL for (int n = 0; n < WIDE; n += 4) {
    upper[n * 2 + lane % 4] = QUAD_OF(s0);
    upper[n * 2 + lane % 4 + 4] = QUAD_OF(s1);
    lower[n * 2 + lane % 4] = QUAD_OF(s2);
    lower[n * 2 + lane % 4 + 4] = QUAD_OF(s3);
  }
#endif
}

INLINE float4 plainProduct(Tile tile, int row, int column, PARAMETERS) {
  const Place place = rowOfA(tile, row, ARGUMENTS);
  float4 sum = 0;
#pragma unroll 1
  for (int k = 0; k < depth; ++k) {
    const float factor = as_float(laneOf(as_uint4(quadOfA(place, k & ~3, true, ARGUMENTS)), k & 3));
    sum += factor * quadOfB(tile, k, column, true, ARGUMENTS);
  }
  return sum;
}

// Lanes past the edge repeat the last row or quad: without branches, the epilogue's loads overlap.
INLINE void finishRows(local float4 *staged, Tile tile, int top, int left, PARAMETERS) {
  const uint lane = get_local_id(0) % WARP;
  const int quad = min((int)(lane % QUADS), (columns - 1 - left) >> 2), column = left + quad * 4;
#define ROW(i) min((int)(lane / QUADS + (i) * (WARP / QUADS)), rows - 1 - top)
#define STAGED(i) staged[ROW(i) * PITCH + quad]
#if !FLOAT16
  // The parts of an infinity give NaN, where a plain product may not.
  float4 probe = 0;
  UNROLL for (int i = 0; i < QUADS / 2; ++i) probe += STAGED(i);
  if (!all(isfinite(probe))) {
#pragma unroll 1
    for (int i = 0; i < QUADS / 2; ++i) {
      if (!all(isfinite(STAGED(i)))) STAGED(i) = plainProduct(tile, top + ROW(i), column, ARGUMENTS);
    }
  }
#endif
  UNROLL for (int i = 0; i < QUADS / 2; ++i) {
    finish(STAGED(i), tile.batch.s0, tile.batch.s1, tile.batch.s2, top + ROW(i), column, columns - column, ARGUMENTS);
  }
}

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  local uint4 slabs[STAGES * (A_CHUNKS + B_CHUNKS)] __attribute__((aligned(128)));
#define SLAB(buffer) (slabs + (buffer) * (A_CHUNKS + B_CHUNKS))

  int index = get_group_id(0);
#if SPLIT
  TAKE_DIGIT(part, index, parts);
  const int begin = part * partDepth, end = min(begin + partDepth, depth);
#else
  const int begin = 0, end = depth;
#endif
  const Tile tile = tileOf(index, HEIGHT, WIDTH, ARGUMENTS);
  const uint item = get_local_id(0), warp = item / WARP;
  const int top = warp / ACROSS * ROWS, left = warp % ACROSS * QUADS * 4;

  Place rowsOfA[A_CHUNKS / GROUP_SIZE];
  UNROLL for (int pass = 0; pass < A_CHUNKS / GROUP_SIZE; ++pass) {
    rowsOfA[pass] = rowOfA(tile, tile.row + item / A_WIDTH + pass * (GROUP_SIZE / A_WIDTH), ARGUMENTS);
  }
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i) {
    if (begin + i * STEP < end) fetch(SLAB(i), begin + i * STEP, tile, rowsOfA, ARGUMENTS);
    COMMIT_COPIES();
  }
  float4 sums[TALL][WIDE];
  UNROLL for (int i = 0; i < TALL * WIDE; ++i) sums[i / WIDE][i % WIDE] = 0;

  Fragments fragments[2];
  AWAIT_COPIES(STAGES - 2);
  loadFragments(&fragments[0], SLAB(0), 0, top, left);
  int current = 0, spare = STAGES - 1;
#pragma unroll 1
  for (int start = begin; start < end; start += STEP) {
    UNROLL for (int step = 0; step < DEEP; ++step) {
      if (step == DEEP - 1) {
        AWAIT_COPIES(STAGES - 2);
        spare = current;
        current = current == STAGES - 1 ? 0 : current + 1;
      }
      loadFragments(&fragments[(step + 1) % 2], SLAB(current), (step + 1) % DEEP, top, left);
      if (step == 0) {
        const int next = start + (STAGES - 1) * STEP;
        if (next < end) fetch(SLAB(spare), next, tile, rowsOfA, ARGUMENTS);
        COMMIT_COPIES();
      }
      multiply(sums, &fragments[step % 2]);
    }
  }

#if SPLIT
  if (!gatherParts(sums, index, (local int *)(SLAB(STAGES) - 1), ARGUMENTS)) return;
#endif
  if (tile.column + left >= columns) return;
  local float4 *staged = (local float4 *)slabs + warp * 16 * PITCH;
#pragma unroll 1
  for (int m = 0; m < TALL && tile.row + top + m * 16 < rows; ++m) {
    WARP_BARRIER();
    UNROLL for (int i = 0; i < TALL; ++i) {
      if (i == m) stage(staged, sums[i]);
    }
    WARP_BARRIER();
    finishRows(staged, tile, tile.row + top + m * 16, tile.column + left, ARGUMENTS);
  }
}
