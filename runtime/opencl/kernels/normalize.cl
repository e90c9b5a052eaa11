// Softmax and the normalizations of x [outer, inner, length]. A team of TEAM work-items goes over a row three times:
// for its CENTER, for the sum of SPREAD(x - center), and to store RESULT(x - center, SCALE(that sum)). Each item keeps
// its KEPT quads in registers, or if that is 0 reads them again.

#define NO_CENTER 0
#define MEAN 1
#define MAXIMUM 2

#define LOAD(i) x_load4(x_at(outer, inner, i), length - (i))
#if KEPT
// An item past the end repeats the last quad, which does not count, and a team the last row.
// Without branches, all loads overlap.
#define EACH_QUAD(body)                                                              \
  UNROLL for (int own = 0; own < KEPT; ++own) {                                      \
    const int left = length - (own * TEAM + member) * 4;                             \
    const int i = min((own * TEAM + member) * 4, (length - 1) & ~3);                 \
    body;                                                                            \
  }
#define QUAD kept[own]
#else
#define EACH_QUAD(body)                                     \
  for (int i = member * 4; i < length; i += TEAM * 4) {     \
    const int left = length - i;                            \
    body;                                                   \
  }
#define QUAD LOAD(i)
#endif

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  local float shared[GROUP_SIZE];
  const int member = get_local_id(0) % TEAM, team = get_global_id(0) / TEAM;
  int outer = min(team, teams - 1);
  TAKE_DIGIT(inner, outer, inners);

#if KEPT
  float4 kept[KEPT];
  EACH_QUAD(kept[own] = LOAD(i))
#endif

  float center = 0;
#if CENTER == MEAN
  float4 sums = 0;
  EACH_QUAD(sums += FIRST_LANES(QUAD, left, (float4)(0)))
  center = (sums.s0 + sums.s1) + (sums.s2 + sums.s3);
  ROW_COMBINE(center, PLUS, shared, member)
  center /= length;
#elif CENTER == MAXIMUM
  float4 largest = -INFINITY;
  EACH_QUAD(largest = fmax(largest, QUAD))
  center = fmax(fmax(largest.s0, largest.s1), fmax(largest.s2, largest.s3));
  ROW_COMBINE(center, fmax, shared, member)
#endif

  float4 spreads = 0;
  EACH_QUAD(spreads += FIRST_LANES(SPREAD((QUAD - center)), left, (float4)(0)))
  float spread = (spreads.s0 + spreads.s1) + (spreads.s2 + spreads.s3);
  ROW_COMBINE(spread, PLUS, shared, member)

  const float scale = SCALE(spread);
  if (!KEPT && team >= teams) return;
  EACH_QUAD(finish(RESULT((QUAD - center), scale), outer, inner, i, length - i, ARGUMENTS))
}
