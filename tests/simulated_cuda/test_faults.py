"""Work that a GPU loses or spoils without a word is an error. Run pytest inside ./run."""

import json
import re

import pytest

LOST = "the GPU lost or spoilt work"


@pytest.mark.parametrize("device", ["cuda", "wgpu"])
def test_a_wrong_kernel_is_refused_with_both_figures(embed, wrong_kernels, device):
    found, said = embed(device, **wrong_kernels)
    assert found is None and re.search(
        r"differ from the processor's by \d\.\de-[1-3], and float32 allows 1e-4", said
    ), said


def test_auto_takes_the_processor_in_place_of_a_wrong_kernel(embed, wrong_kernels):
    found, said = embed("auto", "--threads", "1", source="wide.csv", **wrong_kernels)
    assert (found == embed("cpu")[0]).all() and "going on with the processor" in said


@pytest.fixture
def counts(embed, tmp_path):
    embed("cuda", SIMULATED_COUNTS=tmp_path / "counts.json")
    return json.loads((tmp_path / "counts.json").read_text())


def test_each_launch_of_a_batch_is_missed_if_it_is_lost(embed, counts, tmp_path):
    """The job's one batch comes after the probes' four. Each has the same launches, some ours and some Burn's."""
    embed("cuda", SIMULATED_LOST_DOWNLOAD=counts["downloads"] - 2, SIMULATED_COUNTS=tmp_path / "before.json")
    first = json.loads((tmp_path / "before.json").read_text())["launches"] + 1
    assert counts["launches"] - first > 10
    expected, outcomes = embed("cuda")[0], []
    for launch in range(first, counts["launches"] + 1):
        found, said = embed("cuda", SIMULATED_LOST_LAUNCH=launch)
        # A launch may be lost harmlessly, if it would have written what is there already.
        assert LOST in said if found is None else (found == expected).all(), f"launch {launch}: {said}"
        outcomes.append(found is None)
    assert sum(outcomes) > 10


@pytest.mark.parametrize("from_the_end", [0, 1], ids=["the serial number", "the embeddings"])
def test_a_stale_download_is_an_error(embed, counts, from_the_end):
    found, said = embed("cuda", SIMULATED_LOST_DOWNLOAD=counts["downloads"] - from_the_end)
    assert found is None and LOST in said, said


@pytest.mark.parametrize("fault", ["launch", "download"])
def test_lost_work_is_an_error_on_vulkan_too(embed, counts, faulty_vulkan, fault):
    found, said = embed("wgpu", **faulty_vulkan, VULKAN_FAULT=fault, VULKAN_FAULT_AT=counts["launches"] - 3)
    assert found is None and LOST in said, said
