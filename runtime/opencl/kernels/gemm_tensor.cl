// A matrix product on tensor cores. The group is DOWN x ACROSS warps, and each sums ROWS x QUADS * 4 results. Slabs of
// STEP steps of the depth pass through STAGES buffers. With SPLIT, the tiles after the first `wholeTiles`
// would leave the device half idle, and `parts` groups share out the depth of each.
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

#define SLAB_BYTES ((A_CHUNKS + B_CHUNKS) * CHUNK)
// All work-items together fetch this many rows of a slab at a time, in that many passes.
#define A_ROWS (GROUP_SIZE / A_WIDTH)
#define B_ROWS (GROUP_SIZE / B_WIDTH)
#define A_PASSES (HEIGHT / A_ROWS)
#define B_PASSES (STEP / B_ROWS)

// Where a work-item's chunks come from, and where they go in the first buffer.
typedef struct {
  Place rowsOfA[A_PASSES];
  ulong fromA[A_PASSES], fromB[B_PASSES];
  uint toA, toB[2];
} Route;

INLINE void planRoute(Route *route, local const uint4 *slabs, Tile tile, PARAMETERS) {
  const uint item = get_local_id(0);
  UNROLL for (int pass = 0; pass < A_PASSES; ++pass) {
    route->rowsOfA[pass] = rowOfA(tile, tile.row + item / A_WIDTH + pass * A_ROWS, ARGUMENTS);
#if A_IN_CHUNKS
    route->fromA[pass] = globalAddress(DATA(a) + route->rowsOfA[pass].at + (WINDOW ? 0 : item % A_WIDTH * PER_CHUNK));
    route->rowsOfA[pass].at = 0;
#endif
  }
#if B_IN_CHUNKS
  const int column = min(tile.column + (int)(item % B_WIDTH) * PER_CHUNK, columns - PER_CHUNK);
  UNROLL for (int pass = 0; pass < B_PASSES; ++pass) {
    const int row = item / B_WIDTH + pass * B_ROWS;
    route->fromB[pass] = globalAddress(DATA(b) + b_at(tile.batch.s0, tile.batch.s1, tile.batch.s2, row, column));
  }
#endif
  route->toA = localAddress(slabs, SWIZZLED(item / A_WIDTH, item % A_WIDTH, A_WIDTH));
  // The swizzle repeats after 8 rows, and a pass may have only 4.
  UNROLL for (int i = 0; i < (B_ROWS < 8 ? 2 : 1); ++i) {
    route->toB[i] = localAddress(slabs + A_CHUNKS, SWIZZLED(item / B_WIDTH + i * B_ROWS, item % B_WIDTH, B_WIDTH));
  }
}

// An operand that does not lie in aligned chunks goes through registers.
#if FLOAT16
#define GATHER(quad, at) (uint4)(narrowed(quad(at)), narrowed(quad((at) + 4)))
#else
#define GATHER(quad, at) as_uint4(quad(at))
#endif

// `buffer` is an offset in bytes.
INLINE void fetch(const Route *route, uint buffer, int start, Tile tile, PARAMETERS) {
  const uint item = get_local_id(0);
  UNROLL for (int pass = 0; pass < A_PASSES; ++pass) {
    const int k = start + item % A_WIDTH * PER_CHUNK;
    const uint to = route->toA + buffer + pass * GROUP_SIZE * CHUNK;
#if A_IN_CHUNKS
    int at;
    const bool inside = locateInA(route->rowsOfA[pass], WINDOW ? k : start, &at, ARGUMENTS);
    startCopy(to, route->fromA[pass] + (long)at * (CHUNK / PER_CHUNK), inside & (WHOLE_SLABS || k < depth));
#else
#define QUAD_OF_A(k) quadOfA(route->rowsOfA[pass], k, (k) < depth, ARGUMENTS)
    storeChunk(to, GATHER(QUAD_OF_A, k));
#endif
  }
  UNROLL for (int pass = 0; pass < B_PASSES; ++pass) {
    const int k = start + item / B_WIDTH + pass * B_ROWS, odd = B_ROWS < 8 ? pass % 2 : 0;
    const uint to = route->toB[odd] + buffer + (pass - odd) * GROUP_SIZE * CHUNK;
#if B_IN_CHUNKS
    startCopy(to, route->fromB[pass] + (long)b_at(0, 0, 0, start, 0) * (CHUNK / PER_CHUNK), WHOLE_SLABS || k < depth);
#else
#define QUAD_OF_B(column) quadOfB(tile, k, column, k < depth, ARGUMENTS)
    storeChunk(to, GATHER(QUAD_OF_B, tile.column + item % B_WIDTH * PER_CHUNK));
#endif
  }
}

