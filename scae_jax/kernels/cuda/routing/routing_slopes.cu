// Undoes one iteration. With d = vote - mean and r = assignment x child activation, it finds the
// *slopes* of the M step,
//
//     d r = constant + the sum over entries of d (linear + quadratic d),
//
// and this window's share of each child activation's gradient, the sum of assignment x d r. It
// leaves the iteration's lines for routing_vote_gradients.cu.

// What reaches a parent from after its M step. `d_variance` leaves out the path through the log.
struct Incoming {
  Pose d_mean, d_variance;
  float d_logit, d_prior;
};

#if LAST
DEVICE Incoming incoming(const Refs& refs, const Parent& parent, const Stage&, float logit) {
  Incoming in = {};
  UNROLLED(row, 4) refs.d_parent_pose.read_four(in.d_mean + 4 * row, parent.site, parent.j, row);
  in.d_logit = refs.d_parent_activation(parent.site, parent.j) * sigmoid(logit) * sigmoid(-logit);
  return in;
}
#else
// Undoes the E step.
DEVICE Incoming incoming(const Refs& refs, const Parent& parent, const Stage& stage, float logit) {
  Pose mean, spread;
  parent.read(refs.fit, MEAN, mean);
  float sums[33] = {};  // Of d score times the deviations, their squares, and 1.
  EACH_CHUNK(chunk, stage) UNROLLED(turn, TURNS) {
    const Vote vote(stage, chunk, turn, mean);
    const float r = refs.later_assignments(parent.site, parent.tile, vote.n, parent.type) * vote.activation(refs);
    const float d_r = refs.later_d_r(parent.site, parent.tile, vote.n, parent.type);
    const float d_score = r * (d_r - refs.later_d_child(vote.number, 0));
    UNROLLED(e, 16) {
      sums[e] = fmaf(d_score, vote.deviation[e], sums[e]);
      sums[16 + e] += d_score * (vote.deviation[e] * vote.deviation[e]);
    }
    sums[32] += d_score;
  }
  run_sums<TEAM, TYPES>(sums);

  Incoming in;
  parent.read(refs.fit, SPREAD, spread);
  UNROLLED(e, 16) {
    const float precision = __fdividef(1, spread[e] + refs.costs(0, FLOOR, parent.j));
    in.d_mean[e] = precision * sums[e];
    in.d_variance[e] = 0.5f * precision * precision * sums[16 + e];
  }
  in.d_prior = sums[32];
  in.d_logit = in.d_prior * sigmoid(-logit);
  return in;
}
#endif

struct Slopes {
  Pose mean, linear, quadratic;
  float constant;
};

// Each is about the last mean, the *centre*, so that one subtraction serves all iterations.
DEVICE void write_lines(const Refs& refs, const Parent& parent, const Slopes& slopes, const Pose variance) {
  UNROLLED(quarter, 4) {
    float lines[4][4];
    UNROLLED(i, 4) {
      const int e = 4 * i + quarter;
      const float centre = refs.parent_pose(parent.site, parent.j, i, quarter), shift = centre - slopes.mean[e];
      lines[M_SLOPE][i] = 2 * slopes.quadratic[e];
      lines[M_INTERCEPT][i] = slopes.linear[e] + lines[M_SLOPE][i] * shift;
      lines[E_SLOPE][i] = __fdividef(-1, variance[e]);
      lines[E_INTERCEPT][i] = lines[E_SLOPE][i] * shift;
      if (LAST) lines[MINUS_CENTRE][i] = -centre;
    }
    UNROLLED(part, 4 - LAST) refs.lines.write_four(lines[part], parent.site, parent.tile, part, quarter, parent.type);
  }
}

DEVICE Slopes undo_fit(const Refs& refs, const Parent& parent, const Incoming& in) {
  const auto cost = [&](Cost which) { return refs.costs(ITERATION, which, parent.j); };
  const float total = refs.summary(TOTAL, parent.site, parent.j), scale = 1 / (total + EPSILON);
  const float d_log_spread = -in.d_logit * cost(GAIN) * total - in.d_prior;

  Slopes slopes;
  Pose spread, variance;
  parent.read(refs.fit, MEAN, slopes.mean);
  parent.read(refs.fit, SPREAD, spread);
  float unit_cost = cost(UNIT_COST), d_floor = 0;
  slopes.constant = 0;
  UNROLLED(e, 16) {
    variance[e] = spread[e] + cost(FLOOR);
    const float d_variance = in.d_variance[e] + __fdividef(0.5f * d_log_spread, variance[e]);
    slopes.quadratic[e] = d_variance * scale;
    // EPSILON keeps the weighted deviations from summing to exactly 0.
    slopes.linear[e] = (in.d_mean[e] - 2 * EPSILON * slopes.quadratic[e] * slopes.mean[e]) * scale;
    slopes.constant -= slopes.quadratic[e] * spread[e];
    unit_cost += 0.5f * logf(variance[e]);
    d_floor += d_variance;
  }
  slopes.constant -= in.d_logit * cost(GAIN) * unit_cost;
  if (parent.writes()) {
    write_lines(refs, parent, slopes, variance);
    refs.d_costs(parent.site, BIAS, parent.j) = in.d_logit;
    refs.d_costs(parent.site, GAIN, parent.j) = -in.d_logit * total * unit_cost;
    refs.d_costs(parent.site, UNIT_COST, parent.j) = -in.d_logit * cost(GAIN) * total;
    refs.d_costs(parent.site, FLOOR, parent.j) = d_floor;
  }
  return slopes;
}

DEVICE void kernel(const Refs& refs) {
  const Parent parent(refs);
  const Stage stage(refs, parent);
  const float logit = refs.summary(LOGIT, parent.site, parent.j);
  const Slopes slopes = undo_fit(refs, parent, incoming(refs, parent, stage, logit));
  EACH_CHUNK(chunk, stage) {
    float shares[TURNS];
    UNROLLED(turn, TURNS) {
      const Vote vote(stage, chunk, turn, slopes.mean);
      float d_r = slopes.constant;
      UNROLLED(e, 16) d_r = fmaf(vote.deviation[e], fmaf(slopes.quadratic[e], vote.deviation[e], slopes.linear[e]), d_r);
#if ITERATION
      shares[turn] = d_r * refs.assignments(parent.site, parent.tile, vote.n, parent.type);
      if (parent.exists && vote.exists) refs.d_r(parent.site, parent.tile, vote.n, parent.type) = d_r;
#else
      shares[turn] = d_r * refs.uniform(vote.number);
#endif
    }
    sum_over_types(parent, chunk, shares, [&](int, int n, float sum) { refs.shares(parent.site, parent.tile, n, 0) = sum; });
  }
}
