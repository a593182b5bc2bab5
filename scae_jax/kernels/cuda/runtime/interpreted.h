// The parts of CUDA that our kernels use, for an ordinary C++ compiler. See interpreter.cc.

#define INTERPRETED
#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)

struct Index { int x; };
struct float4 { float x, y, z, w; };

extern "C" {
Index thread_index() __attribute__((const));
Index block_index() __attribute__((const));
void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int step);
float* shared_memory(const void* declaration, int floats);
void start_copy(float* target, const float* source, int floats);
void await_copies();
[[noreturn]] void out_of_bounds(int index, int size);
float expf(float), logf(float), log1pf(float), tanhf(float), sqrtf(float);
}
#define threadIdx thread_index()
#define blockIdx block_index()

#define SHARED(name, ...)          \
  static char name##_declaration; \
  const Array<float, __VA_ARGS__> name{shared_memory(&name##_declaration, Array<float, __VA_ARGS__>::SIZE)}

template <int FLOATS> __forceinline__ void copy_to_shared(float* target, const float* source) {
  start_copy(target, source, FLOATS);
}

__forceinline__ int checked(int index, int size) {
  if (unsigned(index) >= unsigned(size)) out_of_bounds(index, size);
  return index;
}

#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define ceilf __builtin_ceilf
#define fmaf __builtin_fmaf
#define __expf expf
// As on a GPU, a NaN loses to a number.
__forceinline__ float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
__forceinline__ float fminf(float a, float b) { return a < b || b != b ? a : b; }
__forceinline__ float __fdividef(float a, float b) { return a / b; }
__forceinline__ float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> __forceinline__ T __ldg(const T* address) { return *address; }
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = __builtin_sin(3.141592653589793 * x), *cosine = __builtin_cos(3.141592653589793 * x);
}
