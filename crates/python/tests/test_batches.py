"""The batch call and `embed_files`, beside the command that the wheel installs."""

import logging
import pickle
import threading

import astropy.table
import astropy.units as u
import lcembed
import nested_pandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from wheel_support import COLUMNS, arguments, assert_same, our_model, rows, run_command, run_script

TIME, MAG = arguments("astromer1", (60,))


@pytest.fixture(scope="module")
def stars_file(stars, tmp_path_factory):
    path = tmp_path_factory.mktemp("stars") / "stars.parquet"
    stars.to_parquet(path)
    return path


@pytest.fixture(scope="module")
def expected(bolt_file, stars_file):
    run_command("embed", stars_file, "-o", stars_file.with_name("out.parquet"), "--threads", 1, "--weights", bolt_file)
    return pq.read_table(stars_file.with_name("out.parquet"))


def nested(stars):
    return nested_pandas.NestedFrame.from_flat(stars, base_columns=[], on="id", name="lc").loc[stars["id"].unique()]


TABLES = {
    "pandas": lambda stars: stars,
    "pandas categories": lambda stars: stars.astype({"band": "category"}),
    "pandas index": lambda stars: stars.set_index("id"),
    "pandas lists": lambda stars: stars.groupby("id", sort=False).agg(list),
    "pyarrow": pa.table,
    "pyarrow stream": lambda stars: pa.table(stars).to_reader(max_chunksize=100),
    "polars": pl.from_pandas,
    "polars categories": lambda stars: pl.from_pandas(stars).cast({"band": pl.Categorical}),
    "polars nested": lambda stars: (
        pl.from_pandas(stars).group_by("id", maintain_order=True).agg(lc=pl.struct("time", "mag", "band"))
    ),
    "nested-pandas": nested,
    "astropy": astropy.table.Table.from_pandas,
    "structured array": lambda stars: stars.to_records(index=False),
    "dict of series": lambda stars: dict(stars.items()),
    "dict of lists": lambda stars: stars.to_dict("list"),
    "dict of curves": lambda stars: stars.groupby("id", sort=False).agg(list).reset_index().to_dict("list"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_gives_the_commands_rows(bolt, stars, expected, kind):
    assert rows(bolt.embed_batch(TABLES[kind](stars))) == rows(expected)


def test_lists_and_flat_arrays_give_the_commands_rows(bolt, stars, expected):
    objects = [curve for _, curve in stars.groupby("id", sort=False)]
    ids, offsets = stars["id"].unique(), np.cumsum([0, *map(len, objects)])
    lists = {name: [curve[name] for curve in objects] for name in ("time", "mag", "band")}
    assert rows(bolt.embed_batch(id=ids, **lists)) == rows(expected)
    flat = {name: stars[name] for name in ("time", "mag", "band")}
    assert rows(bolt.embed_batch(id=ids, offsets=offsets, **flat)) == rows(expected)

    curves = stars.groupby(["id", "band"], sort=False).agg(list).reset_index()
    one_label_each = bolt.embed_batch(id=curves["id"], band=curves["band"], time=curves["time"], mag=curves["mag"])
    assert rows(one_label_each) == rows(expected)


@pytest.mark.parametrize(
    ("name", "counts", "keys"),
    [
        ("chronos-bolt-tiny", (60,), ["mag"]),
        ("astromer1", (251,), ["time", "mag"]),
        ("atat", (5, 9, 7, 6, 3, 4), ["time", "flux", "band"]),
        ("atcat", (40,), ["time", "flux", "error", "band"]),
        ("astra-clr", (9, 12, 5), ["time", "mag", "error", "band"]),
    ],
)
def test_a_batch_gives_what_single_calls_give(file_of, name, counts, keys):
    model = our_model(name, file_of(name), reduction="weighted-windows")
    curves = [arguments(name, counts, seed) for seed in (1, 2, 3)]
    table = model.embed_batch(**dict(zip(keys, zip(*curves, strict=True), strict=True)))
    np.testing.assert_array_equal(table.to_numpy(), [model(*curve)[0, 0, 0] for curve in curves], strict=True)
    assert table["id"].tolist() == [0, 1, 2]


def test_the_models_options_carry_over(astromer_file, file_of):
    band = np.resize(["g", "r", "i"], 60)
    model = our_model("astromer1", astromer_file, bands=["r", "g"], output="max", reduction=["beginning", "end"])
    table = model.embed_batch(time=[TIME], mag=[MAG], band=[band])
    assert (table["band"].tolist(), table.summary.other_bands) == (["r", "g"], {"i": 20})
    np.testing.assert_array_equal(table.to_numpy(), model(TIME, MAG, band).reshape(2, -1))

    model = our_model("atat", file_of("atat"), band_groups=[{"g": 1, "r": 2}, {"i": 0}], mag_zp=25)
    for table in (
        model.embed_batch(time=[TIME], flux=[MAG], band=[band]),
        model.embed_batch(pa.table({"time": TIME, "flux": MAG, "band": band})),
    ):
        np.testing.assert_array_equal(table.to_numpy(), model(TIME, MAG, band)[:, 0, 0])


def test_a_seeded_draw_is_the_commands(astromer_file, tmp_path):
    time, mag = arguments("astromer1", (251,))
    pq.write_table(pa.table({"id": [5] * 251, "time": time, "mag": mag}), tmp_path / "in.parquet")
    options = ["--model", "astromer1", "--weights", astromer_file, "--reduction", "random-subsample", "--seed", 7]
    run_command("embed", tmp_path / "in.parquet", "-o", tmp_path / "out.npy", *options)
    model = our_model("astromer1", astromer_file, reduction="random-subsample", reduction_kwargs={"rng": 7})
    np.testing.assert_array_equal(model.embed_batch(id=[5], time=[time], mag=[mag]), np.load(tmp_path / "out.npy"))
    assert (model.embed_batch(id=[5], time=[time], mag=[mag], seed=8).to_numpy() != np.load(tmp_path / "out.npy")).any()


def test_cleaning_and_statuses(bolt, caplog):
    def with_one(value):
        return [*MAG[:5], value, *MAG[6:]]

    dirty = [with_one(value) for value in (np.nan, np.inf, None, 99.733, -99)]
    dirty.append(np.ma.masked_equal(with_one(12.0), 12.0))
    mags = [*dirty, MAG[::-1], [], None, [np.nan], [17.0], np.full(60, 19.23)]
    times = [*[TIME] * 6, TIME[::-1], [], None, [1.0], [1.0], TIME]
    table = bolt.embed_batch(time=times, mag=mags)
    assert table["status"].tolist() == ["ok"] * 7 + ["empty"] * 3 + ["too_few_points", "constant"]
    assert table["n_dropped"].tolist() == [1] * 6 + [0, 0, 0, 1, 0, 0]
    assert table["n_used"].tolist() == [59] * 6 + [60, 0, 0, 0, 1, 60]
    vectors = table.to_numpy()
    np.testing.assert_array_equal(vectors[:7], [*[bolt(np.delete(MAG, 5))[0, 0, 0]] * 6, bolt(MAG)[0, 0, 0]])
    assert np.isnan(vectors[7:]).all() and table.ok.tolist() == [True] * 7 + [False] * 5
    assert table.to_arrow()["embedding"].null_count == 5
    assert table.summary.dropped == {"missing time or value": 5, "sentinel magnitude": 2}
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "2: sentinel magnitude" in caplog.text and "3 empty" in caplog.text

    with pytest.raises(ValueError, match="would be dropped.*`strict`"):
        bolt.embed_batch(time=times, mag=mags, strict=True)
    assert bolt.embed_batch(mag=[with_one(99.733)], sentinel=200)["n_used"].tolist() == [60]


def test_placeholders_are_dropped_as_by_the_command(bolt, bolt_file, tmp_path):
    """The Rust test `the_library_drops_what_the_command_drops` has the same placeholders."""
    time, flux, error = 59_000 + np.arange(20.0), 17 + np.sin(np.arange(20.0)), np.full(20, 0.25)
    flux[2], error[2], error[5], time[7], flux[9] = -999, -999, -99, 0, np.nan
    time[11], flux[11], error[11] = -1, 0, 0
    pq.write_table(pa.table({"id": [0] * 20, "mjd": time, "flux": flux, "flux_err": error}), tmp_path / "in.parquet")
    run_command("embed", tmp_path / "in.parquet", "--weights", bolt_file, "-o", tmp_path / "out.parquet")
    found = rows(bolt.embed_batch(time=[time], flux=[flux], error=[error], quiet=True))
    assert found == rows(pq.read_table(tmp_path / "out.parquet")) and found[0]["n_dropped"] == 5


def test_times_and_bands_are_converted(astromer):
    dates = np.datetime64("1858-11-17") + (TIME * 86400e6).astype("timedelta64[us]")
    bands = [np.full(60, b"g"), np.full(60, b"g "), np.full(60, b"g")]
    table = astromer.embed_batch(
        time=[TIME * 24 * u.h, dates, TIME.astype(">f8")], mag=[MAG.astype(str)] * 3, band=bands
    )
    assert table["band"].tolist() == ["g"] * 3
    assert_same(table.to_numpy(), np.repeat(astromer(TIME, MAG)[0, 0], 3, axis=0))


def test_coarse_times_and_long_curves_are_reported(bolt, astromer):
    coarse = astromer.embed_batch(time=[(TIME + 2400000.5).astype(np.float32)], mag=[MAG])
    assert "float32" in str(coarse.summary)
    time, mag = arguments("astromer1", (201,))
    assert astromer.embed_batch(time=[time], mag=[mag], reduction="non-overlapping-windows").summary.thin_windows == 1
    assert bolt.embed_batch(mag=[np.resize(MAG, 10**6)], reduction="end").summary.cut == 1


@pytest.mark.parametrize("ids", [[2**53 + 1, -3], [2**64 - 1, 7], ["007", "7"], ["a", "a "], np.array(["a", "b"])])
def test_ids_are_kept_exactly(bolt, ids):
    assert bolt.embed_batch(id=ids, mag=[MAG, MAG])["id"].tolist() == list(ids)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"time": [TIME, TIME], "mag": [MAG, MAG[1:]], "id": ["a", "b"]},
            "object `b`: `time` has 60 entries but `mag`",
        ),
        ({"time": [TIME], "mag": [MAG], "band": [["g"]]}, "object `0`: `band` has 1 entries"),
        ({"time": [TIME], "mag": [MAG, MAG]}, "`time` has 1 curves but `mag` has 2"),
        ({"time": [TIME], "mag": [MAG[:, None]]}, r"`mag\[0\]` has the shape \(60, 1\)"),
        ({"time": TIME, "mag": MAG}, "flat arrays with `offsets`"),
        ({"time": TIME, "mag": MAG, "offsets": [0, 30]}, "`offsets` end at 30"),
        ({"time": TIME, "mag": MAG, "offsets": [0, 70, 60]}, "never fall"),
        ({"time": TIME, "mag": MAG, "offsets": [0.0, 60.0]}, "integers"),
        ({"time": [TIME], "mag": [["x"] * 60]}, r"`mag\[0\]\[0\]` is 'x'"),
        ({"time": [TIME], "mag": [MAG], "id": [1, 2]}, "one id for each"),
        ({"time": [TIME], "mag": [MAG], "id": [None]}, "id"),
        ({"time": [TIME], "mag": [MAG * 1000]}, "`flux`"),
        ({"time": [TIME * 86400], "mag": [MAG]}, "`time_unit`"),
        ({"time": [TIME], "mag": [MAG], "band": ["R"], "bands": ["r"]}, "case matters"),
        ({"time": [TIME], "mag": [MAG], "min_pionts": 3}, "`min_points`"),
        ({"time": [TIME], "mag": [MAG], "device": "cpu"}, "settled when a model is built"),
        ({"time": [TIME] * 3, "mag": [MAG] * 3, "id": ["a", "b", "a"]}, "curves 0 and 2 both have the id 'a'"),
        ({"time": [TIME] * 2, "mag": [MAG] * 2, "id": [4, 4]}, "curves 0 and 1 both have the id '4'"),
        ({"time": TIME, "mag": MAG, "offsets": [0, 9, 60], "id": [4.0, 4.0]}, "curves 0 and 1 both have the id"),
        (
            {"time": [TIME] * 3, "mag": [MAG] * 3, "id": [4, 4, 4], "band": ["g", "r", "g "]},
            "curves 0 and 2 both have the id '4' and the band 'g'",
        ),
        ({"mag": [MAG]}, "needs `time`"),
        ({"time": "mjd", "mag": "m"}, "need a table"),
        ({}, "give a table"),
    ],
)
def test_bad_batches(astromer, given, message):
    with pytest.raises(ValueError, match=message):
        astromer.embed_batch(**given)


