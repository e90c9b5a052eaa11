// The input transform of Winograd's F(4x4, 3x3): one channel of a 6x6 patch of x [batch, y, x, channel] per
// work-item, into v [36, tile, channel].

// Multiplies six numbers that lie `step` apart by B transposed.
INLINE void transform(float *d, const int step) {
  const float d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
  d[0] = 4 * d0 - 5 * d2 + d4;
  d[step] = (d4 - 4 * d2) + (d3 - 4 * d1);
  d[2 * step] = (d4 - 4 * d2) - (d3 - 4 * d1);
  d[3 * step] = (d4 - d2) + 2 * (d3 - d1);
  d[4 * step] = (d4 - d2) - 2 * (d3 - d1);
  d[5 * step] = 4 * d1 - 5 * d3 + d5;
}

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int tile = get_global_id(0);
  if (tile >= items) return;
  TAKE_DIGIT(channel, tile, channels);
  int image = tile;
  TAKE_DIGIT(across, image, tilesAcross);
  TAKE_DIGIT(down, image, tilesDown);

  float patch[36];
  UNROLL for (int i = 0; i < 36; ++i) {
    const int y = down * 4 + i / 6 - padY, x = across * 4 + i % 6 - padX;
    patch[i] = 0;
    if (((uint)y < (uint)height) & ((uint)x < (uint)width)) patch[i] = x_load(x_at(image, y, x, channel));
  }
  UNROLL for (int i = 0; i < 6; ++i) transform(patch + i, 6);
  UNROLL for (int i = 0; i < 6; ++i) transform(patch + i * 6, 1);
  UNROLL for (int i = 0; i < 36; ++i) v_store(v_at(i, tile, channel), patch[i]);
}
