"""The GPU kit's executable, on the simulated driver and on Mesa. Run pytest inside ./run."""

import json
import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KIT = Path(os.environ["LCEMBED_BIN"]).parent / "examples/gpu_kit"
GOLDENS = ["--only", "chronos-bolt-tiny.seeded"]
SYSTEM_VULKAN = "/usr/lib/x86_64-linux-gnu/libvulkan.so.1"


@pytest.fixture
def kit(tmp_path):
    def kit(*flags, seconds=2400, **settings):
        """The exit status, and the report's steps by name."""
        path = tmp_path / "report.json"
        environment = os.environ | {"LCEMBED_GOLDENS": HERE.parent / "goldens/data"} | settings
        done = subprocess.run([KIT, "--small", "--seconds", str(seconds), "-o", path, *flags], env=environment)
        report = json.loads(path.read_text())
        assert report["version"] == 1 and (report["passed"] is True) == (done.returncode == 0)
        return done.returncode, {step["name"]: step for step in report["steps"]}

    return kit


def script(folder, line):
    path = folder / "script"
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return path


def test_the_goldens_pass_on_both_backends(kit):
    code, steps = kit(*GOLDENS)
    assert code == 0 and [step["status"] for step in steps.values()] == ["passed"] * 4


def test_a_fault_planted_in_the_attention_kernel_fails_the_goldens_on_both(kit, tmp_path):
    """In Chronos-Bolt, only attention has an `exp`."""
    compiler = script(tmp_path, rf"sed 's/\bexpf\?(/exp2f(/g' | '{os.environ['SIMULATED_COMPILER']}'")
    loader = tmp_path / "libvulkan.so.1"
    # wgpu opens the loader twice. Were the stand-in unloaded in between, the real one would answer to its name.
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-z,nodelete"]
    subprocess.run(["g++", *flags, HERE / "faulty_vulkan.cpp", "-o", loader], check=True)
    libraries = f"{tmp_path}:{os.environ['LD_LIBRARY_PATH']}"

    code, steps = kit(*GOLDENS, SIMULATED_COMPILER=compiler, LD_LIBRARY_PATH=libraries, REAL_VULKAN=SYSTEM_VULKAN)
    assert code == 1
    for device in ("cuda:0", "wgpu"):
        step = steps[f"goldens {device} chronos-bolt-tiny.seeded"]
        assert step["status"] == "failed" and 1e-4 < step["findings"]["largest_error"] < 1


def test_a_gpu_that_is_absent_is_skipped_and_one_that_is_broken_stops_no_other_step(kit):
    code, steps = kit("--only", "in-memory cpu astromer1", SIMULATED_GPUS="0")
    assert code == 0 and steps["adapter cuda:0"]["status"] == "skipped"

    code, steps = kit("--only", "in-memory cpu astromer1", SIMULATED_COMPILER="false")
    assert code == 1 and "cannot run a kernel" in steps["adapter cuda:0"]["findings"]["error"]
    assert steps["in-memory cpu astromer1"]["findings"]["curves_per_second"] > 0


def test_a_step_that_hangs_is_stopped(kit, tmp_path):
    compiler = script(tmp_path, "sleep 600")
    code, steps = kit("--devices", "cuda", seconds=4, SIMULATED_COMPILER=compiler)
    assert code == 1 and "ran out of time" in steps["adapter cuda:0"]["findings"]["error"]
