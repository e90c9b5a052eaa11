// The output transform of Winograd's F(4x4, 3x3): four channels of one tile of m [36, tile, channel] per work-item.

// Multiplies six vectors by A transposed, into four that lie `step` apart.
INLINE void transform(const float4 *from, float4 *to, const int step) {
  const float4 nearSum = from[1] + from[2], nearDifference = from[1] - from[2];
  const float4 farSum = from[3] + from[4], farDifference = from[3] - from[4];
  to[0] = from[0] + nearSum + farSum;
  to[step] = nearDifference + 2 * farDifference;
  to[2 * step] = nearSum + 4 * farSum;
  to[3 * step] = nearDifference + 8 * farDifference + from[5];
}

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int tile = get_global_id(0);
  if (tile >= items) return;
  TAKE_DIGIT(quad, tile, quads);
  int image = tile;
  TAKE_DIGIT(across, image, tilesAcross);
  TAKE_DIGIT(down, image, tilesDown);
  const int channel = quad * 4, left = columns - channel;

  float4 halfway[4 * 6];
  UNROLL for (int x = 0; x < 6; ++x) {
    float4 column[6];
    UNROLL for (int y = 0; y < 6; ++y) column[y] = m_load4(m_at(y * 6 + x, tile, channel), left);
    transform(column, halfway + x, 6);
  }
  UNROLL for (int oy = 0; oy < 4; ++oy) {
    float4 line[4];
    transform(halfway + oy * 6, line, 1);
    UNROLL for (int ox = 0; ox < 4; ++ox) {
      const int y = down * 4 + oy, x = across * 4 + ox;
      if (y >= outHeight || x >= outWidth) continue;
      finish(line[ox], 0, 0, 0, (image * outHeight + y) * outWidth + x, channel, left, ARGUMENTS);
    }
  }
}
