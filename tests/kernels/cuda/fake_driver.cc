// Stands in for libcuda.so.1, and prints what NVIDIA's bindings and our handler ask of it.
#include <cstdio>
#include <cstring>

static int initialise(unsigned) { return 0; }
static int driver_version(int* version) { return *version = 1000 * VERSION, 0; }
static int load(void** library, const char* code) {
  std::printf("loaded %.3s of CUDA %d\n", code + 1, code[8] < 8 ? 12 : 13);  // By its ABI's version.
  return *library = (void*)0x11, 0;
}
static int find(void** kernel, void* library, const char* name) {
  std::printf("found %s in %p\n", name, library);
  return *kernel = (void*)0x22, 0;
}
static int launch(void* kernel, int blocks, int y, int z, int threads, int, int, int shared, void* stream, float*** parameters) {
  std::printf("launched %p on %p: %d x %d x %d blocks of %d, %d bytes\n", kernel, stream, blocks, y, z, threads, shared);
  parameters[0][1][0] = 2 * parameters[0][0][0];
  return blocks > 3;
}
static int describe(int, const char** text) { return *text = "too many blocks", 0; }

extern "C" int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long, int* status) {
  const struct { const char* name; void* function; } known[] = {
      {"cuInit", (void*)initialise},       {"cuDriverGetVersion", (void*)driver_version},
      {"cuLibraryLoadData", (void*)load},  {"cuLibraryGetKernel", (void*)find},
      {"cuLaunchKernel", (void*)launch},   {"cuGetErrorString", (void*)describe},
      {"cuGetProcAddress", (void*)cuGetProcAddress_v2}};
  *function = nullptr;
  for (const auto& entry : known)
    if (!std::strcmp(name, entry.name)) *function = entry.function;
  if (status) *status = !*function;
  return 0;
}
extern "C" int cuDriverGetVersion(int* version) { return driver_version(version); }
