// Runs an epilogue at every place of a tensor: copies and elementwise chains. The last axis has `columns` elements, in
// `quads` groups of four. TAKE_OUTER declares the indices of the others, which OUTER lists.
KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int rest = get_global_id(0);
  if (rest >= items) return;
  TAKE_DIGIT(quad, rest, quads);
  TAKE_OUTER
  finish(0.0f, OUTER, quad * 4, columns - quad * 4, ARGUMENTS);
}
