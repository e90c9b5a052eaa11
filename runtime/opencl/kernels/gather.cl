// y [outer, count, columns] takes the rows that `indices` name from x [outer, size, columns].
KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  int outer = get_global_id(0);
  if (outer >= items) return;
  TAKE_DIGIT(quad, outer, quads);
  TAKE_DIGIT(place, outer, count);
  const int column = quad * 4, left = columns - column;
  long index = indices_load(indices_at(place));
  if (index < 0) index += size;
  if (index < 0 || index >= size) {
    FAULT();
    index = 0;
  }
  y_store4(y_at(outer, place, column), left, x_load4(x_at(outer, (int)index, column), left));
}
