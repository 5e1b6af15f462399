"""Float16 on the stand-in for the tensor cores. Run pytest inside ./run."""

import os
import re
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

DATA = Path(os.environ.get("LCEMBED_DATA", Path(__file__).parents[3] / "shared/data"))
FLOAT16, BOLT = ["--precision", "float16"], ["--model", "chronos-bolt-tiny"]


def errors(found, expected):
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)


def neighbours(vectors):
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    return np.argsort(distances, axis=1)[:, 1:11]


@pytest.mark.real_data
def test_bolt_keeps_its_numbers_and_its_neighbours(embed, tmp_path):
    stars = pq.read_table(DATA / "curves/rrlyrae.parquet")
    pq.write_table(stars.filter(pc.equal(stars["band"], "r")), tmp_path / "r.parquet")
    found, _ = embed("auto", *BOLT, *FLOAT16, source=tmp_path / "r.parquet")
    expected, _ = embed("cpu", *BOLT, source=tmp_path / "r.parquet")
    kept = np.mean([np.isin(ours, theirs) for ours, theirs in zip(*map(neighbours, (found, expected)), strict=True)])
    print(f"{len(found)} curves: largest error {errors(found, expected).max():.1e}, {kept:.2%} of the neighbours")
    assert 1e-5 < errors(found, expected).max() <= 2e-3 and kept >= 0.99
    assert b'"precision":"float16"' in pq.read_schema(tmp_path / "auto.ids.parquet").metadata[b"lcembed.options"]


@pytest.mark.real_data
def test_long_windows_keep_their_numbers_too(embed, tmp_path):
    random = np.random.default_rng(0)
    rows = [
        f"{points},{day},{17 + np.sin(day / 9) + random.normal(0, 0.1)}"
        for points in (700, 2048)
        for day in range(points)
    ]
    (tmp_path / "long.csv").write_text("\n".join(["id,mjd,mag", *rows]))
    found, _ = embed("cuda", *BOLT, *FLOAT16, source=tmp_path / "long.csv")
    assert errors(found, embed("cpu", *BOLT, source=tmp_path / "long.csv")[0]).max() <= 2e-3


@pytest.mark.real_data
def test_a_model_that_it_would_spoil_is_refused(embed):
    found, said = embed("cuda", *FLOAT16, "--weights", DATA / "models/astromer1-macho.onnx")
    assert found is None and re.search(r"by \d\.\de-[1-3], and float16 allows 2e-3; use float32", said), said


def test_what_it_lacks_is_named(embed, script, tmp_path):
    compiler = script(f"CUDA_PATH='{os.environ['CUDA_PATH']}' exec '{os.environ['SIMULATED_COMPILER']}'")
    said = embed("cuda", *FLOAT16, CUDA_PATH=tmp_path, SIMULATED_COMPILER=compiler)[1]
    assert "has no cuda_fp16.h" in said and "pip install nvidia-cuda-runtime" in said
    assert "float16 needs an NVIDIA GPU" in embed("wgpu", *FLOAT16)[1]
