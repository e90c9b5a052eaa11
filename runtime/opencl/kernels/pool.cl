// Pools x [batch, y, x, channel], four channels of one pixel per work-item. START, TERM and COMBINE are as in
// reduce.cl. An AVERAGE counts the taps within the margins, which are the padding if that counts.
KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int pixel = get_global_id(0);
  if (pixel >= items) return;
  TAKE_DIGIT(quad, pixel, quads);
  int image = pixel;
  TAKE_DIGIT(outX, image, outWidth);
  TAKE_DIGIT(outY, image, outHeight);
  const int channel = quad * 4, left = columns - channel;

  float4 total = START, part = START;
  int count = 0, terms = 0;
  for (int ky = 0; ky < kernelHeight; ++ky) {
    const int y = outY * strideY - padY + ky * dilationY;
    for (int kx = 0; kx < kernelWidth; ++kx) {
      const int x = outX * strideX - padX + kx * dilationX;
      count += y >= -marginTop && y < height + marginBottom && x >= -marginLeft && x < width + marginRight;
      if ((uint)y >= (uint)height || (uint)x >= (uint)width) continue;
      const float4 value = convert_float4(x_load4(x_at(image, y, x, channel), left));
      part = COMBINE(part, TERM(value));
      // A long float sum drifts, so each block has one of its own.
      if ((++terms & 255) != 0) continue;
      total = COMBINE(total, part);
      part = START;
    }
  }
  total = COMBINE(total, part);
  finish(AVERAGE ? total / (float)count : total, pixel, channel, left, ARGUMENTS);
}
