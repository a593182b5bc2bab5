// A thread takes one pixel through all the parts. It leaves the logarithms of each channel's sum
// of weight x density, and of each group's sum of weights, for the backward kernel.

// A running sum of exp(logit), kept as a multiple of its largest term, with a weighted mean.
struct LogSum {
  float largest, sum, weighted;

  DEVICE void add(float logit, float value = 0) {
    const float ratio = __expf(-fabsf(logit - largest));
    const float kept = logit > largest ? ratio : 1, added = logit > largest ? 1 : ratio;
    sum = sum * kept + added, weighted = weighted * kept + added * value;
    largest = fmaxf(largest, logit);
  }
  DEVICE float log() const { return largest + logf(sum); }
};

DEVICE void kernel(const Refs& refs) {
  constexpr int TILES = divide_up(PIXELS, THREADS);
  const int example = blockIdx.x / TILES, index = blockIdx.x % TILES * THREADS + threadIdx.x;
  float log_prob[1] = {};
  if (index < PIXELS) {
    const Pixel pixel(refs, example, index);
    const float precision = refs.common(PRECISION), gain = refs.common(GAIN);
    const Component first = background(refs);
    LogSum joint[CHANNELS], weights[GROUPS];
    UNROLLED(c, CHANNELS) joint[c] = {first.joint(pixel, c, precision), 1, first.mean[c] - pixel.values[c]};
    UNROLLED(g, GROUPS) weights[g] = {first.logit[g], 1, 0};
    for (int m = 0; m < PARTS; ++m) {
      const Part part(refs, example, m);
      const Component next = part.component(part.sample(refs, pixel), gain);
      UNROLLED(c, CHANNELS) joint[c].add(next.joint(pixel, c, precision), next.mean[c] - pixel.values[c]);
      UNROLLED(g, GROUPS) weights[g].add(next.logit[g]);
    }
    UNROLLED(g, GROUPS) refs.log_sums(example, CHANNELS + g, index) = weights[g].log();
    UNROLLED(c, CHANNELS) {
      refs.log_sums(example, c, index) = joint[c].log();
      refs.d_image(example, index / WIDTH, index % WIDTH, c) = precision * joint[c].weighted / joint[c].sum;
      log_prob[0] += joint[c].log() - weights[group_of(c)].log();
    }
  }
  run_sums<THREADS>(log_prob);
  if (threadIdx.x == 0) refs.log_prob(example, blockIdx.x % TILES) = log_prob[0];
}
