// Stands in for libnvrtc. compile.py gives each kernel to the real one and to the host's compiler; the "PTX" that the
// driver then gets is the path of the host's library.

#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <unistd.h>

struct _nvrtcProgram {
    std::string source;
    // What compile.py printed: the library's path, or the errors.
    std::string printed;
};

// The names and types are checked against NVIDIA's header, which also gives them C linkage.
nvrtcResult nvrtcVersion(int *major, int *minor) {
    const char *pretended = std::getenv("SIMULATED_NVRTC");
    return std::sscanf(pretended ? pretended : "13.0", "%d.%d", major, minor) == 2 ? NVRTC_SUCCESS
                                                                                   : NVRTC_ERROR_INTERNAL_ERROR;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int, const char *const *,
                               const char *const *) {
    *program = new _nvrtcProgram{source, ""};
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    std::string request = std::filesystem::temp_directory_path() / "lcembed-kernel-XXXXXX";
    close(mkstemp(request.data()));
    {
        std::ofstream file(request);
        for (int index = 0; index < count; index++) file << options[index] << '\n';
        file << '\n' << program->source;
    }
    FILE *compiler = popen(("\"$SIMULATED_COMPILER\" 2>&1 <'" + request + "'").c_str(), "r");
    for (int letter; (letter = std::fgetc(compiler)) != EOF;) program->printed += static_cast<char>(letter);
    bool failed = pclose(compiler) != 0;
    std::remove(request.c_str());
    return failed ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) {
    *size = program->printed.size() + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *text) {
    std::strcpy(text, program->printed.c_str());
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) { return nvrtcGetPTXSize(program, size); }

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *text) { return nvrtcGetPTX(program, text); }

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    delete *program;
    return NVRTC_SUCCESS;
}
