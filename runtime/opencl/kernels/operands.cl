// How the matrix products and the depthwise convolution read their operands. Sum is float, or int for 8-bit
// operands (QUANTIZED), whose zero points are taken off as they are read.

#define Sum4 VECTOR(Sum)

#if QUANTIZED
#define WIDEN_A(value) (convert_int4(value) - (int)aZero_load(0))
#define WIDEN_B(value, batch, column) \
  (convert_int4(value) - convert_int4(bZero_load4(bZero_at(batch, column), columns - (column))))
#else
#define WIDEN_A(value) (value)
#define WIDEN_B(value, batch, column) (value)
#endif
