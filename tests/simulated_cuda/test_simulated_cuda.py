"""A `cuda` build of the command on the simulated driver, and the driver's own guards. Run pytest inside ./run."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

BINARY, BUILD = os.environ["LCEMBED_BIN"], Path(os.environ["SIMULATED_BUILD"])
DATA = Path(os.environ.get("LCEMBED_DATA", Path(__file__).parents[3] / "shared/data"))
# Set this to 483 to count all of them.
COUNTED_STARS = int(os.environ.get("SIMULATED_STARS", 60))
CUDA_ERRORS = {"none": 0, "invalid value": 1, "illegal address": 700, "unsupported": 900, "invalidated": 901}


def error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


def test_the_command_gives_the_processors_numbers(embed, tmp_path):
    found, _ = embed("cuda", SIMULATED_COUNTS=tmp_path / "counts.json")
    assert error(found, embed("cpu")[0]) <= 1e-4
    assert json.loads((tmp_path / "counts.json").read_text())["launches"] > 10


def needed_multiply_adds(points):
    """Of Chronos-Bolt tiny for one curve. Its REG token is only a key in the last block."""
    width, hidden, features, blocks = 256, 1024, 32, 4
    patches = -(-points // 16)
    tokens = patches + 1
    queries = (blocks - 1) * tokens + patches
    embedding = patches * (features * hidden + hidden * width + features * width)
    per_query = 2 * width * width + 2 * width * hidden + 2 * tokens * width
    return embedding + blocks * tokens * 2 * width * width + queries * per_query


@pytest.mark.real_data
def test_bolt_takes_few_launches_and_little_spare_arithmetic_on_the_rr_lyrae_curves(tmp_path):
    stars = pq.read_table(DATA / "curves/rrlyrae.parquet")
    stars = stars.filter(pc.is_in(stars["id"], pc.unique(stars["id"])[:COUNTED_STARS]))
    pq.write_table(stars, tmp_path / "stars.parquet")
    pq.write_table(stars.slice(0, 1), tmp_path / "none.parquet")

    def count(source):
        command = [BINARY, "embed", tmp_path / source, "--model", "chronos-bolt-tiny", "--device", "cuda"]
        settings = {"SIMULATED_COUNTS": tmp_path / "counts.json"}
        subprocess.run([*command, "-o", tmp_path / "out.parquet"], env=os.environ | settings, check=True)
        return json.loads((tmp_path / "counts.json").read_text())

    # A job with nothing to embed counts the probes.
    start, end = count("none.parquet"), count("stars.parquet")
    counts = {name: end[name] - start[name] for name in end}
    batches = counts["downloads"] / 2
    launches = counts["launches"] / batches
    needed = needed_multiply_adds(pq.read_table(tmp_path / "out.parquet")["n_used"].to_numpy().astype(np.int64)).sum()
    print(f"{batches} batches of {launches} launches, {counts['multiply_adds'] / needed:.4f} times the arithmetic")
    assert launches <= 30
    assert needed <= counts["multiply_adds"] <= 1.15 * needed


@pytest.mark.real_data
def test_the_command_fills_its_batches(embed, tmp_path):
    """On a card so small that a few stars make several batches. The fast stand-in for tensor cores computes them."""
    stars = pq.read_table(DATA / "curves/rrlyrae.parquet")
    pq.write_table(stars.filter(pc.is_in(stars["id"], pc.unique(stars["id"])[:180])), tmp_path / "stars.parquet")
    flags = ["--model", "chronos-bolt-tiny", "--precision", "float16", "-vv"]
    _, said = embed("cuda", *flags, source=tmp_path / "stars.parquet", SIMULATED_STATED_MIB=32)
    batches = re.findall(r"a batch has (\d+) tokens, of at most (\d+)", said.split("agrees with the processor")[1])
    assert len(batches) >= 3 and all(int(tokens) >= 0.9 * int(most) for tokens, most in batches[:-1]), batches


@pytest.mark.parametrize("tile, most_registers", [("large", 255), ("small", 128)])
def test_ptxas_reports_no_spills(embed, tile, most_registers):
    """Of every kernel that has been compiled for that tile, by this run of the command or by the tests before it."""
    assert error(embed("cuda", LCEMBED_TILE=tile)[0], embed("cpu")[0]) <= 1e-4
    paths = [path for path in BUILD.glob("kernels/*.txt") if path.name.startswith("small-") == (tile == "small")]
    reports = "".join(path.read_text() for path in paths)
    spills = re.findall(r"Function properties for (\w+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads", reports)
    assert {"product", "attention", "norm", "sinusoids", "pool"} <= {name.split("_")[0] for name, *_ in spills}
    assert [name for name, *amounts in spills if amounts != ["0", "0"]] == []
    assert max(map(int, re.findall(r"Used (\d+) registers", reports))) <= most_registers


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"SIMULATED_DRIVER": 0}, "no NVIDIA driver was found, and one for CUDA 12.2 or later"),
        ({"SIMULATED_DRIVER": 11020}, "CUDA 11.2 is too old, and one for CUDA 12.2 or later"),
        ({"SIMULATED_GPUS": 0}, "sees no GPU; check CUDA_VISIBLE_DEVICES"),
        ({"SIMULATED_NVRTC": "11.8"}, "NVRTC 11.8 is too old; put the libnvrtc of a CUDA toolkit from 12.2 to 13.0"),
        ({"SIMULATED_DRIVER": 12040}, "CUDA 12.4 works, but NVRTC 13.0 is too new for it"),
        ({"SIMULATED_CARD": 70}, "(compute capability 7.0); put the libnvrtc of CUDA 12 first"),
        ({"SIMULATED_CARD": 100, "SIMULATED_NVRTC": "12.6"}, "put the libnvrtc of CUDA 12.8 or later first"),
        ({"SIMULATED_COMPILER": "false"}, "cannot run a kernel"),
    ],
    ids=str,
)
def test_what_is_missing_is_named_in_one_line(embed, settings, words):
    found, said = embed("cuda", **settings)
    assert found is None and words in said and said.count("\n") == 1, said


def test_a_missing_nvrtc_is_named(embed, tmp_path):
    shutil.copy(BUILD / "libcuda.so.1", tmp_path)
    assert "NVRTC was not found" in embed("cuda", LD_LIBRARY_PATH=tmp_path)[1]


def test_only_the_gpus_that_the_driver_sees_can_be_named(embed):
    assert "the last GPU that the driver sees is cuda:0" in embed("cuda:1")[1]
    assert "the last adapter is wgpu:0" in embed("wgpu:1")[1]
    assert error(embed("wgpu:0")[0], embed("cpu")[0]) <= 1e-4
    listing = subprocess.run([BINARY, "devices"], capture_output=True, text=True, check=True).stdout
    assert "Simulated driver" in listing and "CUDA 13.0, NVRTC 13.0" in listing


def test_auto_falls_back_from_a_gpu_that_runs_no_kernel(embed):
    found, said = embed("auto", "--threads", "1", "-v", source="wide.csv", SIMULATED_COMPILER="false")
    assert found is not None and "device: cpu" in said and "cannot run a kernel" in said


CLIENT = """
import ctypes as c, subprocess, os
cuda, stream, module, function, memory = c.CDLL("libcuda.so.1"), *(c.c_void_p() for _ in range(4))
source = '''\n\nextern "C" __global__ void __launch_bounds__(64) fill(float *to, int at, int shared_at) {
    extern __shared__ __align__(16) char bytes[];
    bytes[shared_at] = 1;
    to[at] = 1;
}'''
image = subprocess.check_output(os.environ["SIMULATED_COMPILER"], input=source.encode())
assert not (cuda.cuStreamCreate(c.byref(stream), 1) or cuda.cuMemAlloc_v2(c.byref(memory), c.c_size_t(512)))
assert not cuda.cuModuleLoadData(c.byref(module), image)
assert not cuda.cuModuleGetFunction(c.byref(function), module, b"fill")
def launch(grid=(1, 1, 1), threads=64, shared=16, at=127, shared_at=15):
    values = [memory, c.c_int(at), c.c_int(shared_at)]
    arguments = (c.c_void_p * 3)(*map(c.addressof, values))
    refusal = cuda.cuLaunchKernel(function, *grid, threads, 1, 1, shared, stream, arguments, None)
    return refusal or cuda.cuStreamSynchronize(stream)
