// One axis of a linear or cubic Resize: each row of y [outer, count, columns] is a weighted sum of rows of x. It
// takes the entries from starts[place] up to starts[place + 1] of `sources` and `weights`.
KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int outer = get_global_id(0);
  if (outer >= items) return;
  TAKE_DIGIT(quad, outer, quads);
  TAKE_DIGIT(place, outer, count);
  const int column = quad * 4, left = columns - column;
  float4 sum = 0;
  for (int tap = starts_load(place); tap < starts_load(place + 1); ++tap) {
    sum += weights_load(tap) * x_load4(x_at(outer, sources_load(tap), column), left);
  }
  y_store4(y_at(outer, place, column), left, sum);
}
