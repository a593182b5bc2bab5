// How a kernel goes through a parent's window.

constexpr int TEAM = TYPES * HELPERS;  // The threads of one site.
constexpr int TEAMS = THREADS / TEAM;  // Of a block. They have the same tile, and so the same weights.
// In a turn, each thread takes one vote. Two chunks of turns share the room with run_sums.
constexpr int ROOM = (SMALL_SHARED_MEMORY ? 16 : 44) * 1024 - (TEAM > WARP ? 33 * 16 * TYPES : 0);
constexpr int FITTING = SIDE == 4 ? least(ROOM / (128 * HELPERS * (TYPES + TEAMS)), divide_up(WINDOW, HELPERS)) : 1;
constexpr int TURNS = FITTING >= 8 ? 8 : FITTING >= 4 ? 4 : FITTING >= 2 ? 2 : 1;
constexpr int CHUNK = TURNS * HELPERS, CHUNKS = divide_up(WINDOW, CHUNK);

// HELPERS threads, TYPES lanes apart, share out the children of one parent. Threads past the last
// site or child repeat it, since every lane must join in the shuffles, and write nothing.
struct Parent {
  int site, tile, type, j, helper, first_child;
  bool exists;

  DEVICE Parent(const Refs& refs) {
    const int wanted = blockIdx.x / TILES * TEAMS + threadIdx.x / TEAM;
    exists = SITES % TEAMS == 0 || wanted < SITES;
    site = least(wanted, SITES - 1), tile = blockIdx.x % TILES;
    type = threadIdx.x % TYPES, helper = threadIdx.x / TYPES % HELPERS;
    j = tile * TYPES + type;
    first_child = refs.first_children(site);
  }
  DEVICE bool writes() const { return exists && helper == 0; }

  // `Entries`: a thread of routing_vote_gradients.cu finds its quarter of the 16 side by side.
  template <class Entries> DEVICE void read(const Entries& array, int which, Pose values) const {
    UNROLLED(quarter, 4) {
      float four[4];
      array.read_four(four, site, tile, which, quarter, type);
      UNROLLED(i, 4) values[4 * i + quarter] = four[i];
    }
  }
  template <class Entries> DEVICE void write(const Entries& array, int which, const Pose values) const {
    UNROLLED(quarter, 4) {
      const float four[] = {values[quarter], values[4 + quarter], values[8 + quarter], values[12 + quarter]};
      array.write_four(four, site, tile, which, quarter, type);
    }
  }
};

// The child at one place of a chunk. Its number counts through the whole batch.
struct Child {
  int n, number;
  bool exists;

  DEVICE Child(const Parent& parent, int chunk, int place) {
    exists = WINDOW % CHUNK == 0 || chunk * CHUNK + place < WINDOW;
    n = exists ? chunk * CHUNK + place : WINDOW - 1;
    number = parent.first_child + (LINE % CHUNK ? place_in_grid(n) : place_in_grid(chunk * CHUNK) + place);
  }
  template <class OfEm> DEVICE float activation(const OfEm& refs) const { return exists ? refs.activation(number) : 0; }
};

// A chunk of children in shared memory. The next one arrives while the block works on it.
struct Stage {
  static constexpr int WEIGHTS = SIDE == 4 ? CHUNK * 4 * TYPES : 1;  // In fours. Larger ones do not fit.
  Array<float, 2, WEIGHTS, 4> weights;
  Array<float, 2, TEAMS, CHUNK, 4, 4> poses;
  const Refs& refs;
  const Parent& parent;

  DEVICE Stage(const Refs& refs, const Parent& parent) : refs(refs), parent(parent) {
    SHARED(own_weights, 2, WEIGHTS, 4);
    SHARED(own_poses, 2, TEAMS, CHUNK, 4, 4);
    weights = own_weights, poses = own_poses;
  }
  DEVICE int fetch(int chunk) const {
    if constexpr (SIDE == 4) share_out<WEIGHTS, THREADS>(threadIdx.x, [&](int item) {
      const int wanted = chunk * WEIGHTS + item, last = WINDOW * 4 * TYPES - 1;
      const Array<const float, TILES, WINDOW * 4 * TYPES, 4> all{refs.weights.data};
      copy_to_shared<4>(weights.at(chunk & 1, item, 0), all.at(parent.tile, WINDOW % CHUNK ? least(wanted, last) : wanted, 0));
    });
    share_out<4 * CHUNK, TEAM>(threadIdx.x % TEAM, [&](unsigned item) {
      const float* row = refs.pose.at(Child(parent, chunk, item / 4).number, item % 4, 0);
      copy_to_shared<4>(poses.at(chunk & 1, threadIdx.x / TEAM, item / 4, item % 4, 0), row);
    });
    return chunk;
  }
  // Past the barrier, this chunk is whole, and no thread still reads the one before.
  DEVICE bool reach(int chunk) const {
    await_copies();
    __syncthreads();
    if (chunk + 1 < CHUNKS) fetch(chunk + 1);
    return chunk < CHUNKS;
  }
};

#define EACH_CHUNK(chunk, stage) _Pragma("unroll 1") for (int chunk = stage.fetch(0); stage.reach(chunk); ++chunk)

struct Vote : Child {
  Pose deviation;

  DEVICE Vote(const Stage& stage, int chunk, int turn, const Pose mean)
      : Child(stage.parent, chunk, turn * HELPERS + stage.parent.helper) {
    const Parent& parent = stage.parent;
    const int place = turn * HELPERS + parent.helper;
    float pose[16], weights[SIDE];
    UNROLLED(row, 4) stage.poses.read_four(pose + 4 * row, chunk & 1, threadIdx.x / TEAM, place, row);
    UNROLLED(quarter, 4) UNROLLED(i, 4) {
      if constexpr (SIDE == 4) stage.weights.read_four(weights, chunk & 1, (4 * place + quarter) * TYPES + parent.type);
      else read_column(stage.refs, parent.tile, n, parent.type, column_of(i, quarter), weights);
      deviation[4 * i + quarter] = vote_entry(stage.refs, pose, weights, n, parent.j, i, quarter, -mean[4 * i + quarter]);
    }
  }
};

// Sums one value of each turn over the tile's types. One thread calls write(turn, n, sum) for each.
template <class Write> DEVICE void sum_over_types(const Parent& parent, int chunk, float* values, const Write& write) {
  const int first = deal_sums<TYPES, TURNS>(values);
  UNROLLED(i, most(1, TURNS / TYPES)) {
    const Child child(parent, chunk, (first + i) * HELPERS + parent.helper);
    if (parent.exists && child.exists && parent.type < TURNS) write(first + i, child.n, values[i]);
  }
}
