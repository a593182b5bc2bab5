// Adds up each vote's gradient over the iterations, and passes it to the weights and the poses:
//
//     d vote = the sum of r x the M step's line, and of d score x the E step's line.
//
// With HAS_R, it serves routing_sums.cu: there is one line, and each vote's r is given.
// A thread takes a quarter of the entries of one parent type's votes from HELD children, and
// keeps their weights' gradient in registers over a RUN of sites. A pose's gradient is a sum over
// parent types, so the threads trade the votes' gradients through shared memory for that.

constexpr int COLUMNS = 4 * TYPES;  // The threads that hold the same children.
constexpr int CHILDREN = THREADS / COLUMNS * HELD;  // Of a block.
constexpr int GROUPS = divide_up(WINDOW, CHILDREN);
constexpr int SLOTS = SIDE == 4 ? 4 : 64;  // The weights behind a quarter of a vote.
constexpr int E_STEPS = ITERATIONS - 1;
constexpr int OF_CHILD = divide_up(2 + E_STEPS, 4), OF_VOTE = most(1, divide_up(E_STEPS, 2));  // In fours.
constexpr bool STAGES_WEIGHTS = SIDE == 4 && !SMALL_SHARED_MEMORY;

// A block's children in shared memory. The next site's arrive while it finishes one's.
struct Stage {
  Array<float, STAGES_WEIGHTS ? CHILDREN : 1, COLUMNS, 4> weights;
  Array<float, CHILDREN, 4, 4> poses;
  Array<float, CHILDREN, OF_CHILD, 4> of_child;  // Its activation, first r and later d childs.
  Array<float, CHILDREN * TYPES, OF_VOTE, 4> of_vote;  // Each later assignment, with its d r.
  const Refs& refs;
  int tile, first;

  DEVICE Stage(const Refs& refs) : refs(refs), tile(blockIdx.x / GROUPS % TILES), first(blockIdx.x % GROUPS * CHILDREN) {
    SHARED(own_weights, STAGES_WEIGHTS ? CHILDREN : 1, COLUMNS, 4);
    SHARED(own_poses, CHILDREN, 4, 4);
    SHARED(own_of_child, CHILDREN, OF_CHILD, 4);
    SHARED(own_of_vote, CHILDREN * TYPES, OF_VOTE, 4);
    weights = own_weights, poses = own_poses, of_child = own_of_child, of_vote = own_of_vote;
    if constexpr (STAGES_WEIGHTS) TOGETHER(item, CHILDREN * COLUMNS) {
      const float* four = refs.weights.at(tile, n_of(item / COLUMNS), item % COLUMNS / TYPES, item % TYPES, 0);
      copy_to_shared<4>(weights.at(item / COLUMNS, item % COLUMNS, 0), four);
    }
  }
  // Threads past the window's end repeat its last child, and write nothing.
  DEVICE bool exists(int child) const { return WINDOW % CHILDREN == 0 || first + child < WINDOW; }
  DEVICE int n_of(int child) const { return exists(child) ? first + child : WINDOW - 1; }
  DEVICE int j_of(int column) const { return tile * TYPES + column % TYPES; }

  DEVICE void fetch(int site) const {
    share_out<4 * CHILDREN, THREADS>(threadIdx.x, [&](unsigned item) {
      const int child = item / 4, number = refs.first_children(site) + place_in_grid(n_of(child));
      copy_to_shared<4>(poses.at(child, item % 4, 0), refs.pose.at(number, item % 4, 0));
#if !HAS_R
      if (item % 4 == 0) UNROLLED(i, 2 + E_STEPS)
        copy_to_shared<1>(of_child.at(child, i / 4, i % 4), refs.of_child[i].at(number, 0));
#endif
    });
    share_out<CHILDREN * TYPES, THREADS>(threadIdx.x, [&](unsigned item) {
#if HAS_R
      copy_to_shared<1>(of_vote.at(item, 0, 0), refs.r.at(site, n_of(item / TYPES), j_of(item)));
#elif ITERATIONS > 1
      UNROLLED(i, 2 * E_STEPS)
        copy_to_shared<1>(of_vote.at(item, i / 4, i % 4), refs.of_vote[i].at(site, tile, n_of(item / TYPES), item % TYPES));
#endif
    });
  }
  // Those behind entry i of a column's quarter.
  DEVICE void read_weights(int child, int column, int i, float* values) const {
    if constexpr (STAGES_WEIGHTS) weights.read_four(values, child, column);
    else read_column(refs, tile, n_of(child), column % TYPES, column_of(i, column / TYPES), values);
  }
};

// Of one parent, for a quarter of its entries.
struct Lines {
  float of[ITERATIONS][4][4];

