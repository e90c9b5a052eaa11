// Pad, nearest Resize and Slice: along each axis K but the last, y takes its index in x from `table`, starting at
// entry `firstK`. A negative entry means `filler`; a negative firstK means the same index. LOCATE_ALL has a LOCATE
// for each such axis, from the innermost on.

#define LOCATE(k)                                                              \
  TAKE_DIGIT(to##k, rest, size##k);                                            \
  const int from##k = first##k < 0 ? to##k : table_load(first##k + to##k);     \
  outside |= from##k < 0;                                                      \
  source += from##k * x_stride##k;                                             \
  target += to##k * y_stride##k;

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int rest = get_global_id(0);
  if (rest >= items) return;
  TAKE_DIGIT(quad, rest, quads);
  const int column = quad * 4, left = columns - column;
  int source = column * JOIN(x_stride, LAST_AXIS), target = column * JOIN(y_stride, LAST_AXIS);
  bool outside = false;
  LOCATE_ALL
  VECTOR(y_type) value = filler_load(0);
  if (!outside) value = x_load4(source, left);
  y_store4(target, left, value);
}
