// Stands in for libvulkan.so.1, and passes all on to the one that REAL_VULKAN names. On the way it plants the fault that
// VULKAN_FAULT names: `exp` (each `exp` becomes `exp2`), `launch` (the dispatch number VULKAN_FAULT_AT is lost), or
// `download` (from that dispatch on, copies between buffers that follow a dispatch are lost). Layouts and numbers are those
// of the Vulkan 1.0, SPIR-V and GLSL.std.450 specifications.

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

namespace {

constexpr size_t HEADER_WORDS = 5, EXTENDED_INSTRUCTION_WORD = 4;
constexpr uint32_t OP_EXT_INST = 12, EXP = 27, EXP2 = 29;

struct VkShaderModuleCreateInfo {
    uint32_t sType;
    const void *pNext;
    uint32_t flags;
    size_t codeSize;
    const uint32_t *pCode;
};

using LookUp = void *(*)(void *owner, const char *name);
int (*real_create_shader_module)(void *, const VkShaderModuleCreateInfo *, const void *, void *);
void (*real_dispatch)(void *, uint32_t, uint32_t, uint32_t);
void (*real_copy_buffer)(void *, uint64_t, uint64_t, uint32_t, const void *);
LookUp real_device_look_up;

bool is_fault(const char *name) { return std::strcmp(std::getenv("VULKAN_FAULT"), name) == 0; }
int dispatches;
bool follows_dispatch;

void dispatch(void *commands, uint32_t x, uint32_t y, uint32_t z) {
    follows_dispatch = true;
    if (++dispatches != std::atoi(std::getenv("VULKAN_FAULT_AT")) || !is_fault("launch")) real_dispatch(commands, x, y, z);
}

void copy_buffer(void *commands, uint64_t from, uint64_t to, uint32_t count, const void *regions) {
    bool is_lost = std::exchange(follows_dispatch, false) && dispatches >= std::atoi(std::getenv("VULKAN_FAULT_AT"));
    if (!is_lost) real_copy_buffer(commands, from, to, count, regions);
}

int create_shader_module(void *device, const VkShaderModuleCreateInfo *info, const void *allocator, void *module) {
    std::vector<uint32_t> code(info->pCode, info->pCode + info->codeSize / sizeof(uint32_t));
    // An instruction's first word holds its length, and then its opcode.
    for (size_t at = HEADER_WORDS; at < code.size(); at += code[at] >> 16) {
        bool is_exp = (code[at] & 0xffff) == OP_EXT_INST && code[at + EXTENDED_INSTRUCTION_WORD] == EXP;
        if (is_exp) code[at + EXTENDED_INSTRUCTION_WORD] = EXP2;
    }
    VkShaderModuleCreateInfo planted = *info;
    planted.pCode = code.data();
    return real_create_shader_module(device, &planted, allocator, module);
}

// Gives out `ours` in place of `found`, which is kept in `real`.
template <class Function> void *in_place_of(void *found, Function &real, Function ours) {
    real = reinterpret_cast<Function>(found);
    return reinterpret_cast<void *>(ours);
}

void *device_look_up(void *device, const char *name) {
    void *found = real_device_look_up(device, name);
    auto is = [=](const char *wanted) { return std::strcmp(name, wanted) == 0; };
    if (is_fault("exp")) return is("vkCreateShaderModule") ? in_place_of(found, real_create_shader_module, create_shader_module) : found;
    if (is("vkCmdCopyBuffer") && is_fault("download")) return in_place_of(found, real_copy_buffer, copy_buffer);
    return is("vkCmdDispatch") ? in_place_of(found, real_dispatch, dispatch) : found;
}

}  // namespace

extern "C" void *vkGetInstanceProcAddr(void *instance, const char *name) {
    static void *loader = dlopen(std::getenv("REAL_VULKAN"), RTLD_NOW);
    void *found = reinterpret_cast<LookUp>(dlsym(loader, "vkGetInstanceProcAddr"))(instance, name);
    if (!found || std::strcmp(name, "vkGetDeviceProcAddr") != 0) return found;
    return in_place_of(found, real_device_look_up, device_look_up);
}
