// The sums over votes; vote_sums.py names the arrays. For a GRADIENT, it has both r and the
// coefficients, and leaves the line of a vote's gradient for routing_vote_gradients.cu.

DEVICE void kernel(const Refs& refs) {
  const Parent parent(refs);
  const Stage stage(refs, parent);
  const int site = parent.site, j = parent.j;
  float centre[16] = {}, coefficients[2][16] = {};
  float sums[16 * POWERS + 1] = {};  // Of r times each power of the deviations, and of r.
#if POWERS > 1
  UNROLLED(e, 16) centre[e] = refs.centre(site, j, e);
#endif
#if OVER_ENTRIES || GRADIENT
  UNROLLED(k, POWERS) UNROLLED(e, 16) coefficients[k][e] = refs.coefficients(site, k, j, e);
#endif
  EACH_CHUNK(chunk, stage) UNROLLED(turn, TURNS) {
    const Vote vote(stage, chunk, turn, centre);
    const float* d = vote.deviation;
#if OVER_CHILDREN || GRADIENT
    const float r = vote.exists ? refs.r(site, vote.n, j) : 0;
    UNROLLED(k, POWERS) UNROLLED(e, 16) sums[16 * k + e] += (k ? r * d[e] : r) * d[e];
    sums[16 * POWERS] += r;
#endif
#if OVER_ENTRIES
    float d_r = 0;
    UNROLLED(e, 16) d_r += d[e] * (POWERS > 1 ? fmaf(coefficients[1][e], d[e], coefficients[0][e]) : coefficients[0][e]);
    if (parent.exists && vote.exists) refs.d_r(site, vote.n, j) = d_r;
#endif
  }
  if (OVER_CHILDREN || GRADIENT) run_sums<TEAM, TYPES>(sums);
  if (!parent.writes()) return;
#if OVER_CHILDREN
  UNROLLED(k, POWERS) UNROLLED(e, 16) refs.d_coefficients(site, k, j, e) = sums[16 * k + e];
#endif
#if GRADIENT
  Pose lines[3];
  UNROLLED(e, 16) {
    lines[M_INTERCEPT][e] = coefficients[0][e], lines[M_SLOPE][e] = 2 * coefficients[1][e], lines[MINUS_CENTRE][e] = -centre[e];
    refs.d_centre(site, j, e) = -(lines[M_INTERCEPT][e] * sums[16 * POWERS] + lines[M_SLOPE][e] * sums[e]);
  }
  UNROLLED(part, 3) parent.write(refs.lines, part, lines[part]);
#endif
}
