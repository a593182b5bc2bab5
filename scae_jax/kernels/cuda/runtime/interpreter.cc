// A stand-in for the CUDA driver. It runs a kernel on the CPU, with each thread as a fibre.
//
// It is as unkind as a GPU may be. A warp runs alone as far as the next barrier, so a forgotten
// barrier gives a wrong answer, and shared memory is NaN at first and while a copy to it is under
// way. SCAE_THREAD_ORDER, which is forward, backward or shuffled, orders the blocks, the warps and
// the lanes. An index out of bounds, or a barrier or shuffle that some threads miss, fails the launch.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "xla/ffi/api/c_api.h"

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, MOST_SHARED_BYTES = 48 << 10, STACK_BYTES = 256 << 10;
void* const STREAM = reinterpret_cast<void*>(0x57);

enum State { AT_SHUFFLE, AT_BARRIER, DONE };

struct Copy {
  float* target;
  const float* source;
  int floats;
};

struct Fibre {
  std::vector<Copy> copies;  // Started, and not yet awaited.
  jmp_buf place;  // Jumping is much cheaper than swapcontext, which calls the system.
  std::unique_ptr<char[]> stack;
  State state;
  int shuffles;
  float offered[2];  // In turns, since a lane may offer again before its partner has read.
};

// One for each of XLA's threads, so that several devices can run at once.
struct Machine {
  Fibre fibres[MOST_THREADS];
  jmp_buf scheduler;
  void (*kernel)(void*);
  void* argument;
  int block, thread, shared_bytes;
  std::map<const void*, std::vector<float>> shared;
  std::string order, fault;
  std::minstd_rand random;
};
thread_local std::unique_ptr<Machine> owned;
thread_local Machine* machine;

void wait_as(State state) {
  Machine& m = *machine;
  m.fibres[m.thread].state = state;
  if (!_setjmp(m.fibres[m.thread].place)) _longjmp(m.scheduler, 1);
}

[[noreturn]] void fail_thread(const std::string& fault) {
  Machine& m = *machine;
  m.fault = fault + " in thread " + std::to_string(m.thread) + " of block " + std::to_string(m.block);
  _longjmp(m.scheduler, 1);
}

void run_fibre() {
  while (true) {
    machine->kernel(machine->argument);
    wait_as(DONE);
  }
}

void resume(Machine& m, int thread) {
  m.thread = thread;
  if (_setjmp(m.scheduler)) return;
  Fibre& fibre = m.fibres[thread];
  if (fibre.stack) _longjmp(fibre.place, 1);
  fibre.stack.reset(new char[STACK_BYTES]);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fibre.stack.get();
  start.uc_stack.ss_size = STACK_BYTES - 192 * (thread % 64);  // Spreads them over the cache.
  start.uc_link = nullptr;
  makecontext(&start, run_fibre, 0);
  setcontext(&start);
}

std::vector<int> in_order(Machine& m, int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (m.order == "backward") std::reverse(order.begin(), order.end());
  if (m.order == "shuffled") std::shuffle(order.begin(), order.end(), m.random);
  return order;
}

bool in_step(Machine& m, int first, int count) {
  const auto differs = [&](const Fibre& fibre) { return fibre.state != m.fibres[first].state; };
  if (m.fault.empty() && std::any_of(m.fibres + first, m.fibres + first + count, differs))
    m.fault = "some threads of block " + std::to_string(m.block) + " miss a barrier or a shuffle";
  return m.fault.empty();
}

bool run_block(Machine& m, int threads) {
  m.shared.clear();
  m.shared_bytes = 0;
  for (int thread = 0; thread < threads; ++thread) m.fibres[thread].shuffles = 0, m.fibres[thread].copies.clear();
  do {
    for (int warp : in_order(m, threads / WARP)) {
      const std::vector<int> lanes = in_order(m, WARP);
      do {
        for (int lane : lanes)
          if (m.fault.empty()) resume(m, warp * WARP + lane);
        if (!in_step(m, warp * WARP, WARP)) return false;
      } while (m.fibres[warp * WARP].state == AT_SHUFFLE);
    }
    if (!in_step(m, 0, threads)) return false;
  } while (m.fibres[0].state == AT_BARRIER);
  return true;
}

}  // namespace

extern "C" {

struct Index { int x; };
Index thread_index() { return {machine->thread}; }
Index block_index() { return {machine->block}; }

void __syncthreads() { wait_as(AT_BARRIER); }

float __shfl_xor_sync(unsigned, float value, int step) {
  Machine& m = *machine;
  const int thread = m.thread, turn = m.fibres[thread].shuffles++ % 2;
  m.fibres[thread].offered[turn] = value;
  wait_as(AT_SHUFFLE);
  return m.fibres[thread ^ step].offered[turn];
}

float* shared_memory(const void* declaration, int floats) {
  const auto [entry, is_new] = machine->shared.try_emplace(declaration, floats, NAN);
  if (is_new && (machine->shared_bytes += 4 * floats) > MOST_SHARED_BYTES)
    fail_thread("too much shared memory");
  return entry->second.data();
}

void start_copy(float* target, const float* source, int floats) {
  if ((uintptr_t(target) | uintptr_t(source)) % (4 * floats)) fail_thread("a copy is not aligned");
  std::fill_n(target, floats, NAN);
  machine->fibres[machine->thread].copies.push_back({target, source, floats});
}

void await_copies() {
  std::vector<Copy>& copies = machine->fibres[machine->thread].copies;
  for (const Copy& copy : copies) std::copy_n(copy.source, copy.floats, copy.target);
  copies.clear();
}

void out_of_bounds(int index, int size) {
  fail_thread("index " + std::to_string(index) + " is outside an axis of " + std::to_string(size));
}

// With the arguments of cuLaunchKernel.
int launch(void (*kernel)(void*), int blocks, int, int, int threads, int, int, int, void* stream,
           void** parameters, void**) {
  if (!owned) owned = std::make_unique<Machine>();
  Machine& m = *(machine = owned.get());
  const char* order = std::getenv("SCAE_THREAD_ORDER");
  m.order = order ? order : "shuffled";
  m.kernel = kernel, m.argument = parameters[0];
  m.random.seed();
  m.fault.clear();
  if (m.order != "forward" && m.order != "backward" && m.order != "shuffled")
    m.fault = "SCAE_THREAD_ORDER must be forward, backward or shuffled";
  if (stream != STREAM || blocks < 1 || threads < 1 || threads > MOST_THREADS || threads % WARP)
    m.fault = "its stream or its sizes are invalid";
  if (!m.fault.empty()) return 1;
  for (int block : in_order(m, blocks)) {
    m.block = block;
    if (!run_block(m, threads)) {
      for (Fibre& fibre : m.fibres) fibre.stack.reset();  // They stopped in mid-kernel.
      return 1;
    }
  }
  return 0;
}

// With the arguments of cuGetErrorString.
int describe(int, const char** text) {
  *text = machine->fault.c_str();
  return 0;
}

// XLA's CPU backend has no streams, so the GPU's handler gets a frame that pretends to.
XLA_FFI_Error* with_stream(XLA_FFI_CallFrame* frame, XLA_FFI_Handler* handler) {
  if (frame->extension_start) return handler(frame);
  XLA_FFI_Api api = *frame->api;
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* request) -> XLA_FFI_Error* {
    request->stream = STREAM;
    return nullptr;
  };
  XLA_FFI_CallFrame pretence = *frame;
  pretence.api = &api;
  return handler(&pretence);
}

}  // extern "C"
