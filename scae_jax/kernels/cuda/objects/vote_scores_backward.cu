// The gradients of an object's outputs, and this example's share of those of their offsets.

DEVICE void kernel(const Refs& refs) {
  if (warp_in_grid() >= OBJECTS * EXAMPLES) return;
  const Object object(refs);
  const auto write = [&](int column, float d_output, float d_offset) {
    refs.d_outputs(object.index, object.example, column) = d_output;
    refs.d_offsets(object.index, object.example, column) = d_offset;
  };
  const float d_deformation = refs.d_deformation(object.example, object.index);
  float sums[7] = {}, d_params[6];  // Of the object's six entries, and the log of its presence.
  for (int n = threadIdx.x % WARP; n < VOTES; n += WARP) {
    const Vote vote(refs, object, n);
    const float d_joint = refs.d_joint(object.example, object.index, n), precision = 1 / (vote.scale * vote.scale);
    const float d_scale = d_joint * (vote.distance * precision - 6) / vote.scale * sigmoid(vote.raw_scale);
    const float d_log_presence = refs.d_vote_presence(object.example, object.index, n) * vote.presence +
                                 (vote.presence < NEGLIGIBLE ? 0 : d_joint);
    const float d_logit = d_log_presence * sigmoid(-vote.logit);
    write(SCALES + n, d_scale, d_scale);
    write(VOTE_LOGITS + n, d_logit, d_logit);
    sums[6] += d_log_presence;

    float d_inner[6] = {};
    UNROLLED(row, 2) UNROLLED(column, 3) {
      const float d_vote = d_joint * precision * vote.error[3 * row + column];
      UNROLLED(k, 2) {
        sums[3 * row + k] += d_vote * vote.to_object.entries[3 * k + column];
        d_inner[3 * k + column] += d_vote * object.to_viewer.entries[3 * row + k];
      }
      if (column == 2) sums[3 * row + 2] += d_vote;
    }
    vote.to_object.backward(d_inner, d_params);
    UNROLLED(e, 6)
      write(e * VOTES + n, DEFORMATIONS ? d_params[e] + d_deformation * vote.deformation[e] : 0, d_params[e]);
  }

  run_sums<WARP>(sums);
  if (threadIdx.x % WARP) return;
  object.to_viewer.backward(sums, d_params);
  UNROLLED(e, 6) write(OBJECT_POSE + e, d_params[e], d_params[e]);
  const float d_logit = sums[6] * sigmoid(-object.logit);
  write(OBJECT_LOGIT, d_logit, d_logit);
}
