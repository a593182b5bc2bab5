// Turns an object's outputs into votes, and scores each against the pose of its part.

DEVICE void kernel(const Refs& refs) {
  if (warp_in_grid() >= OBJECTS * EXAMPLES) return;
  const Object object(refs);
  float squares = 0;
  for (int n = threadIdx.x % WARP; n < VOTES; n += WARP) {
    const Vote vote(refs, object, n);
    const float log_density = -0.5f * vote.distance / (vote.scale * vote.scale) - 6 * (logf(vote.scale) + HALF_LOG_TWO_PI);
    refs.joint(object.example, object.index, n) = (vote.presence < NEGLIGIBLE ? LOG_OF_ZERO : logf(vote.presence)) + log_density;
    refs.vote_presence(object.example, object.index, n) = vote.presence;
    UNROLLED(e, 6) squares += vote.deformation[e] * vote.deformation[e];
  }
  squares = lane_sum<WARP>(squares);
  if (threadIdx.x % WARP == 0) refs.deformation(object.example, object.index) = squares / 2;
}
