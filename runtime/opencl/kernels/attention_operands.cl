// What both attention kernels share. q, k, v, y and the masks are stacks of matrices, [three axes, rows, columns], with
// one matrix per head. MASKS applies the masks.

#define MATRIX(stack, head)                                                                           \
  stack##_at(DIVIDE(DIVIDE(head, stack##Inner), stack##Middle),                                       \
             DIVIDE(head, stack##Inner) - DIVIDE(DIVIDE(head, stack##Inner), stack##Middle) * stack##Middle, \
             (head) - DIVIDE(head, stack##Inner) * stack##Inner, 0, 0)

// Query i of a head sees the keys up to i + offset, of the first `count`.
typedef struct {
  int index, count, offset;
} Head;

INLINE Head headOf(int index, PARAMETERS) {
#if LENGTHS
  // kv_append.cl has reported a wrong length.
  const int count = clamp(lengths_load(lengths_at(DIVIDE(index, headsPerRow))), 0, keys - 1) + 1;
  const Head head = {index, count, isPrompt ? 0 : count - queries};
#else
  const Head head = {index, keys, causalOffset};
#endif
  return head;
}

INLINE int keysSeenBy(Head head, int query) { return min(head.count, query + head.offset + 1); }

#define MASK_QUAD(mask) mask##_load4(MATRIX(mask, head.index) + mask##_at(0, 0, 0, query, column), keys - column)
#define ADD(mask) scores += MASK_QUAD(mask);
#define KEEP_TRUE(mask) scores = select(scores, (float4)(mask##Fill), convert_int4(MASK_QUAD(mask)) == 0);
#define KEEP_FALSE(mask) scores = select(scores, (float4)(mask##Fill), convert_int4(MASK_QUAD(mask)) != 0);

// For four keys from `key` on, which may lie past the end.
INLINE float4 cappedAndMasked(float4 scores, Head head, int query, int key, PARAMETERS) {
#if SOFTCAP
  scores = softcap * tanh(scores / softcap);
#endif
  const int column = min(key, (keys - 1) & ~3);
  MASKS
  return scores;
}

INLINE float4 seenBy(float4 scores, Head head, int query, int key) {
  return FIRST_LANES(scores, keysSeenBy(head, query) - key, (float4)(-INFINITY));
}

INLINE float largestOf(float4 x) { return fmax(fmax(x.s0, x.s1), fmax(x.s2, x.s3)); }
INLINE float sumOf(float4 x) { return (x.s0 + x.s1) + (x.s2 + x.s3); }

// What turns sums of weights into shares. They add up to 0 for a query that sees no key.
INLINE float normalizer(float total, PARAMETERS) { return total == 0 && zeroesBlindQueries ? 0.0f : 1.0f / total; }
