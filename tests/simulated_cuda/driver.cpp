// Stands in for libcuda, with an H100's limits. It is test code, and shows neither speed nor races between blocks.
//
// Work is queued, and runs only when the host waits for it, so a result that is read too early is wrong here too.
// Variables: SIMULATED_DRIVER (13000), SIMULATED_GPUS (1), SIMULATED_CARD (90), SIMULATED_COUNTS (a file for the totals),
// and SIMULATED_STATED_MIB (8192; the memory by which buffers are sized). SIMULATED_LOST_LAUNCH and
// SIMULATED_LOST_DOWNLOAD name one, counted from 1, that silently does nothing.

#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "launch.h"

using Work = std::function<void()>;

struct CUgraphNode_st {
    CUgraphNodeType type;
    Work work;
};
struct CUgraph_st {
    std::vector<CUgraphNode_st> nodes;
    bool is_invalidated = false;
};
struct CUgraphExec_st {
    std::shared_ptr<std::vector<CUgraphNode_st>> nodes;
};
struct CUstream_st {
    CUgraph_st *capture = nullptr;
};
struct CUevent_st {
    bool is_captured = false;
};
struct CUctx_st {};
struct CUfunc_st {
    const KernelEntry *entry;
    // More than this needs cuFuncSetAttribute.
    int most_shared_bytes = 48 << 10;
};
struct CUmod_st {
    CUfunc_st function;
};

namespace {

int setting(const char *name, int usual) { return std::getenv(name) ? std::atoi(std::getenv(name)) : usual; }

constexpr size_t MEMORY_BYTES = 8ul << 30, PAGE = 4096, GUARD_BYTES = 1 << 20, ALIGNMENT = 512;

// Memory that ends at pages which cannot be touched, so that an overrun stops the process.
class Heap {
  public:
    size_t used = 0;

