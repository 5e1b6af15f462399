"""Tables on their way through pandas, pyarrow and Polars, and the files that lcembed may replace."""

import os
import subprocess
import sys
from pathlib import Path

import lcembed
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from wheel_support import rows, simulated_stars

OLDEST_PYARROW = Path(os.environ.get("LCEMBED_OLDEST_PYARROW", Path(sys.prefix, "oldest-pyarrow")))
READ_WITH_PANDAS = """
import sys, pandas, pyarrow
for path in sys.argv[1:]:
    frame = pandas.read_parquet(path)
    assert list(frame["embedding"].isna()) == list(frame["status"] != "ok") and frame["embedding"].isna().any(), path
print(pyarrow.__version__)
"""


@pytest.fixture(scope="module")
def curves():
    """The last object has one point, and so no embedding."""
    stars = simulated_stars(12, "gr", 30)
    return pd.concat([stars, stars[:1].assign(id=7)])


@pytest.fixture
def stored(bolt, curves, tmp_path):
    table = bolt.embed_batch(curves, period="auto", view="time,phase", features=True, quiet=True)
    table.to_parquet(tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def test_the_oldest_pyarrow_reads_rows_without_embeddings(bolt, bolt_file, curves, stored, tmp_path):
    curves.to_parquet(tmp_path / "in.parquet")
    vectors = pa.FixedSizeListArray.from_arrays(pa.array([1.0, 2.0]), 2)
    jobs = {
        "folder": {},
        "wide.parquet": {"wide": True, "dtype": "float16"},
        "sequences.parquet": {"pooling": "sequence"},
        "joined.parquet": {"join": pa.table({"id": [1000], "pair": vectors}), "keep": "pair"},
    }
    for name, options in jobs.items():
        lcembed.embed_files(tmp_path / "in.parquet", tmp_path / name, weights=bolt_file, quiet=True, **options)
    command = [sys.executable, "-c", READ_WITH_PANDAS, stored, *(tmp_path / name for name in jobs)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(OLDEST_PYARROW)}, capture_output=True, text=True)
    assert done.stdout.startswith("21."), f"{done.stderr}; `.ci/run setup` installs {OLDEST_PYARROW}"


def neighbours(table):
    return pa.table(lcembed.similar(table, k=3, quiet=True)).select(["id", "neighbour", "rank", "distance"])


def test_the_recipe_survives_pandas_and_pyarrow(stored, tmp_path):
    expected, frame = neighbours(stored), pd.read_parquet(stored)
    frame.assign(label="star").query("n_dropped >= 0").to_parquet(tmp_path / "pandas.parquet")
    pq.write_table(pq.read_table(stored), tmp_path / "pyarrow.parquet")
    pq.write_table(pa.table(frame), tmp_path / "converted.parquet")
    for copy in [tmp_path / f"{name}.parquet" for name in ("pandas", "pyarrow", "converted")]:
        assert neighbours(copy) == expected
        assert rows(lcembed.read_embeddings(copy)) == rows(lcembed.read_embeddings(stored))
    for in_memory in [frame, pa.table(frame), lcembed.read_embeddings(stored).to_pandas()]:
        assert neighbours(in_memory) == expected


def test_nothing_is_guessed_where_the_recipe_is_lost_or_no_longer_true(stored, tmp_path):
    pl.read_parquet(stored).write_parquet(tmp_path / "polars.parquet")
    frame = pd.read_parquet(stored).query("status == 'ok'")
    frame.assign(embedding=[vector[:8] for vector in frame["embedding"]]).to_parquet(tmp_path / "shortened.parquet")
    for copy in [tmp_path / "polars.parquet", tmp_path / "shortened.parquet"]:
        with pytest.raises(ValueError, match="recipe is lost"):
            neighbours(copy)
        assert len(lcembed.similar(copy, k=3, weigh={"time": 1}, quiet=True)) == 36


def test_damaged_numbers_are_not_read(stored):
    contents = bytearray(stored.read_bytes())
    contents[8192:12288] = bytes(4096)
    stored.write_bytes(contents)
    with pytest.raises(ValueError, match="checksum"):
        lcembed.read_embeddings(stored)


def test_only_an_output_of_the_same_kind_is_replaced_unless_forced(bolt, curves, stored, tmp_path):
    curves.to_parquet(tmp_path / "in.parquet")
    writers = [
        lambda path, **force: lcembed.embed_files(tmp_path / "in.parquet", path, bolt, quiet=True, **force),
        lcembed.read_embeddings(stored).to_parquet,
        lcembed.outliers(stored, quiet=True).to_parquet,
        lcembed.map(stored, quiet=True).save,
    ]
    for write in writers:
        curves.to_parquet(path := tmp_path / "raw.parquet")
        with pytest.raises(ValueError, match="`force`"):
            write(path)
        assert len(pd.read_parquet(path)) == len(curves)
        write(path, force=True)
        write(path)


def test_a_batch_weighs_windows_by_default_and_a_call_only_on_request(astromer, astromer_file):
    time = np.arange(230.0)
    mag = 17 + np.sin(time)
    first, last = (astromer(time[window], mag[window]).ravel() for window in (slice(200), slice(200, None)))

    def both(model):
        return [model(time, mag).ravel(), model.embed_batch(time=[time], mag=[mag], quiet=True).to_numpy()[0]]

    def named(reduction):
        return lcembed.Astromer1.from_file(astromer_file, reduction=reduction, threads=1)

    equal, weighted = (first + last) / 2, (200 * first + 30 * last) / 230
    np.testing.assert_allclose(both(astromer), [equal, weighted], atol=1e-5)
    np.testing.assert_allclose(both(named("weighted-windows")), [weighted, weighted], atol=1e-5)
    np.testing.assert_allclose(both(named("non-overlapping-windows")), [equal, equal], atol=1e-5)
