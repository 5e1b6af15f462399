// Runs a grid on the processor. The threads of a block are fibres, which take turns from barrier to barrier.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "launch.h"

// All bits set are a NaN, so a read of memory that nothing wrote spoils the result.
constexpr char POISON = -1;
constexpr unsigned GUARD_BYTES = 4096;
constexpr size_t STACK_BYTES = 128 << 10;

dim3 threadIdx, blockIdx, blockDim, gridDim;
long multiply_adds;
alignas(1024) char shared_memory[MOST_SHARED_BYTES + GUARD_BYTES];

// Saves the registers that x86-64 callees keep, and goes on with another stack. swapcontext would make a system call.
extern "C" void switch_stack(void **save, void *resume);
asm(R"(
    .text
    .type switch_stack, @function
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");
constexpr int SAVED_REGISTERS = 6;

namespace {

const Thread *body;
void *scheduler;
// Null once a fibre has ended.
void *fibres[MOST_THREADS];
unsigned current;

void select_thread(unsigned index) {
    current = index;
    threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
}

void run_fibre() {
    (*body)();
    void *abandoned;
    fibres[current] = nullptr;
    switch_stack(&abandoned, scheduler);
}

// A stack from which `switch_stack` returns into `run_fibre`, aligned as after a call.
void *new_fibre(unsigned index) {
    static char *stacks = static_cast<char *>(std::aligned_alloc(4096, MOST_THREADS * STACK_BYTES));
    // Staggered, or the tops of all stacks would share a few cache sets.
    auto top = reinterpret_cast<void **>(stacks + (index + 1) * STACK_BYTES - index % 64 * 64);
    top[-2] = reinterpret_cast<void *>(run_fibre);
    return top - 2 - SAVED_REGISTERS;
}

void run_block(unsigned threads, bool has_barrier) {
    if (!has_barrier) {
        for (unsigned index = 0; index < threads; index++) {
            select_thread(index);
            (*body)();
        }
        return;
    }
    for (unsigned index = 0; index < threads; index++) fibres[index] = new_fibre(index);
    while (std::any_of(fibres, fibres + threads, [](void *fibre) { return fibre != nullptr; })) {
        for (unsigned index = 0; index < threads; index++) {
            if (!fibres[index]) continue;
            select_thread(index);
            switch_stack(&scheduler, fibres[index]);
        }
    }
}

}  // namespace

void wait_at_barrier() { switch_stack(&fibres[current], scheduler); }

bool run_grid(const Thread &thread, bool has_barrier, dim3 grid, dim3 block, unsigned shared_bytes) {
    body = &thread, gridDim = grid, blockDim = block;
    char *guard = shared_memory + shared_bytes;
    std::memset(guard, POISON, GUARD_BYTES);
    for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++) {
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
                std::memset(shared_memory, POISON, shared_bytes);
                run_block(block.x * block.y * block.z, has_barrier);
            }
        }
    }
    return std::all_of(guard, guard + GUARD_BYTES, [](char byte) { return byte == POISON; });
}
