// An M step and, unless it is the last, this window's share of each child's normaliser.

// A parent's Gaussian and activation, as the E step scores votes by them. Votes are less its mean.
struct Scorer {
  Pose mean, sharpness;
  float prior;

  DEVICE void set_variances(const Pose spread, float floor) {
    UNROLLED(e, 16) sharpness[e] = __fdividef(0.5f, spread[e] + floor);
  }
  DEVICE float score(const Vote& vote) const {
    float score = prior;
    UNROLLED(e, 16) score = fmaf(-sharpness[e] * vote.deviation[e], vote.deviation[e], score);
    return score;
  }
#if ITERATION
  DEVICE void read(const Refs& refs, const Parent& parent) {
    Pose spread;
    parent.read(refs.earlier_fit, MEAN, mean);
    parent.read(refs.earlier_fit, SPREAD, spread);
    set_variances(spread, refs.costs(0, FLOOR, parent.j));
    prior = refs.earlier_summary(PRIOR, parent.site, parent.j);
  }
  // A child's normaliser is its largest score, and 1 over the sum of exp(score - largest).
  DEVICE float assignment(const Refs& refs, const Vote& vote) const {
    const float lead = score(vote) - refs.earlier_normaliser(vote.number, 0);
    return __expf(lead > 0 ? 0 : lead) * refs.earlier_normaliser(vote.number, 1);
  }
#endif
};

// Welford's update gives the weighted mean and variance in one pass. Returns the total weight.
DEVICE float moments(const Refs& refs, const Parent& parent, const Stage& stage, Pose mean, Pose spread) {
  float own_total = 0, own_mean[16] = {}, squares[16] = {};
#if ITERATION
  Scorer earlier;  // Votes, and meanwhile `own_mean`, are less its mean.
  earlier.read(refs, parent);
#endif
  EACH_CHUNK(chunk, stage) UNROLLED(turn, TURNS) {
#if ITERATION
    Vote vote(stage, chunk, turn, earlier.mean);
    const float assignment = earlier.assignment(refs, vote), r = assignment * vote.activation(refs);
#if SAVES
    if (parent.exists && vote.exists) refs.assignments(parent.site, parent.tile, vote.n, parent.type) = assignment;
#endif
    UNROLLED(e, 16) vote.deviation[e] -= own_mean[e];
#else
    const Vote vote(stage, chunk, turn, own_mean);
    const float r = refs.uniform(vote.number) * vote.activation(refs);
#endif
    const float step = __fdividef(r, fmaxf(own_total + r, 1e-30f)), weight = own_total * step;
    UNROLLED(e, 16) {
      own_mean[e] += step * vote.deviation[e];
      squares[e] += weight * vote.deviation[e] * vote.deviation[e];
    }
    own_total += r;
  }
#if ITERATION
  UNROLLED(e, 16) own_mean[e] += earlier.mean[e];
#endif

  float sums[17];
  UNROLLED(e, 16) sums[e] = own_total * own_mean[e];
  sums[16] = own_total;
  run_sums<TEAM, TYPES>(sums);
  const float scale = 1 / (sums[16] + EPSILON);
  UNROLLED(e, 16) {
    mean[e] = sums[e] * scale;
    squares[e] += own_total * (own_mean[e] - mean[e]) * (own_mean[e] - mean[e]);
  }
  run_sums<TEAM, TYPES>(squares);
  UNROLLED(e, 16) spread[e] = squares[e] * scale;
  return sums[16];
}

DEVICE void kernel(const Refs& refs) {
  const Parent parent(refs);
  const Stage stage(refs, parent);
  const auto cost = [&](Cost which) { return refs.costs(ITERATION, which, parent.j); };
  Scorer scorer;
  Pose spread;
  const float total = moments(refs, parent, stage, scorer.mean, spread);
  float log_spread = 0;
  UNROLLED(e, 16) log_spread += 0.5f * logf(spread[e] + cost(FLOOR));
  const float logit = cost(BIAS) - cost(GAIN) * total * (cost(UNIT_COST) + log_spread);
  scorer.prior = -softplus(-logit) - log_spread;
  if (parent.writes()) {
    parent.write(refs.fit, MEAN, scorer.mean);
    parent.write(refs.fit, SPREAD, spread);
    refs.summary(TOTAL, parent.site, parent.j) = total;
    refs.summary(LOGIT, parent.site, parent.j) = logit;
    refs.summary(PRIOR, parent.site, parent.j) = scorer.prior;
  }

#if LAST
  if (parent.writes()) {
    UNROLLED(row, 4) refs.parent_pose.write_four(scorer.mean + 4 * row, parent.site, parent.j, row);
    refs.parent_activation(parent.site, parent.j) = sigmoid(logit);
  }
#else
  scorer.set_variances(spread, cost(FLOOR));
  EACH_CHUNK(chunk, stage) {
    float largest[TURNS], weights[TURNS];
    UNROLLED(turn, TURNS) {
      const float score = scorer.score(Vote(stage, chunk, turn, scorer.mean));
      largest[turn] = lane_max<TYPES>(score);
      weights[turn] = __expf(score - largest[turn]);
    }
    sum_over_types(parent, chunk, weights, [&](int turn, int n, float sum) {
      float own = largest[0];  // Indexing by `turn` would take the array out of the registers.
      UNROLLED(other, TURNS) own = other == turn ? largest[other] : own;
      refs.shares(parent.site, parent.tile, n, 0) = own;
      refs.shares(parent.site, parent.tile, n, 1) = sum;
    });
  }
#endif
}
