// attention.cl for float16 on tensor cores. Each warp has 16 queries, and keeps their weights in registers. Runs of
// RUN keys and values pass through STAGES buffers, in rows of ROW_WIDTH chunks. DEEP and WIDE count the 16s in the depth
// of the keys and of the values.

#define HEIGHT (GROUP_SIZE / WARP * 16)
#define RUN (HEIGHT / 2)
#define STAGES 3
#define ROW_BYTES (ROW_WIDTH * CHUNK)
#define BUFFER_BYTES (2 * RUN * ROW_BYTES)
// All work-items together fetch this many rows at a time.
#define PASS_ROWS (GROUP_SIZE / ROW_WIDTH)

// Of each 16 keys, a lane gets the scores of the rows 2t, 2t + 1, 2t + 8 and 2t + 9. These are to be neighbours.
INLINE int placeOfKey(int key) { return (key & ~14) | (key & 12) >> 1 | (key & 2) << 2; }

// A work-item's chunk in the first pass of the first run.
typedef struct {
  ulong key, value;
  uint to[2];
  int row;
  bool hasKey, hasValue;
} Route;

INLINE void fetchRun(const Route *route, uint buffer, int first, int end, PARAMETERS) {
  if (first < end) {
    UNROLL for (int pass = 0; pass < RUN / PASS_ROWS; ++pass) {
      // A pass may have only 8 of 16 keys.
      const int odd = PASS_ROWS < 16 ? pass % 2 : 0, top = first + pass * PASS_ROWS;
      const uint to = route->to[odd] + buffer + (pass - odd) * PASS_ROWS * ROW_BYTES;
      const bool isInside = route->row < end - top;
      startCopy(to, route->key + 2L * k_at(0, 0, 0, top, 0), isInside & route->hasKey);
      startCopy(to + RUN * ROW_BYTES, route->value + 2L * v_at(0, 0, 0, top, 0), isInside & route->hasValue);
    }
  }
  COMMIT_COPIES();
}

// Over the four lanes that share a row.
#define ALONG_ROW(x, combine) (x = combine(x, exchanged(x, 1)), combine(x, exchanged(x, 2)))
#define PLUS(a, b) ((a) + (b))

// Scores are in powers of 2 from the start, unless a mask, which may hold the lowest float, or a cap comes between.
#define EARLY_FACTOR (MASKED || SOFTCAP ? 1.0f : M_LOG2E_F)
#define WEIGHT(x) quickExp2((x) * (MASKED || SOFTCAP ? M_LOG2E_F : 1.0f))

// Turns one row's scores into weights, and gives the factor by which the earlier ones shrink.
INLINE float weigh(float4 *row, float *largest, float *total) {
  float top = *largest;
  UNROLL for (int j = 0; j < RUN / 16; ++j) top = fmax(top, largestOf(row[j]));
  top = ALONG_ROW(top, fmax);
  const float carry = WEIGHT(*largest - top);
  *largest = top;
  *total *= carry;
  UNROLL for (int j = 0; j < RUN / 16; ++j) {
    const float4 below = row[j] - top;
    row[j] = (float4)(WEIGHT(below.s0), WEIGHT(below.s1), WEIGHT(below.s2), WEIGHT(below.s3));
    *total += sumOf(row[j]);
  }
  return carry;
}

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  local uint4 buffers[STAGES * BUFFER_BYTES / CHUNK] __attribute__((aligned(128)));

  int index = get_group_id(0);
  TAKE_DIGIT(tileDown, index, tilesDown);
  const Head head = headOf(index, ARGUMENTS);
  const int end = keysSeenBy(head, min(tileDown * HEIGHT + HEIGHT, queries) - 1);
  const uint item = get_local_id(0), lane = item % WARP, warp = item / WARP;

  // The queries pass through the buffer that is filled last.
  const int row = item / ROW_WIDTH, chunk = item % ROW_WIDTH, column = chunk * 8;
  local const uint4 *last = buffers + (STAGES - 1) * BUFFER_BYTES / CHUNK;
  UNROLL for (int i = 0; i < HEIGHT; i += PASS_ROWS) {
    const int query = tileDown * HEIGHT + row + i;
    startCopy(localAddress(last, SWIZZLED(row + i, chunk, ROW_WIDTH)),
              (ulong)(DATA(q) + MATRIX(q, index) + q_at(0, 0, 0, query, column)), (query < queries) & (column < depth));
  }
  const Route route = {globalAddress(DATA(k) + MATRIX(k, index) + k_at(0, 0, 0, row, column)),
                       globalAddress(DATA(v) + MATRIX(v, index) + v_at(0, 0, 0, row, column)),
                       {localAddress(buffers, SWIZZLED(placeOfKey(row), chunk, ROW_WIDTH)),
                        localAddress(buffers, SWIZZLED(placeOfKey(row + 8), chunk, ROW_WIDTH))},
                       row,
                       column < depth,
                       column < valueDepth};
  UNROLL for (int i = 0; i < STAGES - 1; ++i) fetchRun(&route, i * BUFFER_BYTES, i * RUN, end, ARGUMENTS);

  uint keysAt[DEEP], valuesAt[WIDE];
  UNROLL for (int i = 0; i < DEEP; ++i) {
    keysAt[i] = localAddress(buffers, SWIZZLED(lane / 16 * 8 + lane % 8, i * 2 + lane / 8 % 2, ROW_WIDTH));
  }
  UNROLL for (int n = 0; n < WIDE; ++n) {
    valuesAt[n] = localAddress(buffers, SWIZZLED(RUN + lane % 16, n * 2 + lane / 16, ROW_WIDTH));
  }
  AWAIT_COPIES(STAGES - 2);
  uint4 own[DEEP];
  UNROLL for (int i = 0; i < DEEP; ++i) {
    own[i] = loadMatrices(localAddress(last, SWIZZLED(warp * 16 + lane % 16, i * 2 + lane / 16, ROW_WIDTH)));
  }

  const int top = tileDown * HEIGHT + warp * 16;
  const int upper = min(top + (int)lane / 4, queries - 1), lower = min(top + (int)lane / 4 + 8, queries - 1);
  float upperLargest = -FLT_MAX, lowerLargest = -FLT_MAX, upperTotal = 0, lowerTotal = 0;
  float4 sums[WIDE * 2];
  UNROLL for (int n = 0; n < WIDE * 2; ++n) sums[n] = 0;
  uint current = (STAGES - 1) * BUFFER_BYTES;
