"""Tables on their way into a batch, and the table that comes out."""

import datetime
import pickle

import astropy.table
import astropy.time
import astropy.timeseries
import astropy.units as u
import astropy.utils.masked
import lcembed
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from wheel_support import arguments, assert_same, our_model, rows

TIME, MAG = arguments("astromer1", (30,))
DATES = np.datetime64("1858-11-17") + (TIME * 86400e6).astype("timedelta64[us]")
FIFTH = np.arange(30) == 5


class Untouchable:
    """A cell that nothing can convert."""

    def __str__(self):
        raise AssertionError("an unused column was converted")


KINDS = {
    "pandas": pd.DataFrame,
    "astropy": lambda columns: astropy.table.Table({name: np.array(cells, object) for name, cells in columns.items()}),
    "dict": dict,
}


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_needed_columns_are_converted(bolt, kind):
    unused = {"note": [1, "a", 2.5] * 10, "thing": [Untouchable()] * 30, "z": MAG * 1j, "nothing": [None] * 30}
    table = KINDS[kind]({"time": TIME, "mag": MAG, **unused})
    np.testing.assert_array_equal(bolt.embed_batch(table).to_numpy(), bolt(MAG)[0, 0])
    with pytest.raises(ValueError, match="column `note` cannot be read"):
        bolt.embed_batch(table, keep="note")
    with pytest.raises(ValueError, match="Its columns are: time, mag, note, thing, z, nothing"):
        bolt.embed_batch(table, mag="m")


def test_a_survey_is_recognised_by_columns_that_are_not_read(bolt):
    columns = {"oid": [7] * 30, "hjd": TIME + 2400000.5, "mjd": TIME, "mag": MAG, "magerr": MAG / 100}
    frame = pd.DataFrame(columns).assign(catflags=FIFTH * 32768, filtercode="zg", expid=1, ccdid=2)
    table = bolt.embed_batch(frame)
    assert rows(table) == rows(bolt.embed_batch(pa.table(frame))) and table["n_dropped"].tolist() == [1]


def test_nested_columns_that_start_empty(bolt):
    columns = {"id": [1, 2, 3], "time": [None, [], TIME], "mag": [None, [], MAG], "tags": [["a"], [1], []]}
    for table in (bolt.embed_batch(columns), bolt.embed_batch(pd.DataFrame(columns))):
        assert table["status"].tolist() == ["empty", "empty", "ok"]
        np.testing.assert_array_equal(table.to_numpy()[2:], bolt(MAG)[0, 0])


CLOCKS = {
    "Time": astropy.time.Time(TIME + 2400000.5, format="jd"),
    "TimeDelta": astropy.time.TimeDelta(TIME * u.d),
    "hours": TIME * 24 * u.h,
    "datetime64": DATES,
    "datetime": DATES.astype(datetime.datetime),
    "big-endian": TIME.astype(">f8"),
    "text": TIME.astype(str),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_any_clock_gives_mjd(file_of, clock):
    # Only AstraCLR sees the origin.
    model, others = our_model("astra-clr", file_of("astra-clr")), {"mag": MAG * u.mag, "magerr": MAG / 100}
    table = astropy.table.QTable({"time": CLOCKS[clock], "band": [b"g "] * 30, **others})
    assert_same(model.embed_batch(table).to_numpy(), model(TIME, MAG, MAG / 100, [0] * 30)[0, 0])


def test_a_time_series_with_units_and_masks(file_of):
    model = our_model("atcat", file_of("atcat"))
    time = astropy.time.Time(TIME, format="mjd")
    time[9] = np.ma.masked
    columns = {
        "flux": astropy.utils.masked.Masked(MAG * u.uJy, FIFTH),
        "flux_err": MAG / 10 * u.uJy,
        "band": ["r"] * 30,
    }
    series = astropy.timeseries.TimeSeries(time=time, data=columns)
    series["place"] = SkyCoord(np.zeros(30) * u.deg, np.zeros(30) * u.deg)
    table = model.embed_batch(series)
    assert table["n_dropped"].tolist() == [2]
    time, flux = np.delete(TIME, [5, 9]), np.delete(MAG, [5, 9]) * 1000
    assert_same(table.to_numpy(), model(time, flux, flux / 10, [2] * 28)[0, 0])


def test_columns_keep_their_values(bolt):
    columns = {
        "id": [2**64 - 1, 7],
        "time": np.stack([TIME, TIME]),
        "mag": np.ma.array([MAG, MAG], mask=[FIFTH, FIFTH & False]),
        "band": "g",
        "label": [None, b"007"],
        "count": np.ma.array([3, 2**60 + 1], mask=[True, False]),
        "is_known": [True, False],
        "match": pd.array([2**60 + 1, None], "Int64"),
        "name": pa.array(["a", None]),
    }
    table = bolt.embed_batch(columns, keep=["label", "count", "is_known", "match", "name"])
    assert (table["match"].tolist(), table["name"].tolist()) == ([2**60 + 1, None], ["a", None])
    found = {name: table[name].tolist() for name in ("id", "band", "n_used", "label", "count", "is_known")}
    assert found == {
        "id": [2**64 - 1, 7],
        "band": ["g", "g"],
        "n_used": [29, 30],
        "label": [None, "007"],
        "count": [None, 2**60 + 1],
        "is_known": [True, False],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": TIME, "mag": MAG[1:]}, "`mag` has 29 rows but `time` has 30"),
        ({"id": [1, 2], "time": [TIME, TIME], "mag": [MAG, 17.0]}, "`mag`.*mixes arrays and single values"),
        ({"id": [1, 2], "time": [TIME * u.d, TIME * u.h], "mag": [MAG, MAG]}, "`time`.*mixes the units d and h"),
        ({"id": [1, 2], "time": [TIME, TIME], "mag": [MAG, MAG[1:]]}, "29"),
        ({"time": TIME, "mag": MAG.reshape(30, 1, 1)}, r"`mag`.*shape \(30, 1, 1\)"),
        ({"time": TIME, "mag": MAG + 0j}, "`mag`.*complex"),
        ({"id": [1, "1"] * 15, "time": TIME, "mag": MAG}, "`id`.*int and str"),
        ({}, "no column has a usual name"),
    ],
)
def test_bad_columns(bolt, columns, message):
    with pytest.raises(ValueError, match=message):
        bolt.embed_batch(columns)


