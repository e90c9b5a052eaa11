// Nothing but multiply-adds: CHAINS independent vectors of 16 per work-item, `rounds` times.
KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  const float16 lanes = (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  float16 chains[CHAINS];
  UNROLL for (int c = 0; c < CHAINS; ++c) chains[c] = lanes + (float)(get_global_id(0) + c * 16);
#pragma unroll 4
  for (int round = 0; round < rounds; ++round) {
    UNROLL for (int c = 0; c < CHAINS; ++c) chains[c] = chains[c] * factor + 1.0f;
  }
  UNROLL for (int c = 1; c < CHAINS; ++c) chains[0] += chains[c];
  y_store4(get_global_id(0) * 4, 4, chains[0].lo.lo + chains[0].lo.hi + chains[0].hi.lo + chains[0].hi.hi);
}