def test_bad_tables(bolt, stars):
    with pytest.raises(ValueError, match="no column `m` for `mag`.*Its columns are: id, time"):
        bolt.embed_batch(stars, mag="m")
    with pytest.raises(ValueError, match="`id`"):
        bolt.embed_batch(pd.DataFrame({"time": [TIME, TIME], "mag": [MAG, MAG]}))
    with pytest.raises(ValueError, match="either a table or arrays"):
        bolt.embed_batch(stars, mag=stars["mag"])
    with pytest.raises(ValueError, match="^invalid value x for `threads`: invalid digit found in string$"):
        bolt.embed_batch(stars, threads="x")
    with pytest.raises(TypeError, match="embed_files"):
        bolt.embed_batch("stars.parquet")

    def broken():
        yield from pa.table(stars).to_batches(max_chunksize=100)[:2]
        raise OSError("the disk is gone")

    with pytest.raises(ValueError, match="the disk is gone"):
        bolt.embed_batch(pa.RecordBatchReader.from_batches(pa.table(stars).schema, broken()))


def test_the_table_in_every_form(bolt, stars, expected):
    table = bolt.embed_batch(stars.assign(ra=stars["id"] / 8), keep=["ra"])
    assert table.column_names == [*COLUMNS, "ra"] and len(table) == 60
    np.testing.assert_array_equal(table["ra"], table["id"] / 8)
    np.testing.assert_array_equal(np.asarray(table), np.float32(expected["embedding"].to_pylist()), strict=True)
    assert pl.DataFrame(table)["embedding"].to_numpy().shape == (60, 256)
    assert table.to_pandas()["band"].tolist() == expected["band"].to_pylist()
    assert table.metadata["lcembed.weights_sha256"] == bolt.weights_sha256
    assert rows(pickle.loads(pickle.dumps(table))) == rows(table)
    assert bolt.embed_batch(stars, wide=True).to_numpy().shape == (12, 5 * 256)
    assert bolt.embed_batch(stars, where=["mag < 0"])["status"].tolist() == ["empty"] * 60
    assert bolt.embed_batch(mag=[]).to_numpy().shape == (0, 256)
    with pytest.raises(KeyError):
        table["dec"]


