// Softmax and the normalizations of x [outer, inner, length]. A team of TEAM work-items reads a row three times,
// the last two from cache: for its CENTER, for the sum of SPREAD(x - center), and to store
// RESULT(x - center, SCALE(that sum)).

#define NO_CENTER 0
#define MEAN 1
#define MAXIMUM 2

#define EACH_QUAD(i) for (int i = member * 4; i < length; i += TEAM * 4)
#define QUAD(i) x_load4(x_at(outer, inner, i), length - i)

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  local float shared[GROUP_SIZE];
  const int member = get_local_id(0) % TEAM, team = get_global_id(0) / TEAM;
  int outer = min(team, teams - 1);
  TAKE_DIGIT(inner, outer, inners);

  float center = 0;
#if CENTER == MEAN
  float4 sums = 0;
  EACH_QUAD(i) sums += FIRST_LANES(QUAD(i), length - i, (float4)(0));
  center = (sums.s0 + sums.s1) + (sums.s2 + sums.s3);
  TEAM_COMBINE(center, PLUS, shared, member, TEAM, 1)
  center /= length;
#elif CENTER == MAXIMUM
  float4 largest = -INFINITY;
  EACH_QUAD(i) largest = fmax(largest, QUAD(i));
  center = fmax(fmax(largest.s0, largest.s1), fmax(largest.s2, largest.s3));
  TEAM_COMBINE(center, fmax, shared, member, TEAM, 1)
#endif

  float4 spreads = 0;
  EACH_QUAD(i) {
    const float4 offset = QUAD(i) - center;
    spreads += FIRST_LANES(SPREAD(offset), length - i, (float4)(0));
  }
  float spread = (spreads.s0 + spreads.s1) + (spreads.s2 + spreads.s3);
  TEAM_COMBINE(spread, PLUS, shared, member, TEAM, 1)

  const float scale = SCALE(spread);
  if (team >= teams) return;
  EACH_QUAD(i) {
    const float4 offset = QUAD(i) - center;
    finish(RESULT(offset, scale), outer, inner, i, length - i, ARGUMENTS);
  }
}
