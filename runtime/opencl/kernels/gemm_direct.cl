// A matrix product that reads straight from global memory: for devices without fast local memory, and for problems
// too small to fill a GPU with large tiles. A work-item sums ROWS x QUADS quads. The group is DOWN x ACROSS such
// items, each SLICES times over: the slices share out the depth, and their sums are added in a fixed order.

#define DOWN (GROUP_SIZE / ACROSS / SLICES)

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  const Tile tile = tileOf(get_group_id(0), DOWN * ROWS, ACROSS * QUADS * 4, ARGUMENTS);
  const int item = get_local_id(0);
  const int across = item % ACROSS, slice = item / ACROSS % SLICES, down = item / (ACROSS * SLICES);

  Place rowsOfA[ROWS];
  Sum4 sums[ROWS][QUADS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    rowsOfA[r] = rowOfA(tile, tile.row + down * ROWS + r, ARGUMENTS);
    UNROLL for (int q = 0; q < QUADS; ++q) sums[r][q] = 0;
  }

#pragma unroll 2
  for (int k = slice * 4; k < depth; k += SLICES * 4) {
    Sum4 b[QUADS][4];
    UNROLL for (int q = 0; q < QUADS; ++q) {
      const int column = tile.column + (q * ACROSS + across) * 4;
      UNROLL for (int j = 0; j < 4; ++j) b[q][j] = quadOfB(tile, k + j, column, a_aligned || k + j < depth, ARGUMENTS);
    }
    UNROLL for (int r = 0; r < ROWS; ++r) {
      const Sum4 a = quadOfA(rowsOfA[r], k, true, ARGUMENTS);
      UNROLL for (int q = 0; q < QUADS; ++q) {
        sums[r][q] += a.s0 * b[q][0];
        sums[r][q] += a.s1 * b[q][1];
        sums[r][q] += a.s2 * b[q][2];
        sums[r][q] += a.s3 * b[q][3];
      }
    }
  }

#if SLICES == 1
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int q = 0; q < QUADS; ++q) FINISH(sums[r][q], tile, down * ROWS + r, (q * ACROSS + across) * 4);
  }
#else
  local Sum4 partial[DOWN * ROWS][SLICES][QUADS * ACROSS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int q = 0; q < QUADS; ++q) partial[down * ROWS + r][slice][q * ACROSS + across] = sums[r][q];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = item; i < DOWN * ROWS * QUADS * ACROSS; i += GROUP_SIZE) {
    const int row = i / (QUADS * ACROSS), quad = i % (QUADS * ACROSS);
    Sum4 sum = 0;
    UNROLL for (int s = 0; s < SLICES; ++s) sum += partial[row][s][quad];
    FINISH(sum, tile, row, quad * 4);
  }
#endif
}
