// Folds TERM(x) with COMBINE, from START, over `length` elements; a team of TEAM work-items shares each result.
// ALONG: x is [outer, 1, length], and a team makes one result. Otherwise x is [outer, length, columns], and a team
// makes four; neighbouring teams' members then alternate, so that neighbours read neighbouring vectors.

#define TEAMS (GROUP_SIZE / TEAM)
#define APART (ALONG ? 1 : TEAMS)
#define STEP (ALONG ? 4 : 1)
// A long float sum drifts, so each block has one of its own.
#define BLOCK (1024 * TEAM * STEP)

KERNEL run(PACKED_PARAMETERS) {
  UNPACK_PARAMETERS;
  local float4 shared[GROUP_SIZE];
  const int item = get_local_id(0), member = item / APART % TEAM;
  const int team = get_group_id(0) * TEAMS + (ALONG ? item / TEAM : item % TEAMS);
  int outer = min(team, teams - 1);
  TAKE_DIGIT(quad, outer, quads);
  const int column = quad * 4;

  float4 total = START;
  for (int first = member * STEP; first < length; first += min(BLOCK, length - first)) {
    const int end = first + min(BLOCK, length - first);
    float4 part = START;
#pragma unroll 4
    for (int i = first; i < end; i += TEAM * STEP) {
#if ALONG
      const float4 value = convert_float4(x_load4(x_at(outer, 0, i), length - i));
      part = COMBINE(part, FIRST_LANES(TERM(value), length - i, (float4)(START)));
#else
      const float4 value = convert_float4(x_load4(x_at(outer, i, column), columns - column));
      part = COMBINE(part, TERM(value));
#endif
    }
    total = COMBINE(total, part);
  }
#if ALONG
  total = COMBINE(total, total.s1032);
  total = COMBINE(total, total.s2301);
#endif
  TEAM_COMBINE(total, COMBINE, shared, member, TEAM, APART)
  if (member == 0 && team < teams) finish(total, outer, column, columns - column, ARGUMENTS);
}
