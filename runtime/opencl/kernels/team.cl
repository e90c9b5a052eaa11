// Combines `value` over a team of `size` work-items that lie `step` apart, and leaves the result with all of them.
// The whole group must come here. `shared` has a place for each item, and `member` counts within the team.
#define TEAM_COMBINE(value, combine, shared, member, size, step)                                 \
  if ((size) > 1) {                                                                              \
    const int own_ = get_local_id(0);                                                            \
    shared[own_] = value;                                                                        \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                \
    for (int reach_ = (size) / 2; reach_ > 0; reach_ /= 2) {                                     \
      if ((member) < reach_) shared[own_] = combine(shared[own_], shared[own_ + reach_ * (step)]); \
      barrier(CLK_LOCAL_MEM_FENCE);                                                              \
    }                                                                                            \
    value = shared[own_ - (member) * (step)];                                                    \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                \
  }

// The same for a team of neighbours.
#if TENSOR_CORES && TEAM <= 32
#define ROW_COMBINE(value, combine, shared, member) \
  UNROLL for (int bits_ = 1; bits_ < TEAM; bits_ *= 2) value = combine(value, exchanged(value, bits_));
#else
#define ROW_COMBINE(value, combine, shared, member) TEAM_COMBINE(value, combine, shared, member, TEAM, 1)
#endif

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
