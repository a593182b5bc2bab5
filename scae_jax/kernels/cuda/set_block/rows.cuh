// A block holds HELD rows in shared memory, and takes them through the layers together.
// __init__.py says where each part of a record, and each layer's weights, start.

constexpr int HEAD_WIDTH = ALL_HEADS / HEADS, PAIRS = HEADS * ELEMENTS;
enum Projection { QUERY = 0, KEY = ALL_HEADS, VALUE = 2 * ALL_HEADS };

// Rows past the end repeat the last, and write nothing.
DEVICE bool exists(int held) { return blockIdx.x * HELD + held < ROWS; }
DEVICE int row_of(int held) { return least(blockIdx.x * HELD + held, ROWS - 1); }
DEVICE int example_of(int held) { return row_of(held) / ELEMENTS; }

// Calls visit(held, i) for every row and every i below COUNT, and waits until all are done.
template <int COUNT, class Visit> DEVICE void each(Visit visit) {
  TOGETHER(item, HELD * COUNT) visit(item / COUNT, item % COUNT);
  __syncthreads();
}

// Likewise visit(held, lane), with a warp for each row.
template <class Visit> DEVICE void each_row(Visit visit) {
  for (int held = threadIdx.x / WARP; held < HELD; held += THREADS / WARP) visit(held, threadIdx.x % WARP);
  __syncthreads();
}
#define EACH_FEATURE(i) for (int i = lane; i < FEATURES; i += WARP)

template <class Term> DEVICE float feature_sum(int lane, Term term) {
  float sum = 0;
  EACH_FEATURE(i) sum += term(i);
  return lane_sum<WARP>(sum);
}

template <int COUNT, class Term> DEVICE float sum_of(Term term) {
  float sum = 0;
#pragma unroll 8
  for (int i = 0; i < COUNT; ++i) sum += term(i);
  return sum;
}

// Multiplies the part of each record at `from` by the [IN, OUT] matrix at `start`, and calls
// visit(held, column, product). A thread takes several rows where that leaves none idle.
template <int IN, int OUT, class Records, class Weights, class Visit>
DEVICE void multiply(const Records& records, int from, const Weights& weights, int start, Visit visit) {
  constexpr int EACH = least(HELD, HELD * OUT >= 4 * THREADS ? 4 : HELD * OUT >= 2 * THREADS ? 2 : 1);
  TOGETHER(item, HELD / EACH * OUT) {
    const int first = item / OUT * EACH, column = item % OUT;
    float sums[EACH] = {};
#pragma unroll 8
    for (int i = 0; i < IN; ++i) UNROLLED(k, EACH) sums[k] += records(first + k, from + i) * weights(start + i * OUT + column);
    UNROLLED(k, EACH) visit(first + k, column, sums[k]);
  }
  __syncthreads();
}

// As `multiply`, with the bias that follows the matrix.
template <int IN, int OUT, class Records, class Visit>
DEVICE void dense(const Refs& refs, const Records& records, int from, int layer, Visit visit) {
  multiply<IN, OUT>(records, from, refs.weights, layer, [&](int held, int column, float product) {
    visit(held, column, product + refs.weights(layer + IN * OUT + column));
  });
}
