#!/usr/bin/env -S LD_LIBRARY_PATH= python
# The real NVRTC opens libcuda if it finds one, and must not find ours.
"""Compiles one kernel for the simulated driver, and prints the path of its library.

Standard input has NVRTC's options, a blank line and the source. The kernel must pass NVIDIA's NVRTC and ptxas for each
of ARCHITECTURES; what ptxas says of registers and spills is kept beside the library. With
LCEMBED_TILE=small, a thread is held to 128 registers, except on the tensor cores, whose GPUs all have more.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ARCHITECTURES = ("sm_80", "sm_90a")
BUILD, TOOLKIT = Path(os.environ["SIMULATED_BUILD"]), Path(os.environ["CUDA_PATH"])


def is_held(source):
    return os.environ.get("LCEMBED_TILE") == "small" and "<mma.h>" not in source


def ptx_of(source, options):
    # NVRTC opens its second library by name, which finds one that is already loaded.
    ctypes.CDLL(str(next(TOOLKIT.glob("lib/libnvrtc-builtins.so.*"))))
    nvrtc, program = ctypes.CDLL(str(TOOLKIT / "lib/libnvrtc.so.13")), ctypes.c_void_p()

    def text(name):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, buffer)
        return buffer.value.decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))):
        sys.exit(text("ProgramLog"))
    return text("PTX")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stderr


def for_the_host(source):
    bounds, name = re.search(r"__global__ void (?:__launch_bounds__\((\d+)[^)]*\))?\s*(\w+)\s*\(", source).groups()
    source = re.sub(r"extern __shared__ __align__\(\d+\) \w+ (\w+)\[\];", r"char *const \1 = shared_memory;", source)
    source = re.sub(r"#include <(cuda_fp16|mma)\.h>", "", source)
    bind = f"[](void **arguments) {{ return bind_arguments(kernel::{name}, arguments); }}"
    entry = f'{{"{name}", {int("__syncthreads" in source)}, {bounds or 0}, {bind}}}'
    return f'namespace kernel {{\n{source}\n}}\nextern "C" const KernelEntry kernel_entry = {entry};\n'


def build(source, options, library):
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        ptx, code, made = (Path(folder, name) for name in ("kernel.ptx", "kernel.cpp", "kernel.so"))
        report = ""
        for architecture in ARCHITECTURES:
            ptx.write_text(ptx_of(source, [*options, f"--gpu-architecture={architecture}"]))
            limit = ["--maxrregcount=128", "--override-directive-values"] if is_held(source) else []
            report += run(TOOLKIT / "bin/ptxas", "--verbose", f"--gpu-name={architecture}", *limit, ptx, "-o", made)
        library.with_suffix(".txt").write_text(report)
        code.write_text(for_the_host(source))
        flags = (BUILD / "kernel.flags").read_text().split()
        run("g++", *flags, "-shared", "-include", BUILD / "kernel.h", code, BUILD / "libcuda.so.1", "-o", made)
        made.rename(library)


def main():
    options, source = sys.stdin.read().split("\n\n", 1)
    options = [option for option in options.splitlines() if not option.startswith("--gpu-architecture")]
    prefix = "small-" if is_held(source) else ""
    library = BUILD / "kernels" / f"{prefix}{hashlib.sha256(source.encode()).hexdigest()}.so"
    if not library.exists():
        build(source, options, library)
    print(library, end="")


if __name__ == "__main__":
    main()
