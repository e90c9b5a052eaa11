// The operands of a product of `rows` x `depth` and `depth` x `columns`, for all GEMM kernels. b has the axes
// [three of batch, depth, columns]. So has a, unless WINDOW is set: then it is an image [group, batch, y, x, channel]
// whose windows are unrolled into rows (im2col) as they are read.

// A work-group's share of the result.
typedef struct {
  int3 batch;
  int row, column;
} Tile;

INLINE Tile tileOf(int rest, int tileHeight, int tileWidth, PARAMETERS) {
  TAKE_DIGIT(across, rest, tilesAcross);
  TAKE_DIGIT(down, rest, tilesDown);
  TAKE_DIGIT(inner, rest, batch2);
  TAKE_DIGIT(middle, rest, batch1);
  const Tile tile = {(int3)(rest, middle, inner), down * tileHeight, across * tileWidth};
  return tile;
}

// What the address of an element of A takes from its row, and from its place in the depth.
typedef struct {
  int at, y, x;
} Place;

#if WINDOW

INLINE Place rowOfA(Tile tile, int row, PARAMETERS) {
  int image = min(row, rows - 1);
  TAKE_DIGIT(x, image, outWidth);
  TAKE_DIGIT(y, image, outHeight);
#if TRANSPOSED
  const Place place = {a_at(tile.batch.s2, image, 0, 0, 0), y + padY, x + padX};
#else
  const int top = y * strideY - padY, left = x * strideX - padX;
  const Place place = {a_at(tile.batch.s2, image, top, left, 0), top, left};
#endif
  return place;
}

INLINE Place tapOf(int k, PARAMETERS) {
  TAKE_DIGIT(channel, k, channels);
  TAKE_DIGIT(column, k, kernelWidth);
  const int y = k * dilationY, x = column * dilationX;
#if TRANSPOSED
  const Place tap = {a_at(0, 0, 0, 0, channel), -y, -x};
#else
  const Place tap = {a_at(0, 0, y, x, channel), y, x};
#endif
  return tap;
}

// Whether element k of the row lies in the image, and if so where.
INLINE bool locateInA(Place row, int k, int *at, PARAMETERS) {
  const Place tap = tapOf(k, ARGUMENTS);
  const int y = row.y + tap.y, x = row.x + tap.x;
#if TRANSPOSED
  const int fromY = DIVIDE(max(y, 0), strideY), fromX = DIVIDE(max(x, 0), strideX);
  *at = row.at + tap.at + a_at(0, 0, fromY, fromX, 0);
  return (fromY * strideY == y) & (fromX * strideX == x) & (fromY < height) & (fromX < width);
#else
  *at = row.at + tap.at;
  return ((uint)y < (uint)height) & ((uint)x < (uint)width);
#endif
}

// Without a branch, so that the loads of a quad overlap.
INLINE Sum elementOfA(Place row, int k, PARAMETERS) {
  int at;
  const bool inside = locateInA(row, k, &at, ARGUMENTS) & (k < depth);
  const Sum value = WIDEN_A((VECTOR(a_type))(a_load(inside ? at : 0))).s0;
  return inside ? value : 0;
}

// The elements k to k + 3 of a row; 0 outside of the matrix. `inside` says whether k < depth.
INLINE Sum4 quadOfA(Place row, int k, bool inside, PARAMETERS) {
#if a_aligned
  int at;
  Sum4 value = 0;
  if (locateInA(row, k, &at, ARGUMENTS) & inside) value = WIDEN_A(a_load4(at, 4));
  return value;
#else
  return (Sum4)(elementOfA(row, k, ARGUMENTS), elementOfA(row, k + 1, ARGUMENTS), elementOfA(row, k + 2, ARGUMENTS),
                elementOfA(row, k + 3, ARGUMENTS));
#endif
}

#else

INLINE Place rowOfA(Tile tile, int row, PARAMETERS) {
  const Place place = {a_at(tile.batch.s0, tile.batch.s1, tile.batch.s2, min(row, rows - 1), 0), 0, 0};
  return place;
}

INLINE bool locateInA(Place row, int k, int *at, PARAMETERS) {
  *at = row.at + a_at(0, 0, 0, 0, k);
  return true;
}

INLINE Sum4 quadOfA(Place row, int k, bool inside, PARAMETERS) {
  Sum4 value = 0;
  if (inside) value = WIDEN_A(a_load4(row.at + a_at(0, 0, 0, 0, k), depth - k));
  return a_aligned ? value : FIRST_LANES(value, depth - k, (Sum4)(0));
}

#endif

// Four columns of row k, or 0 unless it is `inside`. Columns past the end repeat the last ones.
INLINE Sum4 quadOfB(Tile tile, int k, int column, bool inside, PARAMETERS) {
  column = min(column, (columns - 1) & ~3);
  const int at = b_at(tile.batch.s0, tile.batch.s1, tile.batch.s2, k, column);
  Sum4 value = 0;
  if (inside) value = WIDEN_B(b_load4(at, columns - column), tile.batch.s2, column);
  return value;
}

#define FINISH(sum, tile, down, across)                                                                     \
  do {                                                                                                      \
    const int row_ = tile.row + (down), column_ = tile.column + (across);                                   \
    if (row_ < rows && column_ < columns) {                                                                 \
      finish(sum, tile.batch.s0, tile.batch.s1, tile.batch.s2, row_, column_, columns - column_, ARGUMENTS); \
    }                                                                                                       \
  } while (0)
