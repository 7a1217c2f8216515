// Launch a kernel on the host. Blocks run in order. The threads of a block are coroutines, each
// with its own stack, and each runs until it ends or comes to __syncthreads.
#include <cuda_on_host.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

constexpr unsigned MOST_THREADS = 1024;

using Place = void *[5];  // what __builtin_setjmp saves

struct Thread {
  bool started, finished;
  Place paused;
  char stack[1 << 15];
};

static Thread threads[MOST_THREADS];
static Place scheduler;
static Kernel *kernel;
static void **arguments;

// A sum has thousands of switches for each row, and swapcontext would make a system call for each.
[[gnu::noinline]] static void go_to(Place place) { __builtin_longjmp(place, 1); }

void __syncthreads() {
  if (!__builtin_setjmp(threads[threadIdx.x].paused)) go_to(scheduler);
}

static void serve_launches() {
  while (true) {
    kernel->run(arguments);
    threads[threadIdx.x].finished = true;
    __syncthreads();
  }
}

static void give_turn(Thread &thread) {
  if (__builtin_setjmp(scheduler)) return;
  if (thread.started) go_to(thread.paused);
  thread.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = thread.stack;
  context.uc_stack.ss_size = sizeof thread.stack;
  makecontext(&context, serve_launches, 0);
  setcontext(&context);
}

static void run_block() {
  for (unsigned k = 0; k < blockDim.x; k++) threads[k].finished = false;
  for (unsigned running = blockDim.x; running;) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) {
      Thread &thread = threads[threadIdx.x];
      if (thread.finished) continue;
      give_turn(thread);
      running -= thread.finished;
    }
  }
}

extern "C" {
dim3 threadIdx, blockIdx, blockDim, gridDim;
long launches;
bool skip_work;

// CuPy calls the rest for every operation. Written in Python, they would add to the host's time.
void *Py_BuildValue(const char *format, ...);
void *do_nothing() { return Py_BuildValue(""); }  // None
int get_device() { return 0; }

void *launch(Kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
             unsigned block_y, unsigned block_z, unsigned shared_bytes, intptr_t, void **values) {
  if (grid_y * grid_z * block_y * block_z != 1 || block_x > MOST_THREADS || shared_bytes) {
    fputs("the emulator has one-dimensional launches and static shared memory only\n", stderr);
    abort();
  }
  launches++;
  if (skip_work) return do_nothing();
  kernel = function;
  arguments = values;
  gridDim = {kernel->any_grid ? 1 : grid_x, 1, 1};
  blockDim = {kernel->any_grid ? 1 : block_x, 1, 1};
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block();
  return do_nothing();
}
}
