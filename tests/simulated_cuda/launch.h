// What the simulated driver and each compiled kernel share.
#pragma once

#include <functional>

struct dim3 {
    unsigned x, y, z;
};

// A kernel with its arguments copied, as the driver copies them at a launch.
using Thread = std::function<void()>;

// Each kernel's library exports one of these, as `kernel_entry`.
struct KernelEntry {
    const char *name;
    bool has_barrier;
    // From its `__launch_bounds__`; 0 if it has none.
    unsigned most_threads;
    Thread (*bind)(void **arguments);
};

// The state of the thread that is running. Blocks run one at a time, and so do their threads.
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern char shared_memory[];

// The calls of `fma` so far, which is how products and attention do their arithmetic.
extern long multiply_adds;

// Returns when every thread of the block that is still running has come this far.
void wait_at_barrier();

// Runs every block. False if one wrote beyond its shared memory.
bool run_grid(const Thread &thread, bool has_barrier, dim3 grid, dim3 block, unsigned shared_bytes);

// An H100's limit, for a kernel that opts in.
constexpr unsigned MOST_SHARED_BYTES = 232448;
constexpr unsigned MOST_THREADS = 1024;
