"""The GPU kit's executable, on the simulated driver and on Mesa. Run pytest inside ./run."""

import json
import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KIT = Path(os.environ["LCEMBED_BIN"]).parent / "examples/gpu_kit"
GOLDENS = ["--only", "chronos-bolt-tiny.seeded"]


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


def test_the_goldens_pass_on_both_backends(kit):
    code, steps = kit(*GOLDENS)
    assert code == 0 and [step["status"] for step in steps.values()] == ["passed"] * 4


def test_a_fault_planted_in_the_attention_kernel_fails_the_goldens_on_both(kit, wrong_kernels):
    code, steps = kit(*GOLDENS, **wrong_kernels)
    assert code == 1
    for device in ("cuda:0", "wgpu"):
        step = steps[f"goldens {device} chronos-bolt-tiny.seeded"]
        assert step["status"] == "failed" and "differ from the processor's" in step["findings"]["error"]


def test_a_gpu_that_is_refused_or_named_and_absent_fails(kit):
    for flags, settings in [([], {"SIMULATED_NVRTC": "11.8"}), (["--devices", "cuda,wgpu"], {"SIMULATED_GPUS": "0"})]:
        code, steps = kit("--only", "in-memory cpu astromer1", *flags, **settings)
        assert code == 1 and [steps[f"adapter {name}"]["status"] for name in ("cuda:0", "wgpu")] == ["failed", "passed"]


@pytest.mark.parametrize("status, outcome", [(0, "passed"), (1, "failed")])
def test_the_kernels_own_tests_decide_their_step(kit, script, status, outcome):
    tests = script(f'echo "$LCEMBED_TEST_DEVICES $LCEMBED_TILE"; exit {status}')
    _, steps = kit("--only", "kernels wgpu small", LCEMBED_KERNEL_TESTS=tests)
    step = steps["kernels wgpu small"]
    assert (step["status"], step["findings"]["output"]) == (outcome, ["wgpu small"])


def test_a_gpu_that_is_absent_is_skipped_and_one_that_is_broken_stops_no_other_step(kit):
    code, steps = kit("--only", "in-memory cpu astromer1", SIMULATED_GPUS="0")
    assert code == 0 and steps["adapter cuda:0"]["status"] == "skipped"

    code, steps = kit("--only", "in-memory cpu astromer1", SIMULATED_COMPILER="false")
    assert code == 1 and "cannot run a kernel" in steps["adapter cuda:0"]["findings"]["error"]
    assert steps["in-memory cpu astromer1 float32"]["findings"]["curves_per_second"] > 0


def test_a_step_that_hangs_is_stopped(kit, script):
    compiler = script("sleep 600")
    code, steps = kit("--devices", "cuda", seconds=4, SIMULATED_COMPILER=compiler)
    assert code == 1 and "ran out of time" in steps["adapter cuda:0"]["findings"]["error"]
