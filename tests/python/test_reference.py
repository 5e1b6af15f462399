"""The real-data suite's main job: real curves and real weights, against `light_curve.embed`'s vectors."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from command_support import DATA, run

OPTIONS = {
    "chronos-bolt-tiny": [],
    "astromer1-macho": ["--model", "astromer1", "--weights", DATA / "models/astromer1-macho.onnx"],
}


def by_curve(path):
    return {(str(row["id"]), row["band"]): row for row in pq.read_table(path).to_pylist()}


@pytest.mark.parametrize("weights", OPTIONS)
@pytest.mark.parametrize("curves, count", [("rrlyrae.parquet", 2415), ("reported.csv", None)])
def test_embeddings_match_the_reference(tmp_path, weights, curves, count):
    # The references were cleaned by magnitude alone, so they keep five points whose error is 99.999.
    reduction = "end" if weights.startswith("chronos") else "non-overlapping-windows"
    options = [*OPTIONS[weights], "--error", "none", "--reduction", reduction]
    log = run("embed", DATA / "curves" / curves, "-o", tmp_path / "out.parquet", "-v", *options).stderr
    assert "executor" not in log
    ours, reference = (
        by_curve(tmp_path / "out.parquet"),
        by_curve(DATA / f"reference/{Path(curves).stem}.{weights}.parquet"),
    )
    assert len(ours) == (count or len(reference)) and {row["status"] for row in ours.values()} == {"ok"}
    assert count is None or sum(row["n_dropped"] for row in ours.values()) == 54
    pairs = [(np.array(ours[key]["embedding"]), np.array(row["embedding"])) for key, row in reference.items()]
    worst = max(np.linalg.norm(found - expected) / np.linalg.norm(expected) for found, expected in pairs)
    print(f"largest relative L2 error on {len(pairs)} curves: {worst:.1e}")
    assert worst <= 1e-4


def test_the_first_load_check_is_remembered(tmp_path):
    def embed():
        arguments = [DATA / "curves/rrlyrae-3.csv", "-o", tmp_path / "out.parquet", *OPTIONS["astromer1-macho"]]
        log = run("embed", *arguments, "-v", LCEMBED_CACHE=str(tmp_path / "cache")).stderr
        return log, np.array(pq.read_table(tmp_path / "out.parquet")["embedding"].to_pylist())

    log, generated = embed()
    (verdict,) = (tmp_path / "cache/verdicts/v1").iterdir()
    assert "generated module" in log and float(verdict.read_text()) < 5e-5

    verdict.write_text("0.5\n")
    log, executed = embed()
    assert log.count("run-time executor") == 1
    assert np.linalg.norm(executed - generated) <= 1e-4 * np.linalg.norm(generated)

    verdict.write_text("0.")
    assert "generated module" in embed()[0] and verdict.read_text().endswith("\n")


@pytest.mark.parametrize("arguments, paths", [(["chronos-bolt-tiny"], 1), (OPTIONS["astromer1-macho"][1:], 3)])
def test_verify_compares_every_path(arguments, paths):
    rows = run("verify", *arguments, "--device", "cpu,flex").stdout.splitlines()[2:]
    assert len(rows) == paths and all(row.endswith(" ok") for row in rows)
    assert all(0 < float(row.split()[-3]) <= 1e-4 for row in rows)
