"""The keywords `period`, `view`, `features` and `join`, on files, tables and arrays."""

import astropy.table
import astropy.units as u
import dask.dataframe
import lcembed
import lcembed.dask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from wheel_support import period_of, rows, run_command

IDS = 1000 + np.arange(3)
LABELS = pd.DataFrame({"id": IDS[::-1], "kind": ["c", "b", "a"], "p": period_of(IDS[::-1])})


@pytest.fixture(scope="module")
def three(stars):
    return stars[stars["id"].isin(IDS)]


@pytest.fixture(scope="module")
def arrays(three):
    curves = three.groupby("id").agg(list)
    return {"id": IDS, "error": curves["magerr"], **{name: curves[name] for name in ("time", "mag", "band")}}


def test_files_tables_and_arrays_give_the_commands_table(bolt, bolt_file, three, arrays, tmp_path):
    three.to_parquet(tmp_path / "in.parquet")
    flags = ["--period", "auto", "--min-period", 0.2, "--view", "time,phase", "--features", "--bands", "g,r", "--wide"]
    run_command("embed", tmp_path / "in.parquet", "-o", tmp_path / "command.parquet", "--weights", bolt_file, *flags)
    expected = pq.read_table(tmp_path / "command.parquet")
    np.testing.assert_allclose(expected["period"], period_of(IDS), rtol=0.01)

    options = {"period": "auto", "min_period": 0.2, "features": True, "bands": ["g", "r"], "wide": True}
    lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "out.parquet", bolt, view="time,phase", **options)
    for table in (
        lcembed.read_embeddings(tmp_path / "out.parquet"),
        bolt.embed_batch(three, view=["time", "phase"], **options),
        bolt.embed_batch(view=["time", "phase"], **arrays, **options),
    ):
        assert table.to_arrow().to_pylist() == expected.to_pylist()
        assert table.to_numpy().shape == (3, 2 * 2 * 256) and (table["f_amplitude"] > 0.5).all()


@pytest.mark.parametrize(("keyword", "others"), [("period", {"view": "phase"}), ("fold", {})])
def test_periods_come_from_a_column_an_array_or_a_join(bolt, three, arrays, keyword, others):
    expected = rows(bolt.embed_batch(three.assign(p=period_of(three["id"])), **{keyword: "p"}, **others))
    assert expected != rows(bolt.embed_batch(three))
    assert rows(bolt.embed_batch(**arrays, **{keyword: period_of(IDS)}, **others)) == expected
    assert rows(bolt.embed_batch(**arrays, **{keyword: "p"}, join=LABELS, **others)) == expected
    assert rows(bolt.embed_batch(three, **{keyword: "p"}, join=LABELS, **others)) == expected


def test_an_array_of_periods_has_units_and_gaps(bolt, arrays):
    table = bolt.embed_batch(**arrays, bands="g", period=[12, np.nan, 36] * u.h, view="phase")
    np.testing.assert_array_equal(table["period"], [0.5, np.nan, 1.5])
    assert table["status"].tolist() == ["ok", "no_period", "ok"] and table.summary.no_period == 1
    assert bolt.embed_batch(**arrays, bands="g", period=0.5)["period"].tolist() == [0.5] * 3


JOINS = {
    "pandas": lambda path: LABELS,
    "pandas index": lambda path: LABELS.set_index("id"),
    "pandas with a mixed column": lambda path: LABELS.assign(note=[1, "a", 2.5]),
    "pyarrow": lambda path: pa.table(LABELS),
    "polars": lambda path: pl.from_pandas(LABELS),
    "astropy": lambda path: astropy.table.Table.from_pandas(LABELS),
    "dict": lambda path: LABELS.to_dict("list"),
    "file": lambda path: LABELS.to_csv(path / "labels.csv", index=False) or path / "labels.csv",
}


@pytest.mark.parametrize("kind", JOINS)
def test_any_table_is_joined(bolt, three, tmp_path, kind):
    options = {"join": JOINS[kind](tmp_path), "keep": "kind", "bands": "g"}
    assert bolt.embed_batch(three, **options)["kind"].tolist() == ["a", "b", "c"]
    three.to_parquet(tmp_path / "in.parquet")
    lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "out.parquet", bolt, **options)
    assert lcembed.read_embeddings(tmp_path / "out.parquet")["kind"].tolist() == ["a", "b", "c"]


def test_objects_that_a_join_lacks_are_counted(bolt, three):
    table = bolt.embed_batch(three, join=LABELS[:2], keep="kind", bands="g")
    assert table["kind"].tolist() == [None, "b", "c"] and table.summary.not_joined == 1


def test_dask_takes_them_too(bolt, three):
    options = {"join": LABELS, "keep": "kind", "period": "p", "features": True, "bands": ["g", "r"], "wide": True}
    embedded = lcembed.dask.embed(bolt, dask.dataframe.from_pandas(three, npartitions=2), **options)
    found = embedded.compute(scheduler="synchronous").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(found, bolt.embed_batch(three, **options).to_pandas())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "auto", "time": None}, "`period` needs `time`"),
        ({"features": True, "time": None}, "`features` needs `time`"),
        ({"period": [1.0, 2.0]}, "one period for each"),
        ({"view": iter(["time", "phase"]), "time": None}, "`view` needs `time`"),
        ({"view": "space"}, "`view`"),
        ({"period": "p"}, "no column `p`"),
    ],
)
def test_bad_options(bolt, arrays, options, message):
    with pytest.raises(ValueError, match=message):
        bolt.embed_batch(**arrays | options)


def test_arrays_do_not_mix_with_a_table(bolt, three):
    with pytest.raises(ValueError, match="`period` is not a column's name"):
        bolt.embed_batch(three, period=period_of(IDS))
    with pytest.raises(TypeError, match="`join` is a list"):
        bolt.embed_batch(three, join=["a", "b", "c"])


def test_the_columns_need_no_model(bolt, three, tmp_path):
    three.to_parquet(tmp_path / "in.parquet")
    options = {"min_period": 0.2, "wavelengths": "g=4770", "wide": True}
    summary = lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "out.parquet", "none", **options)
    table, embedded = (
        lcembed.read_embeddings(tmp_path / "out.parquet"),
        bolt.embed_batch(three, view="shape", **options),
    )
    assert summary.statuses == {"no_model": 3} and table["variability"].tolist() == ["periodic"] * 3
    assert embedded.summary.statuses == {"ok": 3} and table["period"].tolist() == embedded["period"].tolist()
