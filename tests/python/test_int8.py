"""What int8 does to the neighbours of real stars, with real weights. Without VNNI, its instructions are emulated."""

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from command_support import DATA, run

BOLT = ["--model", "chronos-bolt-tiny"]
ASTROMER = ["--model", "astromer1", "--weights", DATA / "models/astromer1-macho.onnx"]


def neighbours(vectors):
    centred = vectors.astype(np.float64) - vectors.mean(axis=0)
    distances = (centred**2).sum(axis=1) - 2 * centred @ centred.T
    return np.argsort(distances, axis=1)[:, 1:11]


@pytest.mark.parametrize(
    "model, sample, least",
    [(BOLT, "curves/rrlyrae", 0.99), (BOLT, "labelled/catalina", 0.988), (ASTROMER, "curves/rrlyrae", 0.98)],
    ids=["bolt-rrlyrae", "bolt-catalina", "astromer1-rrlyrae"],
)
def test_int8_keeps_the_neighbours(tmp_path, model, sample, least):
    stars = pq.read_table(DATA / f"{sample}.parquet")
    pq.write_table(stars.filter(pc.is_in(stars["band"], pc.unique(stars["band"])[:1])), tmp_path / "stars.parquet")
    found = []
    for precision in ("float32", "int8"):
        output = tmp_path / f"{precision}.npy"
        run(
            "embed",
            tmp_path / "stars.parquet",
            "-o",
            output,
            "--precision",
            precision,
            *model,
            LCEMBED_EMULATE_INT8="1",
        )
        vectors = np.load(output)
        found.append(neighbours(vectors[np.isfinite(vectors).all(axis=1)]))
    assert least <= np.mean([np.isin(*pair) for pair in zip(*found, strict=True)]) < 1
