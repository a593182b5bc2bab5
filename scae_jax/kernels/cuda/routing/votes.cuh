// What the kernels that compute votes share. __init__.py explains sites and tiles.

constexpr float EPSILON = 1e-9f;  // As in routing_problem.py.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr bool SMALL_SHARED_MEMORY = true;  // A T4's blocks have 64 KiB between them.
#else
constexpr bool SMALL_SHARED_MEMORY = false;
#endif
enum Cost { BIAS, GAIN, UNIT_COST, FLOOR };
enum Summary { TOTAL, LOGIT, PRIOR };
enum Fit { MEAN, SPREAD };
// Two straight lines in a vote's entries. The last iteration has no E step, and holds the centre.
enum Line { M_INTERCEPT, M_SLOPE, E_INTERCEPT, E_SLOPE, MINUS_CENTRE = E_INTERCEPT };

using Pose = float[16];

// Entry 4 i + quarter of a vote is a row of the child's pose times a column of the weights.
DEVICE int row_of(int i) { return SIDE == 4 ? 4 * i : 0; }
DEVICE int column_of(int i, int quarter) { return SIDE == 4 ? quarter : 4 * i + quarter; }

// A window is lines of LINE children each, with GAP others between them.
DEVICE int place_in_grid(int n) { return n + unsigned(n) / LINE * GAP; }

DEVICE void read_column(const Refs& refs, int tile, int n, int type, int column, float* weights) {
  UNROLLED(k, SIDE / 4) refs.weights.read_four(weights + 4 * k, tile, n, column * SIDE / 4 + k, type);
}

// Plus `start`, which costs nothing there. Explicit fmaf makes every kernel round alike, so that
// assignments sum to 1 when computed again.
DEVICE float vote_entry(const Refs& refs, const Pose pose, const float* weights, int n, int j, int i, int quarter, float start) {
#if OFFSETS
  start += refs.offsets(n, i, quarter);
#endif
#if SHIFTS
  start += refs.shifts(n, j, 4 * i + quarter);
#endif
  UNROLLED(k, SIDE) start = fmaf(pose[row_of(i) + k], weights[k], start);
  return start;
}
