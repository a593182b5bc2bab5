// Adds up a child's shares of a gradient. A thread takes one of the child's WIDTH numbers.

DEVICE void kernel(const Refs& refs) {
  const int index = blockIdx.x * BUSY + threadIdx.x;
  const int example = index / WIDTH / CHILDREN, child = index / WIDTH % CHILDREN;
  if (threadIdx.x >= BUSY || example >= EXAMPLES) return;
  float sum = 0;
  for (int k = 0; k < SEATS && refs.seats(child, k) >= 0; ++k) {
    const int site = example * POSITIONS + refs.seats(child, k) / WINDOW, n = refs.seats(child, k) % WINDOW;
    for (int tile = 0; tile < TILES; ++tile) sum += refs.shares(site, tile, n, index % WIDTH);
  }
  refs.combined(example * CHILDREN + child, index % WIDTH) = sum;
}