def capture(call):
    cuda.cuStreamBeginCapture_v2(stream, 0)
    return call() and cuda.cuStreamEndCapture(stream, c.byref(c.c_void_p()))
"""


@pytest.mark.parametrize(
    "call, outcome",
    [
        ("launch()", "none"),
        ("launch(grid=(1, 65536, 1))", "invalid value"),
        ("launch(threads=128)", "invalid value"),
        ("launch(shared=49153)", "invalid value"),
        ("launch(shared_at=16)", "illegal address"),
        ("launch(at=128)", "crash"),
        ("cuda.cuMemcpyHtoDAsync_v2(memory, bytes(513), c.c_size_t(513), stream)", "invalid value"),
        ("cuda.cuStreamBeginCapture_v2(stream, 0) or launch()", "unsupported"),
        ("capture(lambda: cuda.cuMemAlloc_v2(c.byref(memory), c.c_size_t(4)))", "invalidated"),
    ],
)
def test_the_driver_enforces_a_cards_limits(call, outcome):
    done = subprocess.run([sys.executable, "-c", f"{CLIENT}\nprint({call})"], capture_output=True, text=True)
    if outcome == "crash":
        assert done.returncode == -signal.SIGSEGV
    else:
        assert done.stdout == f"{CUDA_ERRORS[outcome]}\n", done.stderr
