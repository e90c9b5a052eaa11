// The functions of elementwise operators that OpenCL C lacks.

INLINE float4 clipped(float4 x, float low, float high) {
  const float4 raised = x < low ? (float4)(low) : x;
  return raised > high ? (float4)(high) : raised;
}

INLINE float4 sigmoid(float4 x) { return 1.0f / (1.0f + exp(-x)); }
INLINE float4 hardSigmoid(float4 x, float alpha, float beta) { return clipped(alpha * x + beta, 0.0f, 1.0f); }
INLINE float4 softplus(float4 x) { return larger(x, 0.0f) + log1p(exp(-fabs(x))); }

// Within 1.2e-7, from a minimax fit of log2(erfc(t)) that falls for all t >= 0.
INLINE float4 onePlusErf(float4 x) {
  const float4 t = fabs(x);
  const float4 high = ((-1.60183209e-5f * t + 1.99574191e-4f) * t - 6.95027406e-4f) * t - 2.04092852e-3f;
  const float4 tail = exp2(((((high * t + 2.93094929e-2f) * t - 0.148929146f) * t - 0.918331081f) * t - 1.6279138f) * t);
  return x < 0.0f ? tail : 2.0f - tail;
}

INLINE float4 geluErf(float4 x) { return 0.5f * x * onePlusErf(x * M_SQRT1_2_F); }
// (1 + tanh(t)) / 2 is sigmoid(2t), which reaches 0 even where a driver's tanh stops short of -1.
INLINE float4 geluTanh(float4 x) { return x * sigmoid(1.5957691216f * (x + 0.044715f * x * x * x)); }

INLINE float4 shrink(float4 x, float bias, float lambd) {
  return x < -lambd ? x + bias : (x > lambd ? x - bias : (float4)(0.0f));
}

INLINE float4 roundedToHalf(float4 x) {
  ushort4 bits;
  vstore_half4(x, 0, (private half *)&bits);
  return vload_half4(0, (private const half *)&bits);
}

INLINE float4 logAddExp(float4 a, float4 b) { return a == b ? a + M_LN2_F : larger(a, b) + log1p(exp(-fabs(a - b))); }
