// Attention in one pass over the keys, with a running maximum for the softmax. The group is DOWN x ACROSS work-items.
// Each has ROWS queries, four keys of a run of SIDE keys, and QUADS quads of the result. Both products read their
// operands from the same two squares of local memory.

#define DOWN (GROUP_SIZE / ACROSS)
#define HEIGHT (DOWN * ROWS)
#define SIDE (ACROSS * 4)
#define EACH_ROW(r) UNROLL for (int r = 0; r < ROWS; ++r)

// Fills `count` rows of a square from a matrix of `height` x `width`, with zeros around it.
#define STAGE(square, place, count, stack, top, height, left, width)                                   \
  UNROLL for (int pass = 0; pass < (count) / DOWN; ++pass) {                                           \
    const int row = pass * DOWN + down, column = (left) + across * 4;                                  \
    float4 quad = 0;                                                                                   \
    if (((top) + row < (height)) & (column < (width))) {                                               \
      quad = stack##_load4(stack##First + stack##_at(0, 0, 0, (top) + row, column), (width) - column); \
    }                                                                                                  \
    square[place][across] = stack##_aligned ? quad : FIRST_LANES(quad, (width) - column, (float4)(0)); \
  }

INLINE float addDot(float sum, float4 a, float4 b) {
  return sum + a.s0 * b.s0 + a.s1 * b.s1 + a.s2 * b.s2 + a.s3 * b.s3;
}

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  // The spare vector per row spreads a column over the memory's banks.
  local float4 lefts[HEIGHT][ACROSS + 1], rights[SIDE][ACROSS + 1];
  local float shares[HEIGHT][ACROSS] __attribute__((aligned(16)));

  int index = get_group_id(0);
  TAKE_DIGIT(tileAcross, index, tilesAcross);
  TAKE_DIGIT(tileDown, index, tilesDown);
  const Head head = headOf(index, ARGUMENTS);
  const int qFirst = MATRIX(q, index), kFirst = MATRIX(k, index), vFirst = MATRIX(v, index);
  const int top = tileDown * HEIGHT, left = tileAcross * QUADS * SIDE;
  const uint item = get_local_id(0);
  const int across = item % ACROSS, down = item / ACROSS;

  // With a finite start, a run of keys that is all masked gets weights of 0.
  float largest[ROWS], totals[ROWS];
  float4 sums[ROWS][QUADS];
  EACH_ROW(r) {
    largest[r] = -FLT_MAX;
    totals[r] = 0;
    UNROLL for (int i = 0; i < QUADS; ++i) sums[r][i] = 0;
  }

  const int end = keysSeenBy(head, min(top + HEIGHT, queries) - 1);
  for (int first = 0; first < end; first += SIDE) {
    float4 scores[ROWS];
    EACH_ROW(r) scores[r] = 0;
    for (int start = 0; start < depth; start += SIDE) {
      barrier(CLK_LOCAL_MEM_FENCE);
      STAGE(lefts, row, HEIGHT, q, top, queries, start, depth)
      // Neighbouring items then read neighbouring rows.
      STAGE(rights, row % 4 * ACROSS + row / 4, SIDE, k, first, end, start, depth)
      barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
      for (int i = 0; i < min(ACROSS, (depth - start + 3) / 4); ++i) {
        const float4 k0 = rights[across][i], k1 = rights[ACROSS + across][i];
        const float4 k2 = rights[2 * ACROSS + across][i], k3 = rights[3 * ACROSS + across][i];
        EACH_ROW(r) {
          const float4 query = lefts[r * DOWN + down][i];
          scores[r] = (float4)(addDot(scores[r].s0, query, k0), addDot(scores[r].s1, query, k1),
                               addDot(scores[r].s2, query, k2), addDot(scores[r].s3, query, k3));
        }
      }
    }

    EACH_ROW(r) {
      const int query = min(top + r * DOWN + down, queries - 1), key = first + across * 4;
      scores[r] = seenBy(cappedAndMasked(scores[r] * scale, head, query, key, ARGUMENTS), head, query, key);
      shares[r * DOWN + down][across] = largestOf(scores[r]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW(r) {
      const float before = largest[r];
      UNROLL for (int i = 0; i < ACROSS; ++i) largest[r] = fmax(largest[r], shares[r * DOWN + down][i]);
      const float carry = exp(before - largest[r]);
      const float4 weights = exp(scores[r] - largest[r]);
      lefts[r * DOWN + down][across] = weights;
      totals[r] = totals[r] * carry + sumOf(weights);
      UNROLL for (int i = 0; i < QUADS; ++i) sums[r][i] *= carry;
    }

    UNROLL for (int part = 0; part < QUADS; ++part) {
      if (part > 0) barrier(CLK_LOCAL_MEM_FENCE);
      STAGE(rights, row, SIDE, v, first, end, left + part * SIDE, valueDepth)
      barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
      for (int i = 0; i < min(ACROSS, (end - first + 3) / 4); ++i) {
        const float4 v0 = rights[i * 4][across], v1 = rights[i * 4 + 1][across];
        const float4 v2 = rights[i * 4 + 2][across], v3 = rights[i * 4 + 3][across];
        EACH_ROW(r) {
          const float4 w = lefts[r * DOWN + down][i];
          sums[r][part] = sums[r][part] + w.s0 * v0 + w.s1 * v1 + w.s2 * v2 + w.s3 * v3;
        }
      }
    }
  }

  EACH_ROW(r) shares[r * DOWN + down][across] = totals[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_ROW(r) {
    float total = 0;
    UNROLL for (int i = 0; i < ACROSS; ++i) total += shares[r * DOWN + down][i];
    UNROLL for (int part = 0; part < QUADS; ++part) {
      const int query = top + r * DOWN + down, column = left + part * SIDE + across * 4;
      if (query >= queries || column >= valueDepth) continue;
      y_store4(MATRIX(y, index) + y_at(0, 0, 0, query, column), valueDepth - column,
               sums[r][part] * normalizer(total, ARGUMENTS));
    }
  }
}
