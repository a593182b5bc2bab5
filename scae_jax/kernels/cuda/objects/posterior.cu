// A part's log-likelihood under all objects and the outlier component, and each object's share.

constexpr float LOG_OUTLIER = -9.2103404f;  // Its weight times its density, as in _pose_mixtures.py.

DEVICE void kernel(const Refs& refs) {
  const Part part;
  if (part.example >= EXAMPLES) return;
  float largest = LOG_OUTLIER, sum = 0;
  EACH_OBJECT(k) largest = fmaxf(largest, refs.joint(part.example, k, part.index));
  largest = lane_max<WARP>(largest);
  EACH_OBJECT(k) sum += expf(refs.joint(part.example, k, part.index) - largest);
  sum = lane_sum<WARP>(sum) + expf(LOG_OUTLIER - largest);
  EACH_OBJECT(k) refs.posterior(part.example, k, part.index) = expf(refs.joint(part.example, k, part.index) - largest) / sum;
  if (threadIdx.x % WARP == 0) refs.log_likelihood(part.example, part.index) = largest + logf(sum);
}
