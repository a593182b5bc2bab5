// Joins a child's shares, each a largest score and a sum of exp(score - largest), into its
// normaliser. A thread takes one child.

DEVICE void kernel(const Refs& refs) {
  const int index = blockIdx.x * BUSY + threadIdx.x;
  const int example = index / CHILDREN, child = index % CHILDREN;
  if (threadIdx.x >= BUSY || example >= EXAMPLES) return;
  float largest = -3e38f, sum = 0;
  for (int k = 0; k < SEATS && refs.seats(child, k) >= 0; ++k) {
    const int site = example * POSITIONS + refs.seats(child, k) / WINDOW, n = refs.seats(child, k) % WINDOW;
    for (int tile = 0; tile < TILES; ++tile) {
      const float score = refs.shares(site, tile, n, 0), raised = fmaxf(largest, score);
      sum = sum * __expf(largest - raised) + refs.shares(site, tile, n, 1) * __expf(score - raised);
      largest = raised;
    }
  }
  refs.combined(example * CHILDREN + child, 0) = largest;
  refs.combined(example * CHILDREN + child, 1) = sum == 0 ? 0 : 1 / sum;  // No window may hold it.
}