    char *allocate(size_t bytes) {
        size_t padded = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, usable = (padded + PAGE - 1) / PAGE * PAGE;
        auto pages = static_cast<char *>(mmap(nullptr, usable + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        if (pages == MAP_FAILED) return nullptr;
        mprotect(pages + GUARD_BYTES, usable, PROT_READ | PROT_WRITE);
        char *start = pages + GUARD_BYTES + usable - padded;
        // NaN, in as much as the tests use of one of CubeCL's pages.
        std::memset(start, 0xff, std::min<size_t>(bytes, 64 << 20));
        blocks[start] = {bytes, pages, usable + 2 * GUARD_BYTES};
        used += bytes;
        return start;
    }

    bool holds(const void *from, size_t bytes) const {
        auto start = static_cast<const char *>(from);
        auto block = blocks.upper_bound(start);
        return block != blocks.begin() && (--block, start + bytes <= block->first + block->second.bytes);
    }

    // The memory counts as free at once. The work that is returned unmaps it; it is empty for an unknown address.
    Work release(const void *start) {
        auto block = blocks.extract(static_cast<const char *>(start));
        if (!block) return {};
        used -= block.mapped().bytes;
        return [freed = block.mapped()] { munmap(freed.pages, freed.mapped_bytes); };
    }

  private:
    struct Block {
        size_t bytes;
        char *pages;
        size_t mapped_bytes;
    };
    std::map<const char *, Block> blocks;
};

// Never destroyed: the backend's threads may call in while the process exits.
struct State {
    std::mutex mutex;
    Heap device, pinned;
    // One order for all streams, which is one that events allow.
    std::vector<Work> queued;
    std::vector<CUgraph> captures;
    // As on a card, a fault in a kernel spoils every later call.
    CUresult fault = CUDA_SUCCESS;
    long launches = 0, replays = 0, downloads = 0;
} &state = *new State;

#define LOCKED std::lock_guard lock(state.mutex)

char *host(CUdeviceptr pointer) { return reinterpret_cast<char *>(pointer); }

bool is_capturing(CUstream stream) { return stream && stream->capture; }

CUresult submit(CUstream stream, CUgraphNodeType type, Work work) {
    if (!is_capturing(stream)) {
        state.queued.push_back(std::move(work));
        return state.fault;
    }
    stream->capture->nodes.push_back({type, std::move(work)});
    return stream->capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult run_queued() {
    for (const Work &work : std::exchange(state.queued, {})) work();
    return state.fault;
}

// CubeCL captures in the global mode, in which a forbidden call on any thread spoils the capture.
CUresult spoil_captures() {
    for (CUgraph graph : state.captures) graph->is_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult allocate(CUdeviceptr *pointer, size_t bytes) {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > MEMORY_BYTES - state.device.used) return CUDA_ERROR_OUT_OF_MEMORY;
    *pointer = reinterpret_cast<CUdeviceptr>(state.device.allocate(bytes));
    return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult release_now(Heap &heap, const void *start) {
    if (!state.captures.empty()) return spoil_captures();
    Work unmap = heap.release(start);
    if (!unmap) return CUDA_ERROR_INVALID_VALUE;
    state.queued.push_back(unmap);
    return run_queued();
}

struct Rows {
    char *start;
    size_t pitch;
    bool is_device;
};

CUresult copy(Rows to, Rows from, size_t width, size_t height, CUstream stream) {
    if (width == 0 || height == 0) return CUDA_SUCCESS;
    auto extent = [=](Rows rows) { return (height - 1) * rows.pitch + width; };
    auto is_pageable = [=](Rows rows) { return !rows.is_device && !state.pinned.holds(rows.start, extent(rows)); };
    for (Rows rows : {to, from}) {
        if (rows.pitch < width || (rows.is_device && !state.device.holds(rows.start, extent(rows)))) {
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    // Pageable memory is read before the call returns, and written before it returns. Pinned memory is not.
    std::shared_ptr<std::vector<char>> staged;
    if (is_pageable(from) && !is_capturing(stream)) {
        staged = std::make_shared<std::vector<char>>(from.start, from.start + extent(from));
        from.start = staged->data();
    }
    CUresult result = submit(stream, CU_GRAPH_NODE_TYPE_MEMCPY, [to, from, width, height, staged] {
        if (!to.is_device && ++state.downloads == setting("SIMULATED_LOST_DOWNLOAD", 0)) return;
        for (size_t row = 0; row < height; row++) std::memmove(to.start + row * to.pitch, from.start + row * from.pitch, width);
    });
    return is_pageable(to) && !is_capturing(stream) ? run_queued() : result;
}

template <class T> CUresult give(T *to, T value) {
    *to = value;
    return CUDA_SUCCESS;
}

__attribute__((destructor)) void write_counts() {
    const char *path = std::getenv("SIMULATED_COUNTS");
    if (FILE *file = path ? std::fopen(path, "w") : nullptr) {
        std::fprintf(file, "{\"launches\": %ld, \"replays\": %ld, \"downloads\": %ld, \"multiply_adds\": %ld}\n",
                     state.launches, state.replays, state.downloads, multiply_adds);
        std::fclose(file);
    }
}

}  // namespace

// The names and types below are checked against NVIDIA's header, which also gives them C linkage and their versions.

CUresult cuDriverGetVersion(int *version) { return give(version, setting("SIMULATED_DRIVER", 13000)); }
CUresult cuInit(unsigned) { return setting("SIMULATED_GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuGetErrorName(CUresult, const char **name) { return give(name, "SIMULATED_ERROR"); }
CUresult cuGetErrorString(CUresult, const char **text) { return give(text, "an error of the simulated driver"); }

CUresult cuDeviceGetCount(int *count) { return give(count, setting("SIMULATED_GPUS", 1)); }
CUresult cuDeviceGet(CUdevice *device, int index) { return give(device, index); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return give(bytes, size_t(setting("SIMULATED_STATED_MIB", 8192)) << 20); }
CUresult cuDeviceGetLuid(char *, unsigned *, CUdevice) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDeviceGetPCIBusId(char *, int, CUdevice) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    std::snprintf(name, size, "Simulated driver");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, setting("SIMULATED_CARD", 90) / 10);
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, setting("SIMULATED_CARD", 90) % 10);
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return give<int>(value, MOST_THREADS);
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return give(value, 64);
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return give(value, INT32_MAX);
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return give(value, 65535);
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give<int>(value, MOST_SHARED_BYTES);
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 132);
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return give(value, 32);
        default: return give(value, 0);
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return give(context, new CUctx_st); }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) { return give(least, 0), give(greatest, -5); }

CUresult cuStreamCreate(CUstream *stream, unsigned) { return give(stream, new CUstream_st); }
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }
CUresult cuStreamDestroy(CUstream stream) { return delete stream, CUDA_SUCCESS; }

CUresult cuStreamSynchronize(CUstream stream) {
    LOCKED;
    return is_capturing(stream) ? spoil_captures() : run_queued();
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    LOCKED;
    return is_capturing(stream) && !event->is_captured ? (spoil_captures(), CUDA_ERROR_STREAM_CAPTURE_ISOLATION) : CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
    LOCKED;
    return give(&event->is_captured, is_capturing(stream));
}

CUresult cuEventSynchronize(CUevent event) {
    LOCKED;
    if (event->is_captured) return spoil_captures(), CUDA_ERROR_CAPTURED_EVENT;
    return state.captures.empty() ? run_queued() : spoil_captures();
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    LOCKED;
    return give(free, MEMORY_BYTES - state.device.used), give(total, MEMORY_BYTES);
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) {
    LOCKED;
    return state.captures.empty() ? allocate(pointer, bytes) : spoil_captures();
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
    LOCKED;
    CUresult result = allocate(pointer, bytes);
    return result != CUDA_SUCCESS ? result : submit(stream, CU_GRAPH_NODE_TYPE_MEM_ALLOC, [] {});
}

CUresult cuMemAllocHost(void **pointer, size_t bytes) {
    LOCKED;
    return state.captures.empty() ? give<void *>(pointer, state.pinned.allocate(bytes)) : spoil_captures();
}

CUresult cuMemFree(CUdeviceptr pointer) {
    LOCKED;
    return release_now(state.device, host(pointer));
}

CUresult cuMemFreeHost(void *pointer) {
    LOCKED;
    return release_now(state.pinned, pointer);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    LOCKED;
    Work unmap = state.device.release(host(pointer));
    return unmap ? submit(stream, CU_GRAPH_NODE_TYPE_MEM_FREE, unmap) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    LOCKED;
    return copy({host(to), bytes, true}, {static_cast<char *>(const_cast<void *>(from)), bytes, false}, bytes, 1, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    LOCKED;
    return copy({static_cast<char *>(to), bytes, false}, {host(from), bytes, true}, bytes, 1, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    LOCKED;
    return copy({host(to), bytes, true}, {host(from), bytes, true}, bytes, 1, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *asked, CUstream stream) {
    LOCKED;
    auto rows = [](CUmemorytype type, const void *on_host, CUdeviceptr on_device, size_t pitch, size_t x, size_t y) {
        bool is_device = type == CU_MEMORYTYPE_DEVICE;
        char *start = is_device ? host(on_device) : static_cast<char *>(const_cast<void *>(on_host));
        return Rows{start + y * pitch + x, pitch, is_device};
    };
    Rows to = rows(asked->dstMemoryType, asked->dstHost, asked->dstDevice, asked->dstPitch, asked->dstXInBytes, asked->dstY);
    Rows from = rows(asked->srcMemoryType, asked->srcHost, asked->srcDevice, asked->srcPitch, asked->srcXInBytes, asked->srcY);
    return copy(to, from, asked->WidthInBytes, asked->Height, stream);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    void *library = dlopen(static_cast<const char *>(image), RTLD_NOW);
    if (!library) return CUDA_ERROR_INVALID_PTX;
    return give(module, new CUmod_st{{static_cast<const KernelEntry *>(dlsym(library, "kernel_entry"))}});
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return std::strcmp(name, module->function.entry->name) == 0 ? give(function, &module->function) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) { return delete module, CUDA_SUCCESS; }

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    bool is_valid = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && unsigned(value) <= MOST_SHARED_BYTES;
    return is_valid ? give(&function->most_shared_bytes, value) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **) {
    LOCKED;
    const KernelEntry *entry = function->entry;
    dim3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    size_t threads = size_t{block.x} * block.y * block.z;
    bool grid_fits = grid.x && grid.y && grid.z && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535;
    bool block_fits = threads && threads <= (entry->most_threads ? entry->most_threads : MOST_THREADS) && block.z <= 64;
    if (!grid_fits || !block_fits || shared_bytes > unsigned(function->most_shared_bytes)) return CUDA_ERROR_INVALID_VALUE;
    return submit(stream, CU_GRAPH_NODE_TYPE_KERNEL, [=, thread = entry->bind(arguments)] {
        if (++state.launches == setting("SIMULATED_LOST_LAUNCH", 0)) return;
        if (!run_grid(thread, entry->has_barrier, grid, block, shared_bytes)) state.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    LOCKED;
    if (!stream || stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    state.captures.push_back(stream->capture = new CUgraph_st);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    LOCKED;
    if (!is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
    std::unique_ptr<CUgraph_st> captured(std::exchange(stream->capture, nullptr));
    std::erase(state.captures, captured.get());
    return captured->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : give(graph, captured.release());
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    *count = nodes ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
    for (size_t index = 0; nodes && index < *count; index++) nodes[index] = &graph->nodes[index];
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { return give(type, node->type); }
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphUpload(CUgraphExec, CUstream) { return CUDA_SUCCESS; }

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
    return give(executable, new CUgraphExec_st{std::make_shared<std::vector<CUgraphNode_st>>(graph->nodes)});
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    LOCKED;
    return submit(stream, CU_GRAPH_NODE_TYPE_GRAPH, [nodes = graph->nodes] {
        state.replays++;
        for (const CUgraphNode_st &node : *nodes) node.work();
    });
}