  DEVICE void read(const Stage& stage, int site, int column) {
    const Refs& refs = stage.refs;
#if ITERATIONS > 1
    UNROLLED(t, E_STEPS) UNROLLED(part, 4) refs.lines[t].read_four(of[t][part], site, stage.tile, part, column / TYPES, column % TYPES);
#endif
    UNROLLED(part, 3) refs.last_lines.read_four(of[E_STEPS][part], site, stage.tile, part, column / TYPES, column % TYPES);
  }
  DEVICE float at(int t, Line intercept, int i, float vote) const { return fmaf(of[t][intercept + 1][i], vote, of[t][intercept][i]); }
};

DEVICE void vote_gradient(const Stage& stage, const Lines& lines, const Pose pose, int child, int column, float* d_vote) {
  float of_child[4 * OF_CHILD], of_vote[4 * OF_VOTE], weights[SIDE];
  UNROLLED(four, OF_CHILD) stage.of_child.read_four(of_child + 4 * four, child, four);
  UNROLLED(four, OF_VOTE) stage.of_vote.read_four(of_vote + 4 * four, child * TYPES + column % TYPES, four);
  UNROLLED(i, 4) {
    stage.read_weights(child, column, i, weights);
    const float vote = vote_entry(stage.refs, pose, weights, stage.n_of(child), stage.j_of(column), i, column / TYPES, lines.of[E_STEPS][MINUS_CENTRE][i]);
    d_vote[i] = (HAS_R ? of_vote[0] : of_child[1]) * lines.at(0, M_INTERCEPT, i, vote);
    UNROLLED(t, E_STEPS) {
      const float r = of_vote[2 * t] * of_child[0], d_score = r * (of_vote[2 * t + 1] - of_child[2 + t]);
      d_vote[i] += d_score * lines.at(t, E_INTERCEPT, i, vote);
      d_vote[i] += r * lines.at(t + 1, M_INTERCEPT, i, vote);
    }
  }
}

// SLICES threads share out the COLUMNS of each child.
template <class Traded> DEVICE void pose_gradients(const Stage& stage, const Traded& traded, int site) {
  constexpr int SLICES = most(1, least(WARP, THREADS / CHILDREN));
  share_out<CHILDREN * SLICES, THREADS>(threadIdx.x, [&](unsigned item) {
    const int child = item / SLICES, slice = item % SLICES;
    Pose d_pose = {};
#pragma unroll 2  // More would take registers from the kernel's sums.
    for (int round = 0; round < COLUMNS / SLICES; ++round) {
      float d_vote[4], weights[SIDE];
      traded.read_four(d_vote, child, round * SLICES + slice);
      UNROLLED(i, 4) {
        stage.read_weights(child, round * SLICES + slice, i, weights);
        UNROLLED(k, SIDE) d_pose[row_of(i) + k] += d_vote[i] * weights[k];
      }
    }
    const int first = deal_sums<SLICES, 16>(d_pose);
    if (slice < 16 && stage.exists(child))
      UNROLLED(i, most(1, 16 / SLICES)) stage.refs.shares(site, stage.tile, stage.first + child, first + i) = d_pose[i];
  });
}

DEVICE void kernel(const Refs& refs) {
  SHARED(traded, CHILDREN, COLUMNS, 4);
  const Stage stage(refs);
  const int run = blockIdx.x / GROUPS / TILES, end = least(SITES, (run + 1) * RUN);
  const int column = threadIdx.x % COLUMNS, first_held = threadIdx.x / COLUMNS * HELD;

  float d_weights[HELD][SLOTS] = {}, d_shifts[HELD][4] = {};
  Lines lines;
  int site = run * RUN;
  stage.fetch(site);
  lines.read(stage, site, column);
  do {
    await_copies();
    __syncthreads();
    UNROLLED(held, HELD) {
      float pose[16], d_vote[4];
      UNROLLED(row, 4) stage.poses.read_four(pose + 4 * row, first_held + held, row);
      vote_gradient(stage, lines, pose, first_held + held, column, d_vote);
      traded.write_four(d_vote, first_held + held, column);
      UNROLLED(i, 4) UNROLLED(k, SIDE) d_weights[held][(i * SIDE + k) % SLOTS] += d_vote[i] * pose[row_of(i) + k];
      if (SHIFTS) UNROLLED(i, 4) d_shifts[held][i] += d_vote[i];
    }
    __syncthreads();
    if (site + 1 < end) stage.fetch(site + 1);
    lines.read(stage, least(site + 1, end - 1), column);
    pose_gradients(stage, traded, site);
  } while (++site < end);

  UNROLLED(held, HELD) UNROLLED(four, SLOTS / 4) {
    const int place = column_of(4 * four / SIDE, column / TYPES) * SIDE / 4 + four % (SIDE / 4);
    if (stage.exists(first_held + held))
      refs.d_weights.write_four(d_weights[held] + 4 * four, run, stage.tile, stage.first + first_held + held, place, column % TYPES);
  }
#if SHIFTS
  UNROLLED(held, HELD) UNROLLED(i, 4) if (stage.exists(first_held + held))
    refs.d_shifts(run, stage.first + first_held + held, stage.j_of(column), 4 * i + column / TYPES) = d_shifts[held][i];
#endif
}
