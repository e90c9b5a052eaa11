// Extends a KV cache. All tensors are [batch, head, position, depth]: `present` gets the `cached` positions of `past`,
// then the `steps` of `fresh`. With LENGTHS, each row of the batch says where its fresh ones end, and zeros follow.
KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int row = get_global_id(0);
  if (row >= items) return;
  TAKE_DIGIT(quad, row, quads);
  TAKE_DIGIT(position, row, positions);
  TAKE_DIGIT(head, row, heads);
  const int column = quad * 4, left = columns - column;
#if LENGTHS
  const int last = lengths_load(lengths_at(row)), start = isPrompt ? 0 : clamp(last, -1, positions) + 1 - steps;
  if (last < 0 || last >= positions || start < 0 || start > cached) {
    FAULT();
    return;
  }
#else
  const int start = cached;
#endif
  float4 value = 0;
  if (position < start) {
    value = past_load4(past_at(row, head, position, column), left);
  } else if (position - start < steps) {
    value = fresh_load4(fresh_at(row, head, position - start, column), left);
  }
  present_store4(present_at(row, head, position, column), left, value);
}