def test_sequences_keep_their_lengths(bolt_file):
    model = our_model("chronos-bolt-tiny", bolt_file, output="sequence")
    table = model.embed_batch(mag=[MAG, [], MAG[:20]])
    assert [sequence.shape for sequence in table["embedding"]] == [(4, 256), (0, 256), (2, 256)]
    np.testing.assert_array_equal(table["embedding"][2], model(MAG[:20])[0, 0])
    with pytest.raises(ValueError, match="differ in length"):
        table.to_numpy()


def test_other_threads_run_during_a_batch(bolt, stars):
    # The stream can only end once another thread has run Python code.
    asked, answered = threading.Event(), threading.Event()
    table = pa.table(stars)

    def batches():
        asked.set()
        assert answered.wait(60)
        yield from table.to_batches()

    threading.Thread(target=lambda: asked.wait(60) and answered.set()).start()
    assert len(bolt.embed_batch(pa.RecordBatchReader.from_batches(table.schema, batches()))) == 60


def test_arrow_input_is_not_copied(bolt_file):
    code = """
        import sys, numpy as np, pyarrow as pa, lcembed
        def peak():
            return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if line.startswith("VmHWM"))
        model = lcembed.ChronosBolt.from_file(sys.argv[1], size="tiny", threads=1)
        time = np.arange(20_000_000, dtype=np.float64)
        time /= 1000
        lists = pa.ListArray.from_arrays(np.arange(0, len(time) + 1, 10_000, dtype=np.int32), time)
        table = pa.table({"id": np.arange(2000), "time": lists, "flux": lists})
        before = peak()
        assert len(model.embed_batch(table, min_points=20_000, quiet=True)) == 2000
        print((peak() - before) / time.nbytes)
    """
    assert float(run_script(code, bolt_file).stdout) < 0.4


