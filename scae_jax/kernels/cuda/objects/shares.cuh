// A warp takes one part of one example, and its lanes share out the objects.

struct Part {
  int example, index;

  DEVICE Part() {
    const int warp = (blockIdx.x * THREADS + threadIdx.x) / WARP;
    example = warp / PARTS, index = warp % PARTS;
  }
};

#define EACH_OBJECT(k) for (int k = threadIdx.x % WARP; k < OBJECTS; k += WARP)
