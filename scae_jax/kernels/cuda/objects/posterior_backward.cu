// The gradient of the joint scores, through the log-likelihood and the posterior.

DEVICE void kernel(const Refs& refs) {
  const Part part;
  if (part.example >= EXAMPLES) return;
  float expected = 0;
  EACH_OBJECT(k) expected += refs.posterior(part.example, k, part.index) * refs.d_posterior(part.example, k, part.index);
  const float common = refs.d_log_likelihood(part.example, part.index) - lane_sum<WARP>(expected);
  EACH_OBJECT(k)
    refs.d_joint(part.example, k, part.index) =
        refs.posterior(part.example, k, part.index) * (refs.d_posterior(part.example, k, part.index) + common);
}