// Asks L2 for what the epilogue reads, and for this group's share of B from `start` on. A small product would otherwise
// wait for the device's memory once per slab.
INLINE void prefetchLater(Tile tile, int start, int end, PARAMETERS) {
#define PER_LINE (4 * PER_CHUNK)
#define LINES (WIDTH / PER_LINE)
  const uint item = get_local_id(0);
  const int column = min(tile.column + (int)(item % LINES) * PER_LINE, columns - 1);
#pragma unroll 1
  for (int k = start + (tile.row / HEIGHT * GROUP_SIZE + item) / LINES; k < end; k += tilesDown * (GROUP_SIZE / LINES)) {
    prefetchLine(DATA(b) + b_at(tile.batch.s0, tile.batch.s1, tile.batch.s2, k, column));
  }
#define PREFETCH(source)                                                                                   \
  if (source##_stride3 != 0 || row == tile.row) {                                                          \
    prefetchLine(DATA(source) + source##_at(tile.batch.s0, tile.batch.s1, tile.batch.s2, row, column));    \
  }
#pragma unroll 1
  for (int row = tile.row + item / LINES; row < min(tile.row + HEIGHT, rows); row += GROUP_SIZE / LINES) {
    EACH_SOURCE(PREFETCH)
  }
}

typedef struct {
  uint4 a[TALL], b[WIDE / 2];
} Fragments;

// Where a lane reads in the first buffer: A's first 16 rows at each step, and B's first step at each 16 columns.
typedef struct {
  uint a[DEEP], b[WIDE / 2];
} Readers;

// `top` and `left` are the warp's place in the tile.
INLINE void planReaders(Readers *readers, local const uint4 *slabs, int top, int left) {
  const uint lane = get_local_id(0) % WARP;
  UNROLL for (int step = 0; step < DEEP; ++step) {
    readers->a[step] = localAddress(slabs, SWIZZLED(top + lane % 16, step * 2 + lane / 16, A_WIDTH));
  }
  UNROLL for (int n = 0; n < WIDE / 2; ++n) {
#if FLOAT16
    const uint row = lane % 16, chunk = left / 8 + n * 2 + lane / 16;
#else
    // The four floats of a chunk go to four instructions, so each lane ends up with whole quads.
    const uint row = lane % 4 + n % 2 * 4, chunk = left / 4 + n / 2 * 8 + lane / 8 + (lane & 4);
#endif
    readers->b[n] = localAddress(slabs + A_CHUNKS, SWIZZLED(row, chunk, B_WIDTH));
  }
}

INLINE void loadFragments(Fragments *to, const Readers *readers, uint buffer, int step) {
  UNROLL for (int m = 0; m < TALL; ++m) to->a[m] = loadMatrices(readers->a[step] + buffer + m * 16 * A_WIDTH * CHUNK);
  UNROLL for (int n = 0; n < WIDE / 2; ++n) {
    const uint from = readers->b[n] + buffer + step * 2 * PER_CHUNK * B_WIDTH * CHUNK;
    to->b[n] = FLOAT16 ? loadTransposed(from) : loadChunk(from);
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
    all[((get_group_id(0) - wholeTiles) * TALL * WIDE + i) * GROUP_SIZE] = sums[i / WIDE][i % WIDE];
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
#if TALL * WIDE > 8
#pragma unroll 1
#else
#pragma unroll 4
#endif
  for (int part = index * parts; part < (index + 1) * parts; ++part) {
    UNROLL for (int i = 0; i < TALL * WIDE; ++i) sums[i / WIDE][i % WIDE] += all[(part * TALL * WIDE + i) * GROUP_SIZE];
  }
  return true;
}
#endif

// In quads, between the 16 rows that a warp turns around for the epilogue.
#define PITCH (QUADS + (FLOAT16 ? 2 : 4))

INLINE void stage(local float4 *to, const float4 *sums) {
#if FLOAT16
  stageSums(to, PITCH, sums, WIDE);
#else
  const uint lane = get_local_id(0) % WARP;
  local float4 *upper = to + lane / 4 * PITCH, *lower = upper + 8 * PITCH;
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

  int index = get_group_id(0);
#if SPLIT
  int splitTile = max(index - wholeTiles, 0);
  TAKE_DIGIT(part, splitTile, parts);
  const bool isSplit = index >= wholeTiles;
  const int begin = part * partDepth, end = isSplit ? min(begin + partDepth, depth) : depth;
  if (isSplit) index = wholeTiles + splitTile;
#else
  const int begin = 0, end = depth;
#endif
  const Tile tile = tileOf(index, HEIGHT, WIDTH, ARGUMENTS);
  const uint warp = (uint)get_local_id(0) / WARP;
  const int top = warp / ACROSS * ROWS, left = warp % ACROSS * QUADS * 4;

  Route route;
  planRoute(&route, slabs, tile, ARGUMENTS);
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i) {
    if (begin + i * STEP < end) fetch(&route, i * SLAB_BYTES, begin + i * STEP, tile, ARGUMENTS);
    COMMIT_COPIES();
  }
  prefetchLater(tile, begin + (STAGES - 1) * STEP, end, ARGUMENTS);
  float4 sums[TALL][WIDE];
  UNROLL for (int i = 0; i < TALL * WIDE; ++i) sums[i / WIDE][i % WIDE] = 0;
  Readers readers;
  planReaders(&readers, slabs, top, left);

  Fragments fragments[2];
  AWAIT_COPIES(STAGES - 2);
  loadFragments(&fragments[0], &readers, 0, 0);
  uint current = 0, spare = (STAGES - 1) * SLAB_BYTES;
#pragma unroll 1
  for (int start = begin; start < end; start += STEP) {
    // NVIDIA's compiler does not always unroll a loop over these, and then keeps the fragments in memory.
#define TAKE_STEP(step)                                                            \
  if (step == DEEP - 1) {                                                          \
    AWAIT_COPIES(STAGES - 2);                                                      \
    spare = current;                                                               \
    current = current == (STAGES - 1) * SLAB_BYTES ? 0 : current + SLAB_BYTES;     \
  }                                                                                \
  loadFragments(&fragments[(step + 1) % 2], &readers, current, (step + 1) % DEEP); \
  if (step == 0) {                                                                 \
    const int next = start + (STAGES - 1) * STEP;                                  \
    if (next < end) fetch(&route, spare, next, tile, ARGUMENTS);                   \
    COMMIT_COPIES();                                                               \
  }                                                                                \
  multiply(sums, &fragments[step % 2]);
    TAKE_STEP(0)
    TAKE_STEP(1)
#if DEEP == 4
    TAKE_STEP(2)
    TAKE_STEP(3)
#endif
  }

#if SPLIT
  if (isSplit && !gatherParts(sums, splitTile, (local int *)(slabs + STAGES * (A_CHUNKS + B_CHUNKS) - 1), ARGUMENTS)) return;
#endif
  if (tile.column + left >= columns) return;
  local float4 *staged = (local float4 *)slabs + warp * 16 * PITCH;
#pragma unroll 1
  for (int m = 0; m < TALL && tile.row + top + m * 16 < rows; ++m) {
    WARP_BARRIER();
    stage(staged, sums[0]);
    // Registers cannot be indexed, so the next rows move up.
    UNROLL for (int i = WIDE; i < TALL * WIDE; ++i) sums[i / WIDE - 1][i % WIDE] = sums[i / WIDE][i % WIDE];
    WARP_BARRIER();
    finishRows(staged, tile, tile.row + top + m * 16, tile.column + left, ARGUMENTS);
  }
}
