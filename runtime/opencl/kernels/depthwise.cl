// A convolution of each channel alone; a is [batch, y, x, channel] and b [tap, channel]. A work-item computes
// OUT_Y x OUT_X pixels of four channels and loads each input once. Neighbouring outputs' windows are STEP_Y and STEP_X
// taps apart, so a dilated axis has one output per item.

#define SPAN_Y ((OUT_Y - 1) * STEP_Y + KERNEL_HEIGHT)
#define SPAN_X ((OUT_X - 1) * STEP_X + KERNEL_WIDTH)

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int image = get_global_id(0);
  if (image >= items) return;
  TAKE_DIGIT(quad, image, quads);
  TAKE_DIGIT(across, image, tilesAcross);
  TAKE_DIGIT(down, image, tilesDown);
  const int channel = quad * 4, left = columns - channel;
  const int firstY = down * OUT_Y * strideY - padY, firstX = across * OUT_X * strideX - padX;

  Sum4 sums[OUT_Y][OUT_X];
  UNROLL for (int oy = 0; oy < OUT_Y; ++oy) {
    UNROLL for (int ox = 0; ox < OUT_X; ++ox) sums[oy][ox] = 0;
  }
#if ROLLED
#pragma unroll 1
#else
#pragma unroll
#endif
  for (int row = 0; row < SPAN_Y; ++row) {
    const int y = firstY + row * dilationY;
    Sum4 line[SPAN_X];
    UNROLL for (int i = 0; i < SPAN_X; ++i) {
      const int x = firstX + i * dilationX;
      // Without a branch, so that the loads overlap.
      const Sum4 near = WIDEN_A(a_load4(a_at(image, clamp(y, 0, height - 1), clamp(x, 0, width - 1), channel), left));
      line[i] = ((uint)y < (uint)height) & ((uint)x < (uint)width) ? near : (Sum4)(0);
    }
    UNROLL for (int oy = 0; oy < OUT_Y; ++oy) {
      const int ky = row - oy * STEP_Y;
      if (ky < 0 || ky >= KERNEL_HEIGHT) continue;
      UNROLL for (int kx = 0; kx < KERNEL_WIDTH; ++kx) {
        const Sum4 weight = WIDEN_B(b_load4(b_at(ky * KERNEL_WIDTH + kx, channel), left), 0, channel);
        UNROLL for (int ox = 0; ox < OUT_X; ++ox) sums[oy][ox] += line[ox * STEP_X + kx] * weight;
      }
    }
  }

  UNROLL for (int oy = 0; oy < OUT_Y; ++oy) {
    UNROLL for (int ox = 0; ox < OUT_X; ++ox) {
      const int y = down * OUT_Y + oy, x = across * OUT_X + ox;
      if (y >= outHeight || x >= outWidth) continue;
      finish(sums[oy][ox], 0, 0, 0, (image * outHeight + y) * outWidth + x, channel, left, ARGUMENTS);
    }
  }
}