@pytest.fixture(scope="module")
def result(bolt, stars):
    """Ten rows, of which the first is not `ok`."""
    return bolt.embed_batch(stars[:200].assign(ra=stars["id"] / 8), keep="ra", min_points=20)


@pytest.mark.parametrize(
    "key", [np.arange(10) % 3 == 0, pd.Series(np.arange(10) > 6), slice(8, 2, -2), [9, 0, -1], [], np.zeros(10, bool)]
)
def test_rows_are_picked_as_numpy_picks_them(result, key):
    picked, positions = result[key], np.arange(10)[key]
    assert picked.to_arrow().to_pylist() == result.to_arrow().take(positions).to_pylist()
    np.testing.assert_array_equal(picked.to_numpy(), result.to_numpy()[positions], strict=True)
    assert (picked.metadata, picked.summary, len(result)) == (result.metadata, result.summary, 10)


def test_a_mask_leaves_the_embedded_rows(result):
    assert repr(result).endswith("(9 ok, 1 too_few_points)>") and repr(result[result.ok]).endswith("(9 ok)>")
    assert "ra" in result and "dec" not in result
    for key, error in ((np.ones(9, bool), IndexError), ([10], IndexError), (0, TypeError), (["id"], TypeError)):
        with pytest.raises(error):
            result[key]


def test_a_result_is_written_as_the_command_writes_it(bolt, result, stars, tmp_path):
    result.to_parquet(tmp_path / "result.parquet")
    stars[:200].assign(ra=stars["id"] / 8).to_parquet(tmp_path / "in.parquet")
    lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "job.parquet", bolt, keep="ra", min_points=20)
    assert pq.read_table(tmp_path / "result.parquet").equals(pq.read_table(tmp_path / "job.parquet"), True)
    result[result.ok].to_parquet(tmp_path / "ok.parquet")
    assert rows(lcembed.read_embeddings(tmp_path / "ok.parquet")) == rows(result)[1:]
    with pytest.raises(FileNotFoundError):
        result.to_parquet(tmp_path / "absent/out.parquet")


@pytest.mark.parametrize("output", ["out.parquet", "out.npy", "parts/"])
@pytest.mark.parametrize("options", [{}, {"wide": True}, {"dtype": "float16"}], ids=str)
def test_every_stored_form_is_read(bolt, stars, tmp_path, output, options):
    inputs = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, part in zip(inputs, (stars[:100], stars[100:200]), strict=True):
        part.to_parquet(path)
    lcembed.embed_files(inputs, f"{tmp_path}/{output}", bolt, min_points=20, **options)
    table, expected = (
        lcembed.read_embeddings(tmp_path / output),
        bolt.embed_batch(stars[:200], min_points=20, **options),
    )
    assert table.column_names == expected.column_names and not hasattr(table, "summary")
    assert table.metadata["lcembed.weights_sha256"] == bolt.weights_sha256
    for again in (table, pickle.loads(pickle.dumps(table)), table[::-1][::-1]):
        for name in table.column_names:
            np.testing.assert_array_equal(again[name], expected[name], strict=True)


def test_sequences_are_picked_written_and_read(bolt_file, tmp_path):
    table = our_model("chronos-bolt-tiny", bolt_file, output="sequence").embed_batch(mag=[MAG, [], MAG[:10]])
    table[::-1].to_parquet(tmp_path / "out.parquet")
    sequences = lcembed.read_embeddings(tmp_path / "out.parquet")["embedding"]
    assert [sequence.tolist() for sequence in sequences] == [one.tolist() for one in table["embedding"][::-1]]
    assert [len(sequence) for sequence in sequences] == [1, 0, 2]


def test_what_is_no_table_of_embeddings(stars, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.parquet"):
        lcembed.read_embeddings(tmp_path / "absent.parquet")
    stars.to_parquet(tmp_path / "curves.parquet")
    with pytest.raises(ValueError, match="curves.parquet"):
        lcembed.read_embeddings(tmp_path / "curves.parquet")


def test_a_list_of_alerts_as_dicts_is_a_table(bolt):
    points = [{"jd": 2459000.5 + day, "fid": 1, "magpsf": 18.0 + day % 3, "sigmapsf": 0.1} for day in range(9)]
    history = [{"jd": 2458999.5, "fid": 1, "magpsf": None}, *points[:8]]
    alerts = [
        {"objectId": "A", "candidate": points[0], "prv_candidates": None, "cutout": {"stampData": b"\x1f\x8b"}},
        {"objectId": "A", "candidate": points[8], "prv_candidates": history},
    ]
    found = bolt.embed_batch(alerts)
    assert found.summary.dropped == {"upper limit": 1, "repeat of an earlier alert": 1}
    flat = [{"mjd": point["jd"], "mag": point["magpsf"]} for point in points]
    assert_same(np.asarray(found), np.asarray(bolt.embed_batch(flat)))