#pragma unroll 1
  for (int first = 0; first < end; first += RUN) {
    AWAIT_COPIES(STAGES - 2);
    fetchRun(&route, current, first + (STAGES - 1) * RUN, end, ARGUMENTS);
    current = current == (STAGES - 1) * BUFFER_BYTES ? 0 : current + BUFFER_BYTES;
    if (top >= queries) continue;

    float4 uppers[RUN / 16], lowers[RUN / 16];
#define KEY(j) (first + (j) * 16 + (int)(lane % 4) * 4)
    UNROLL for (int j = 0; j < RUN / 16; ++j) {
      float4 early = 0, late = 0;
      UNROLL for (int i = 0; i < DEEP; ++i) {
        const uint4 b = loadMatrices(keysAt[i] + current + j * 16 * ROW_BYTES);
        early = addHalfProduct(own[i], b.lo, early);
        late = addHalfProduct(own[i], b.hi, late);
      }
      const float factor = scale * EARLY_FACTOR;
      uppers[j] = cappedAndMasked((float4)(early.lo, late.lo) * factor, head, upper, KEY(j), ARGUMENTS);
      lowers[j] = cappedAndMasked((float4)(early.hi, late.hi) * factor, head, lower, KEY(j), ARGUMENTS);
    }
    if (first + RUN > keysSeenBy(head, top)) {
      // Without an effect in it, the compiler would turn this branch into selections for every run.
      WARP_BARRIER();
      UNROLL for (int j = 0; j < RUN / 16; ++j) {
        uppers[j] = seenBy(uppers[j], head, upper, KEY(j));
        lowers[j] = seenBy(lowers[j], head, lower, KEY(j));
      }
    }
    const float upperCarry = weigh(uppers, &upperLargest, &upperTotal);
    const float lowerCarry = weigh(lowers, &lowerLargest, &lowerTotal);
    UNROLL for (int n = 0; n < WIDE * 2; ++n) sums[n] *= (float4)(upperCarry, upperCarry, lowerCarry, lowerCarry);

    UNROLL for (int j = 0; j < RUN / 16; ++j) {
      const uint4 weights = ((uint4)(narrowed(uppers[j]), narrowed(lowers[j]))).s0213;
      UNROLL for (int n = 0; n < WIDE; ++n) {
        const uint4 b = loadTransposed(valuesAt[n] + current + j * 16 * ROW_BYTES);
        sums[n * 2] = addHalfProduct(weights, b.lo, sums[n * 2]);
        sums[n * 2 + 1] = addHalfProduct(weights, b.hi, sums[n * 2 + 1]);
      }
    }
  }

  const float upperFactor = normalizer(ALONG_ROW(upperTotal, PLUS), ARGUMENTS);
  const float lowerFactor = normalizer(ALONG_ROW(lowerTotal, PLUS), ARGUMENTS);
  UNROLL for (int n = 0; n < WIDE * 2; ++n) sums[n] *= (float4)(upperFactor, upperFactor, lowerFactor, lowerFactor);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (top >= queries) return;
#define QUADS (WIDE * 4)
#define PITCH (QUADS + 2)
  local float4 *staged = (local float4 *)buffers + warp * 16 * PITCH;
  stageSums(staged, PITCH, sums, WIDE * 2);
  WARP_BARRIER();
  const int yFirst = MATRIX(y, index);
  // Lanes past the edge repeat the last row or quad.
  UNROLL for (int i = 0; i < QUADS / 2; ++i) {
    const int down = min((int)((i * WARP + lane) / QUADS), queries - 1 - top);
    const int quad = min((int)((i * WARP + lane) % QUADS), valueDepth / 4 - 1);
    y_store4(yFirst + y_at(0, 0, 0, top + down, quad * 4), 4, staged[down * PITCH + quad]);
  }
}
