// Every weight's gradient is a sum, over rows, of one forward entry times one backward entry.
// A thread takes one weight over a RUN of rows.

DEVICE void kernel(const Refs& refs) {
  constexpr int GROUPS = divide_up(WEIGHTS, THREADS);
  const int run = blockIdx.x / GROUPS, weight = blockIdx.x % GROUPS * THREADS + threadIdx.x;
  if (weight >= WEIGHTS) return;
  const int source = refs.factors(0, weight), target = refs.factors(1, weight);
  float sum = 0;
#pragma unroll 8
  for (int row = run * RUN; row < least(ROWS, (run + 1) * RUN); ++row)
    sum += refs.forward(row, source) * (target < D_QKV ? refs.backward(row, target) : refs.d_qkv(row, target - D_QKV));
  refs.sums(run, weight) = sum;
}