@pytest.mark.parametrize("call", ["model.embed_batch(mag=curves)", "lcembed.embed_files(path, 'out.parquet', model)"])
def test_ctrl_c_stops_a_job(bolt_file, tmp_path, call):
    # Left alone, the job takes minutes.
    code = f"""
        import os, signal, sys, threading, numpy as np, pyarrow as pa, pyarrow.parquet as pq, lcembed
        model = lcembed.ChronosBolt.from_file(sys.argv[1], size="tiny", threads=1)
        curves = [np.sin(np.arange(2048.0))] * 4000
        path = "in.parquet"
        pq.write_table(pa.table({{"id": range(4000), "time": [np.arange(2048.0)] * 4000, "mag": curves}}), path)
        def interrupt():
            while not any(open(f"/proc/self/task/{{task}}/comm").read() == "lcembed-job\\n" for task in os.listdir("/proc/self/task")):
                threading.Event().wait(0.02)
            threading.Event().wait(0.5)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped", len(model.embed_batch(mag=curves[:2])))
    """  # noqa: E501
    assert run_script(code, bolt_file, cwd=tmp_path).stdout == "stopped 2\n"
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_embed_files_does_what_the_command_does(bolt_file, bolt, stars, stars_file, expected, tmp_path):
    latin1 = tmp_path / "poids \udce9"
    latin1.symlink_to(bolt_file)
    summary = lcembed.embed_files(stars_file, tmp_path / "out.parquet", threads=1, weights=latin1)
    assert pq.read_table(tmp_path / "out.parquet").equals(expected, check_metadata=True)
    assert summary.statuses == {"ok": 60}

    source = tmp_path / "stars.csv"
    stars[:300].to_csv(source, index=False)
    options = ["--bands", "r,g", "--wide", "--where", "magerr < 0.02", "--min-points", 5, "--dtype", "float16"]
    printed = run_command("embed", source, "-o", tmp_path / "command.parquet", "--weights", bolt_file, *options).stderr
    summary = lcembed.embed_files(
        [source],
        tmp_path / "parts",
        bolt,
        bands=["r", "g"],
        wide=True,
        where="magerr < 0.02",
        min_points=5,
        dtype="float16",
    )
    (part,) = (tmp_path / "parts").glob("*.parquet")
    assert pq.read_table(part).equals(pq.read_table(tmp_path / "command.parquet"))
    # The first line warns that these weights are not the published ones.
    assert printed.split("\n", 1)[1].startswith(str(summary))


def test_embed_files_raises_what_the_command_prints(bolt, stars_file, tmp_path):
    with pytest.raises(ValueError, match="absent.csv"):
        lcembed.embed_files(tmp_path / "absent.csv", tmp_path / "out.parquet")
    with pytest.raises(FileNotFoundError, match="create its folder"):
        lcembed.embed_files(stars_file, tmp_path / "absent/out.parquet")
    with pytest.raises(ValueError, match="unknown model"):
        lcembed.embed_files(stars_file, tmp_path / "out.parquet", "bolt")
    (tmp_path / "page.csv").write_text("<html></html>")
    with pytest.raises(ValueError, match="(?s)page.csv.*1 part"):
        lcembed.embed_files([stars_file, tmp_path / "page.csv"], tmp_path / "parts", bolt)
