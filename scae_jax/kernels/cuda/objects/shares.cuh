// A warp takes one part of one example, and its lanes share out the objects.

struct Part {
  int example, index;

  DEVICE Part() : example(warp_in_grid() / PARTS), index(warp_in_grid() % PARTS) {}
};

#define EACH_OBJECT(k) for (int k = threadIdx.x % WARP; k < OBJECTS; k += WARP)
