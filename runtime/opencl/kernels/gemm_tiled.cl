// A matrix product through local memory. The group is DOWN x ACROSS work-items. Each sums ROWS / 4 x QUADS blocks of
// 4 x 4 that lie a whole group apart, so that neighbours read neighbouring vectors. While one slab of STEP steps of
// the depth is multiplied, the next one travels through registers into the other buffer: one barrier per slab.

#define DOWN (GROUP_SIZE / ACROSS)
#define BLOCKS (ROWS / 4)
#define HEIGHT (DOWN * ROWS)
#define WIDTH4 (ACROSS * QUADS)

// All work-items together fetch this many rows of each slab at a time, in that many passes.
#define A_ROWS (GROUP_SIZE / (STEP / 4))
#define B_ROWS (GROUP_SIZE / WIDTH4)
#define A_PASSES ((HEIGHT + A_ROWS - 1) / A_ROWS)
#define B_PASSES ((STEP + B_ROWS - 1) / B_ROWS)
#define HAS_A(pass) (HEIGHT % A_ROWS == 0 || aRow + (pass) * A_ROWS < HEIGHT)
#define HAS_B(pass) (STEP % B_ROWS == 0 || bRow + (pass) * B_ROWS < STEP)

#define FETCH(start)                                                                        \
  UNROLL for (int p = 0; p < A_PASSES; ++p) {                                               \
    nextA[p] = quadOfA(rowsOfA[p], (start) + aStep, (start) + aStep < depth, ARGUMENTS);    \
  }                                                                                         \
  UNROLL for (int p = 0; p < B_PASSES; ++p) {                                               \
    const int k = (start) + bRow + p * B_ROWS;                                              \
    nextB[p] = quadOfB(tile, k, tile.column + bQuad * 4, HAS_B(p) && k < depth, ARGUMENTS); \
  }

#define STASH(buffer)                                                                   \
  UNROLL for (int p = 0; p < A_PASSES; ++p) {                                           \
    if (!HAS_A(p)) continue;                                                            \
    ((local Sum *)slabA[buffer][aStep])[aRow + p * A_ROWS] = nextA[p].s0;               \
    ((local Sum *)slabA[buffer][aStep + 1])[aRow + p * A_ROWS] = nextA[p].s1;           \
    ((local Sum *)slabA[buffer][aStep + 2])[aRow + p * A_ROWS] = nextA[p].s2;           \
    ((local Sum *)slabA[buffer][aStep + 3])[aRow + p * A_ROWS] = nextA[p].s3;           \
  }                                                                                     \
  UNROLL for (int p = 0; p < B_PASSES; ++p) {                                           \
    if (HAS_B(p)) slabB[buffer][bRow + p * B_ROWS][bQuad] = nextB[p];                   \
  }

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  // A is held transposed. The spare vector per row spreads its stores over the memory's banks.
  local Sum4 slabA[2][STEP][HEIGHT / 4 + 1];
  local Sum4 slabB[2][STEP][WIDTH4];

  const Tile tile = tileOf(get_group_id(0), HEIGHT, WIDTH4 * 4, ARGUMENTS);
  const uint item = get_local_id(0);
  const int aRow = item / (STEP / 4), aStep = item % (STEP / 4) * 4;
  const int bRow = item / WIDTH4, bQuad = item % WIDTH4;
  // 32 items in a row cover 4 x 8 places, and each pair shares a vector of A or B, which is then read only once.
  const int across = item / 32 % (ACROSS / 8) * 8 + item / 2 % 8;
  const int down = item / (ACROSS * 4) * 4 + item / 16 % 2 * 2 + item % 2;

  Place rowsOfA[A_PASSES];
  UNROLL for (int p = 0; p < A_PASSES; ++p) rowsOfA[p] = rowOfA(tile, tile.row + aRow + p * A_ROWS, ARGUMENTS);
  Sum4 sums[ROWS][QUADS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int q = 0; q < QUADS; ++q) sums[r][q] = 0;
  }

  Sum4 nextA[A_PASSES], nextB[B_PASSES];
  FETCH(0)
  int buffer = 0;
#pragma unroll 1
  for (int start = 0; start < depth; start += STEP, buffer ^= 1) {
    STASH(buffer)
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH(start + STEP)
    UNROLL for (int k = 0; k < STEP; ++k) {
      Sum4 b[QUADS];
      UNROLL for (int q = 0; q < QUADS; ++q) b[q] = slabB[buffer][k][q * ACROSS + across];
      UNROLL for (int block = 0; block < BLOCKS; ++block) {
        const Sum4 a = slabA[buffer][k][block * DOWN + down];
        UNROLL for (int q = 0; q < QUADS; ++q) {
          sums[block * 4][q] += a.s0 * b[q];
          sums[block * 4 + 1][q] += a.s1 * b[q];
          sums[block * 4 + 2][q] += a.s2 * b[q];
          sums[block * 4 + 3][q] += a.s3 * b[q];
        }
      }
    }
  }

  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int q = 0; q < QUADS; ++q) {
      FINISH(sums[r][q], tile, (r / 4 * DOWN + down) * 4 + r % 4, (q * ACROSS + across) * 4);
    }
  }
}
