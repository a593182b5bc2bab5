// What every kernel can use. program.py defines THREADS before it, and the options and Refs after.

#define DEVICE __device__ __forceinline__
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
// The block's threads share out the values of i.
#define TOGETHER(i, count) for (int i = threadIdx.x; i < (count); i += THREADS)

#ifndef INTERPRETED
#define SHARED(name, ...)                                                  \
  __shared__ __align__(16) float name##_data[Array<float, __VA_ARGS__>::SIZE]; \
  const Array<float, __VA_ARGS__> name{name##_data}
DEVICE int checked(int index, int) { return index; }

// From sm_80 on, the thread goes on while the floats travel. They are there once it has called
// await_copies, and other threads see them after a barrier that follows that.
template <int FLOATS> DEVICE void copy_to_shared(float* target, const float* source) {
  static_assert(FLOATS == 1 || FLOATS == 4);
#if __CUDA_ARCH__ >= 800
  const unsigned address = __cvta_generic_to_shared(target);
  const auto origin = __cvta_generic_to_global(source);
  if constexpr (FLOATS == 4) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(origin) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(origin) : "memory");
#else
  if constexpr (FLOATS == 4) *(float4*)target = __ldg((const float4*)source);
  else *target = __ldg(source);
#endif
}
DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
#endif

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

DEVICE constexpr int least(int a, int b) { return a < b ? a : b; }
DEVICE constexpr int most(int a, int b) { return a > b ? a : b; }
DEVICE constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
DEVICE int warp_in_grid() { return blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP; }

// Inputs go through the read-only cache, which also lets the compiler move loads past stores.
template <class T> DEVICE T element(const T* address) { return __ldg(address); }
template <class T> DEVICE T& element(T* address) { return *address; }
DEVICE float4 four_at(const float* address) { return __ldg((const float4*)address); }
DEVICE float4& four_at(float* address) { return *(float4*)address; }

// Row-major memory whose shape is its type. The interpreter checks every index.
template <class T, int... Sizes> struct Array {
  static constexpr int SIZE = (Sizes * ... * 1);
  T* data;

  template <class... Indices> DEVICE T* at(Indices... indices) const {
    int offset = 0;
    ((offset = offset * Sizes + checked(indices, Sizes)), ...);
    return data + offset;
  }
  template <class... Indices> DEVICE decltype(auto) operator()(Indices... indices) const {
    return element(at(indices...));
  }
  // A whole last axis of four, in one access.
  template <class... Indices> DEVICE void read_four(float* values, Indices... indices) const {
    const float4 four = four_at(start_of_four(indices...));
    values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
  }
  template <class... Indices> DEVICE void write_four(const float* values, Indices... indices) const {
    four_at(start_of_four(indices...)) = float4{values[0], values[1], values[2], values[3]};
  }
  template <class... Indices> DEVICE T* start_of_four(Indices... indices) const {
    constexpr int sizes[] = {Sizes...};
    static_assert(sizes[sizeof...(Sizes) - 1] == 4, "The last axis must have four entries.");
    return at(indices..., 0);
  }
};

// Over each aligned run of LANES threads, of those STRIDE apart. The whole warp must call these.
template <int LANES, int STRIDE = 1> DEVICE float lane_sum(float value) {
#pragma unroll
  for (int step = STRIDE; step < LANES; step *= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

template <int LANES> DEVICE float lane_max(float value) {
#pragma unroll
  for (int step = 1; step < LANES; step *= 2)
    value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// As lane_sum, of COUNT values, which it deals out: a thread is left with the sums of
// most(1, COUNT / LANES) of them, from the returned index on. Each round halves the shuffles.
template <int LANES, int COUNT, int STEP = 1> DEVICE int deal_sums(float* values) {
  if constexpr (STEP == LANES || COUNT == 1) {
    values[0] = lane_sum<LANES, STEP>(values[0]);
    return 0;
  } else {
    const bool upper = threadIdx.x & STEP;
    UNROLLED(i, COUNT / 2) {
      const float low = values[i], high = values[COUNT / 2 + i];
      values[i] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, STEP);
    }
    return upper * (COUNT / 2) + deal_sums<LANES, COUNT / 2, 2 * STEP>(values);
  }
}

// As lane_sum, of several values, for runs up to a block long. The whole block must call it.
template <int SPAN, int STRIDE = 1, int COUNT> DEVICE void run_sums(float (&values)[COUNT]) {
  UNROLLED(i, COUNT) values[i] = lane_sum<least(SPAN, WARP), STRIDE>(values[i]);
  if constexpr (SPAN > WARP) {
    SHARED(of_warps, THREADS / WARP, COUNT, STRIDE);
    const int lane = threadIdx.x % WARP, first_warp = threadIdx.x / SPAN * (SPAN / WARP);
    if (lane < STRIDE) UNROLLED(i, COUNT) of_warps(threadIdx.x / WARP, i, lane) = values[i];
    __syncthreads();
    UNROLLED(i, COUNT) {
      values[i] = 0;
      UNROLLED(warp, SPAN / WARP) values[i] += of_warps(first_warp + warp, i, lane % STRIDE);
    }
    __syncthreads();  // Before another call overwrites them.
  }
}

// SPAN threads, of which this is number `own`, share out COUNT items, with no loop left to run.
template <int COUNT, int SPAN, class Work> DEVICE void share_out(int own, const Work& work) {
  UNROLLED(round, divide_up(COUNT, SPAN)) {
    if ((round + 1) * SPAN <= COUNT || round * SPAN + own < COUNT) work(round * SPAN + own);
  }
}

DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
DEVICE float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
