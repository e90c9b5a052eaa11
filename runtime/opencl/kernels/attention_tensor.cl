// attention.cl for float16 on tensor cores. Each warp has 16 queries, and keeps their weights in registers. Runs of
// RUN keys and values pass through two buffers, in rows of ROW_WIDTH chunks. DEEP and WIDE count the 16s in the depth of
// the keys and of the values.

#define HEIGHT (GROUP_SIZE / WARP * 16)
#define RUN_CHUNKS (RUN * ROW_WIDTH)

// Of each 16 keys, a lane gets the scores of the rows 2t, 2t + 1, 2t + 8 and 2t + 9. These are to be neighbours.
INLINE int keyIn(int row) { return (row & ~14) | (row & 6) << 1 | (row & 8) >> 2; }

INLINE void fetch(local uint4 *run, int first, int end, int kFirst, int vFirst, PARAMETERS) {
  const uint item = get_local_id(0), chunk = item % ROW_WIDTH;
  const int column = chunk * 8;
  UNROLL for (int pass = 0; pass < RUN_CHUNKS / GROUP_SIZE; ++pass) {
    const int row = item / ROW_WIDTH + pass * (GROUP_SIZE / ROW_WIDTH), key = first + keyIn(row);
    local uint4 *to = run + SWIZZLED(row, chunk, ROW_WIDTH);
    startCopy(to, DATA(k) + kFirst + k_at(0, 0, 0, key, column), (key < end) & (column < depth));
    startCopy(to + RUN_CHUNKS, DATA(v) + vFirst + v_at(0, 0, 0, key, column), (key < end) & (column < valueDepth));
  }
  COMMIT_COPIES();
}

// Over the four lanes that share a row.
#define ALONG_ROW(x, combine) (x = combine(x, exchanged(x, 1)), combine(x, exchanged(x, 2)))
#define PLUS(a, b) ((a) + (b))

// Turns one row's products into weights, and gives the factor by which the earlier ones shrink.
INLINE float weigh(float4 *row, float *largest, float *total, Head head, int query, int first, PARAMETERS) {
  float top = *largest;
  UNROLL for (int j = 0; j < RUN / 16; ++j) {
    row[j] = scoresOf(row[j], head, query, first + j * 16 + get_local_id(0) % 4 * 4, ARGUMENTS);
    top = fmax(top, largestOf(row[j]));
  }
  top = ALONG_ROW(top, fmax);
  const float carry = quickExp(*largest - top);
  *largest = top;
  *total *= carry;
  UNROLL for (int j = 0; j < RUN / 16; ++j) {
    const float4 below = row[j] - top;
    row[j] = (float4)(quickExp(below.s0), quickExp(below.s1), quickExp(below.s2), quickExp(below.s3));
    *total += sumOf(row[j]);
  }
  return carry;
}

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  local uint4 runs[2][2 * RUN_CHUNKS] __attribute__((aligned(128)));

  int index = get_group_id(0);
  TAKE_DIGIT(tileDown, index, tilesDown);
  const Head head = headOf(index, ARGUMENTS);
  const int kFirst = MATRIX(k, index), vFirst = MATRIX(v, index);
  const int end = keysSeenBy(head, min(tileDown * HEIGHT + HEIGHT, queries) - 1);
  fetch(runs[0], 0, end, kFirst, vFirst, ARGUMENTS);

  const uint lane = get_local_id(0) % WARP;
  const int top = tileDown * HEIGHT + get_local_id(0) / WARP * 16;
  const int upper = min(top + (int)lane / 4, queries - 1), lower = min(top + (int)lane / 4 + 8, queries - 1);
  uint4 own[DEEP];
  UNROLL for (int i = 0; i < DEEP; ++i) {
    const int column = i * 16 + lane % 4 * 2;
#define PAIR(query, column) \
  ((column) < depth ? *(global const uint *)(DATA(q) + MATRIX(q, index) + q_at(0, 0, 0, query, column)) : 0)
    own[i] = (uint4)(PAIR(upper, column), PAIR(lower, column), PAIR(upper, column + 8), PAIR(lower, column + 8));
  }

  float upperLargest = -FLT_MAX, lowerLargest = -FLT_MAX, upperTotal = 0, lowerTotal = 0;
  float4 sums[WIDE * 2];
  UNROLL for (int n = 0; n < WIDE * 2; ++n) sums[n] = 0;
#pragma unroll 1
  for (int first = 0, buffer = 0; first < end; first += RUN, buffer ^= 1) {
    AWAIT_COPIES(0);
    if (first + RUN < end) fetch(runs[buffer ^ 1], first + RUN, end, kFirst, vFirst, ARGUMENTS);
    if (top >= queries) continue;

    float4 uppers[RUN / 16], lowers[RUN / 16];
    UNROLL for (int j = 0; j < RUN / 16; ++j) {
      float4 early = 0, late = 0;
      UNROLL for (int i = 0; i < DEEP; ++i) {
        const uint4 b = loadMatrices(runs[buffer] + j * 16 * ROW_WIDTH + SWIZZLED(lane % 16, i * 2 + lane / 16, ROW_WIDTH));
        early = addHalfProduct(own[i], b.even, early);
        late = addHalfProduct(own[i], b.odd, late);
      }
      uppers[j] = (float4)(early.lo, late.lo);
      lowers[j] = (float4)(early.hi, late.hi);
    }
    const float upperCarry = weigh(uppers, &upperLargest, &upperTotal, head, upper, first, ARGUMENTS);
    const float lowerCarry = weigh(lowers, &lowerLargest, &lowerTotal, head, lower, first, ARGUMENTS);
    UNROLL for (int n = 0; n < WIDE * 2; ++n) sums[n] *= (float4)(upperCarry, upperCarry, lowerCarry, lowerCarry);

    UNROLL for (int j = 0; j < RUN / 16; ++j) {
      const uint4 weights = ((uint4)(narrowed(uppers[j]), narrowed(lowers[j]))).s0213;
      UNROLL for (int n = 0; n < WIDE; ++n) {
        const uint4 b = loadTransposed(runs[buffer] + RUN_CHUNKS + j * 16 * ROW_WIDTH +
                                       SWIZZLED(lane % 16, n * 2 + lane / 16, ROW_WIDTH));
        sums[n * 2] = addHalfProduct(weights, b.lo, sums[n * 2]);
        sums[n * 2 + 1] = addHalfProduct(weights, b.hi, sums[n * 2 + 1]);
      }
    }
  }

  const float upperFactor = normalizer(ALONG_ROW(upperTotal, PLUS), ARGUMENTS);
  const float lowerFactor = normalizer(ALONG_ROW(lowerTotal, PLUS), ARGUMENTS);
  // Two lanes swap pairs, so that the even one has a quad of the upper row, and the odd one of the lower.
  const bool isOdd = lane % 2;
  const int query = top + lane / 4 + (isOdd ? 8 : 0);
  UNROLL for (int n = 0; n < WIDE * 2; ++n) {
    const float2 up = sums[n].lo * upperFactor, low = sums[n].hi * lowerFactor, given = isOdd ? up : low;
    const float2 taken = (float2)(exchanged(given.s0, 1), exchanged(given.s1, 1));
    const int column = n * 8 + (lane & 2) * 2;
    if (query >= queries || column >= valueDepth) continue;
    y_store4(MATRIX(y, index) + y_at(0, 0, 0, query, column), valueDepth - column,
             (isOdd ? (float4)(taken, low) : (float4)(up, taken)));
  }
}
