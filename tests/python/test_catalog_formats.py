"""Files as pyarrow, Polars and astropy write them go in; pyarrow, pandas, Polars and NumPy open what comes out."""

import gzip
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from astropy.time import Time
from command_support import run

IDS = [2**53 + 1, 2**53, 7]
LENGTHS = [20, 33, 1]
CURVES = [
    {
        "mjd": [59000.0 + 1.25 * at for at in range(length)],
        "mag": [17 + (at * at * 7 + seed) % 64 / 64 for at in range(length)],
        "band": ["gr"[at % 2] for at in range(length)],
    }
    for seed, length in enumerate(LENGTHS)
]
LISTS = {name: [curve[name] for curve in CURVES] for name in CURVES[0]}
RECORDS = [[dict(zip(curve, row, strict=True)) for row in zip(*curve.values(), strict=True)] for curve in CURVES]
LONG = pa.table({"id": np.repeat(IDS, LENGTHS)} | {name: sum(lists, []) for name, lists in LISTS.items()})


def embed(path, *options):
    run("embed", path, "-o", path.parent / "out.parquet", *options)
    return pq.read_table(path.parent / "out.parquet")


def inspect(*arguments):
    return json.loads(run("inspect", "--json", *arguments).stdout)


def parquet(folder, table, **options):
    pq.write_table(pa.table(table), folder / "in.parquet", **options)
    return folder / "in.parquet"


def cast(name, kind):
    return LONG.set_column(LONG.column_names.index(name), name, LONG[name].cast(kind))


def astropy_table():
    return Table({name: np.array(LONG[name].to_pylist()) for name in LONG.column_names})


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    table = embed(parquet(tmp_path_factory.mktemp("plain"), LONG))
    assert table["id"].to_pylist() == [IDS[0], IDS[0], IDS[1], IDS[1], IDS[2]]
    assert table["status"].to_pylist() == ["ok"] * 4 + ["too_few_points"]
    return table


def lists(make):
    return {name: pa.array(cells, make(pa.array(cells[0]).type)) for name, cells in LISTS.items()}


LAYOUTS = {
    "list columns": {"id": IDS} | LISTS,
    "large lists": {"id": IDS} | lists(pa.large_list),
    "struct of lists": {"id": IDS, "lc": CURVES},
    "list of structs": {"id": IDS, "lc": RECORDS},
    "nested twice": {"id": IDS, "match": [{"lc": [rows[:5], rows[5:]]} for rows in RECORDS]},
    "an id for each observation too": {"id": IDS, "lc": [[row | {"id": 1} for row in rows] for rows in RECORDS]},
    "numbers as strings": cast("mag", pa.string()),
    "float32": cast("mjd", pa.float32()),
    "bands as bytes": cast("band", pa.binary()),
    "categories": LONG.set_column(3, "band", LONG["band"].dictionary_encode()),
    "pandas index": pa.Table.from_pandas(LONG.to_pandas().set_index("id")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_table(tmp_path, expected, layout):
    assert embed(parquet(tmp_path, LAYOUTS[layout], row_group_size=2)).equals(expected)


def write_ipc(opener, compression):
    def write(path):
        table = pa.table({"id": IDS} | lists(pa.list_view)) if compression is None else LONG
        with opener(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write_table(table, max_chunksize=2)

    return write


def write_heap(path):
    columns = [
        fits.Column("id", "K", array=IDS),
        fits.Column("mjd", "QD()", array=LISTS["mjd"]),
        fits.Column("mag", "PE()", array=LISTS["mag"]),
    ]
    fits.BinTableHDU.from_columns(columns).writeto(path)


def write_ascii_fits(path):
    forms = zip(LONG.column_names, ["I20", "D25.17", "F12.6", "A3"], strict=True)
    fits.TableHDU.from_columns([fits.Column(name, form, array=LONG[name].to_pylist()) for name, form in forms]).writeto(
        path
    )


WRITERS = {
    **{
        codec: lambda path, codec=codec: pq.write_table(LONG, path, compression=codec)
        for codec in ["none", "gzip", "brotli", "lz4", "zstd"]
    },
    "polars": lambda path: pl.from_arrow(LONG).write_parquet(path),
    "polars ipc": lambda path: pl.from_arrow(LONG).write_ipc(path),
    "feather": write_ipc(pa.ipc.new_file, "lz4"),
    "ipc stream": write_ipc(pa.ipc.new_stream, "zstd"),
    "list views": write_ipc(pa.ipc.new_file, None),
    "pandas csv": lambda path: LONG.to_pandas().to_csv(path),
    "pandas lists": lambda path: pd.DataFrame({"id": IDS} | LISTS).to_csv(path),
    "numpy lists": lambda path: pa.table({"id": IDS} | LISTS).to_pandas().to_csv(path),
    "ascii fits": write_ascii_fits,
    **{
        form: lambda path, form=form: astropy_table().write(path, format=form)
        for form in [
            "fits",
            "parquet",
            "ascii.ecsv",
            "ascii.ipac",
            "ascii.commented_header",
            "ascii.fixed_width",
            "ascii.fixed_width_two_line",
            "ascii.tab",
        ]
    },
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_format_gives_the_same_table_whatever_its_name(tmp_path, expected, writer):
    WRITERS[writer](tmp_path / "in")
    assert embed(tmp_path / "in").equals(expected)
    (tmp_path / "in.gz").write_bytes(gzip.compress((tmp_path / "in").read_bytes()))
    assert inspect(tmp_path / "in.gz") == inspect(tmp_path / "in")


def test_fits_arrays_in_the_heap(tmp_path):
    write_heap(tmp_path / "in.fits")
    assert embed(tmp_path / "in.fits").equals(embed(parquet(tmp_path, LONG), "--band", "none"))


def test_fits_scaling_nulls_and_unsigned_ids(tmp_path):
    table = Table({"id": np.full(3, 2**64 - 1, np.uint64), "mjd": [1, 2, 3], "mag": np.int16([1700, -1, 1850])})
    hdu = fits.table_to_hdu(table)
    hdu.writeto(tmp_path / "in.fits")
    with fits.open(tmp_path / "in.fits", "update") as file:
        file[1].header.update(TSCAL3=0.01, TZERO3=1.0, TNULL3=-1)
    report = inspect(tmp_path / "in.fits")
    assert (report["dropped"], report["kept_value_sum"]) == (1, 37.5)
    assert embed(tmp_path / "in.fits")["id"].to_pylist() == [2**64 - 1]


@pytest.mark.parametrize("form", ["ascii.ecsv", "fits", "parquet"])
def test_astropy_times_units_and_masks(tmp_path, form):
    mag = MaskedColumn([17.0, 55.0, 18.0], mask=[False, True, False])
    Table({"time": Time([58880.5, 58881, 58882.25], format="mjd"), "mag": mag}).write(tmp_path / "a", format=form)
    report = inspect(tmp_path / "a")
    assert (report["kept_mjd_min"], report["kept_mjd_max"], report["kept_value_sum"]) == (58880.5, 58882.25, 35)
    Table({"time": [0.0, 36.0] * units.h, "flux": [10.0, 100.0] * units.mJy}).write(tmp_path / "b", format=form)
    report = inspect(tmp_path / "b", "--magnitudes")
    assert (report["kept_mjd_max"], report["kept_converted_sum"]) == (1.5, pytest.approx(13.9 + 11.4))


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("ms", "America/Santiago")])
def test_timestamps_become_mjd(tmp_path, kind):
    noon = pa.array([1580558400], pa.timestamp("s")).cast(kind)
    assert inspect(parquet(tmp_path, {"time": noon, "mag": [17.0]}))["kept_mjd_min"] == 58880.5


def test_float32_julian_dates_warn_once(tmp_path):
    def said(first):
        table = {"time": np.float32(first + np.arange(20_000) / 100), "mag": np.full(20_000, 17.0)}
        return run("inspect", parquet(tmp_path, table)).stderr

    assert said(2458000).count("0.25 days") == 1 and said(58000) == ""


@pytest.mark.parametrize("nest", [[None, [], RECORDS[0]], [None, {"mjd": [], "mag": [], "band": []}, CURVES[0]]])
def test_null_and_empty_lists_are_empty_rows(tmp_path, nest):
    table = embed(parquet(tmp_path, {"id": [1, 2, 3], "lc": nest}))
    assert table["status"].to_pylist() == ["empty", "empty", "ok", "ok"]
    assert table["band"].to_pylist() == [None, None, "g", "r"]


def test_a_band_beside_an_empty_list_keeps_its_row(tmp_path):
    table = {"id": [1, 1], "band": ["g", "r"], "mjd": [[1.0, 2.0], None], "mag": [[17.0, 18.0], None]}
    assert embed(parquet(tmp_path, table)).select(["band", "status"]).to_pydict() == {
        "band": ["g", "r"],
        "status": ["ok", "empty"],
    }


def test_dotted_names_choose_between_nests(tmp_path):
    path = parquet(tmp_path, {"id": IDS, "ztf": CURVES, "ps1": [rows[:1] for rows in RECORDS]})
    assert "`ztf.mag` or `ps1.mag`" in run("inspect", path, fails=True).stderr
    assert (inspect(path, "--mag", "ztf.mag")["kept"], inspect(path, "--mag", "ps1.mag")["kept"]) == (54, 3)


@pytest.mark.parametrize(
    "columns, words",
    [
        ({"id": [1, None]}, "row 2: the id `id` is missing"),
        ({"id": [1.0, 2.0**53 + 2]}, "row 2, column `id`: the id `9007199254740994` is a float"),
        ({"mag": ["17", "x"]}, "row 2, column `mag`: `x` is not a number"),
        ({"mag": [True, False]}, "column `mag`: it has the type Boolean"),
        ({"mag": pa.array([[17.0], [18.0]], pa.list_(pa.float64(), 1))}, "`mag` is list of Float64"),
        ({"mjd": [[1.0], [1.0, 2.0]], "mag": [[17.0], [18.0]]}, "row 2: object `2` has 1 entries in `mag` but 2"),
    ],
)
def test_bad_columns_are_named_with_the_row(tmp_path, columns, words):
    path = parquet(tmp_path, {"id": [1, 2], "mjd": [1.0, 2.0], "mag": [17.0, 18.0]} | columns)
    assert words in run("inspect", path, fails=True).stderr


@pytest.mark.parametrize("writer", ["zstd", "fits", "feather"])
def test_truncated_files_are_refused(tmp_path, writer):
    WRITERS[writer](tmp_path / "in")
    whole = (tmp_path / "in").read_bytes()
    (tmp_path / "in").write_bytes(whole[: len(whole) * 7 // 10])
    assert "truncated" in run("inspect", tmp_path / "in", fails=True).stderr


def test_a_row_of_too_many_points_is_refused_from_the_footer(tmp_path):
    path = parquet(tmp_path, {"id": [1], "mjd": [np.zeros(5000)], "mag": [np.zeros(5000)]})
    assert (
        "5000 points in one row, and the limit is 100" in run("inspect", path, "--max-points", "100", fails=True).stderr
    )


@pytest.mark.parametrize("kind", [pa.int32(), pa.uint64(), pa.float64(), pa.string()])
def test_ids_and_kept_columns_keep_their_types(tmp_path, kind):
    kept = {"ra": np.float32([0.1, 0.1]), "known": [True, True], "seen": pa.array([5, 5], pa.timestamp("us", "UTC"))}
    table = pa.table({"id": pa.array([12, 12]).cast(kind), "mjd": [1, 2], "mag": [17, 18]} | kept)
    assert (
        embed(parquet(tmp_path, table), "--keep", "ra,known,seen")
        .select(["id", *kept])
        .equals(table.select(["id", *kept])[:1])
    )


@pytest.mark.parametrize(
    "mission, reference, quality, bad", [("Kepler", 2454833, "SAP_QUALITY", 256), ("TESS", 2457000, "QUALITY", 16)]
)
def test_kepler_and_tess(tmp_path, mission, reference, quality, bad):
    table = Table({"TIME": [2458881.0 - reference] * 3, "PDCSAP_FLUX": [100, 9, np.nan], "PDCSAP_FLUX_ERR": [1.0] * 3})
    table[quality] = [64, bad, 0]
    table.meta = {"TELESCOP": mission, "OBJECT": "Star 1", "BJDREFI": reference, "BJDREFF": 0.0, "RA_OBJ": 1.5}
    table.write(tmp_path / "any.fits")
    report = inspect(tmp_path / "any.fits", "--magnitudes", "--zero-point", "20.44")
    assert (report["layouts"][0]["survey"], report["kept_per_band"]) == (mission.lower(), {mission: 1})
    assert (report["kept_mjd_min"], report["kept_converted_sum"]) == (58880.5, pytest.approx(15.44))
    row = embed(tmp_path / "any.fits", "--keep", "header.RA_OBJ").to_pylist()[0]
    assert (row["id"], row["header.RA_OBJ"]) == ("Star 1", 1.5)


def timed(path, unit="s", column="TIME", **keywords):
    hdu = fits.table_to_hdu(Table({column: [86400.0, 216000.0], "FLUX": [1.0, 2.0]}, units={column: unit}))
    hdu.header.update(keywords)
    hdu.writeto(path, overwrite=True)
    report = inspect(path, "--time", column)
    return report["kept_mjd_min"], report["kept_mjd_max"]


def test_fits_time_keywords_that_astropy_does_not_read(tmp_path):
    path = tmp_path / "in.fits"
    assert timed(path, MJDREFI=59000, MJDREFF=0.25, MJDREF=1.0) == (59001.25, 59002.75)
    assert timed(path, MJDREF=59000.0, TIMEZERO=43200.0) == (59001.5, 59003)
    assert timed(path, MJDREF=59000.0, TIMEOFFS=43200.0, TIMEUNIT="s") == (59001.5, 59003)
    assert timed(path, MJDREF=40000.0, TIMEZERI=19000, TIMEZERF=0.5, TIMEUNIT="d") == (59001.5, 59003)
    assert timed(path, column="MIDDLE", MJDREF=59000.0, TCTYP1="TT") == (59001, 59002.5)


def test_fits_bits_in_a_condition(tmp_path):
    bits = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0]], bool)
    columns = [fits.Column("mjd", "D", array=[59000] * 3), fits.Column("flux", "D", array=[1, 2, 4])]
    fits.BinTableHDU.from_columns([*columns, fits.Column("status", "3X", array=bits)]).writeto(tmp_path / "in.fits")
    for condition, kept in [("status == 0", 1), ("status & 4 == 0", 3)]:
        assert inspect(tmp_path / "in.fits", "--where", condition)["kept_value_sum"] == kept


@pytest.mark.parametrize(
    "survey, columns",
    [
        ("tglc", {"cal_psf_flux": [1.0, 2, 4], "TESS_flags": [64, 512, 0], "TGLC_flags": [0, 0, 1]}),
        ("qlp", {"SAP_FLUX": [1.0, 2, 4], "KSPSAP_FLUX": [8.0] * 3, "QUALITY": [64, 512, 16]}),
    ],
)
def test_tess_pipelines(tmp_path, survey, columns):
    Table({"TIME": [1881.0] * 3} | columns, meta={"TELESCOP": "TESS", "BJDREFI": 2457000}).write(tmp_path / "in.fits")
    report = inspect(tmp_path / "in.fits")
    assert (report["layouts"][0]["survey"], report["kept_value_sum"], report["kept_mjd_min"]) == (survey, 1, 58880.5)


def test_starembed_has_a_struct_for_each_band(tmp_path):
    def band(*mags):
        return {"mjd": [59000.0 + at for at in range(len(mags))], "target": mags, "length": len(mags)}

    bands = [{"g": band(17.0, 18.0), "r": band(16.0, 17.0, 16.5)}, {"g": None, "r": band(15.0, 16.0)}]
    table = embed(parquet(tmp_path, {"sourceid": ["a", "b"], "bands_data": bands})).to_pydict()
    rows = list(zip(table["id"], table["band"], table["n_used"], strict=True))
    assert rows == [("a", "g", 2), ("a", "r", 3), ("b", "g", 0), ("b", "r", 2)]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuids_are_ids(tmp_path, kind):
    ids = [uuid.UUID(int=5), uuid.UUID("c4765b75-bfa4-4fc6-9d3a-9b3d11555506")]
    table = {"id": pa.array([one.bytes for one in ids], kind), "mjd": [59000.0] * 2, "mag": [17.0] * 2}
    assert embed(parquet(tmp_path, table))["id"].to_pylist() == [str(one) for one in ids]


def snana(folder, last=(2, 4), **keywords):
    head = Table(
        {"SNID": ["007 ", "8"], "NOBS": [2, 1], "PTROBS_MIN": [last[0] - 1, 4], "PTROBS_MAX": last}, meta=keywords
    )
    head.write(folder / "RUN_HEAD.FITS", format="fits", overwrite=True)
    phot = {
        "MJD": [1.0, 2, -777, 3],
        "BAND": ["g ", "g ", "- ", "Y "],
        "FLUXCAL": [10.0, 100, -777, 1000],
        "FLUXCALERR": [1.0] * 4,
    }
    Table(phot).write(folder / "RUN_PHOT.FITS.gz", format="fits", overwrite=True)


def test_snana_pairs(tmp_path):
    snana(tmp_path)
    report = inspect(tmp_path, "--magnitudes")
    assert (report["kept_per_band"], report["kept_converted_sum"]) == ({"g": 2, "Y": 1}, pytest.approx(25 + 22.5 + 20))
    assert embed(tmp_path / "RUN_PHOT.FITS.gz")["id"].to_pylist() == ["007", "8"]
    snana(tmp_path, ZP_FLUXCAL=31.4)
    assert inspect(tmp_path / "RUN_HEAD.FITS", "--magnitudes")["kept_converted_sum"] == pytest.approx(
        28.9 + 26.4 + 23.9
    )
    for last, words in [((3, 4), "separator"), ((2, 5), "NOBS is 1"), ((9, 4), "has 4 rows")]:
        snana(tmp_path, last)
        assert words in run("inspect", tmp_path / "RUN_HEAD.FITS", fails=True).stderr
    (tmp_path / "RUN_HEAD.FITS").unlink()
    assert "no HEAD file" in run("inspect", tmp_path / "RUN_PHOT.FITS.gz", fails=True).stderr


def test_alerts_join_history_and_drop_repeats(tmp_path):
    def point(day, mag):
        return {"jd": 2458881.0 + day, "fid": 1, "magpsf": mag, "sigmapsf": mag and 0.1}

    alerts = {
        "objectId": ["A", "B", "A"],
        "candidate": [point(1, 18.0), point(1, 20.0), point(2, 19.0)],
        "prv_candidates": [[point(0, None)], None, [point(0, None), point(1, 18.0)]],
    }
    report = inspect(parquet(tmp_path, alerts))
    assert report["dropped_by_reason"] == {"upper limit": 2, "repeat of an earlier alert": 1}
    assert (report["objects"], report["kept_value_sum"], report["kept_mjd_min"]) == (2, 57, 58881.5)


@pytest.mark.parametrize("options", [[], ["--dtype", "float16"], ["--pooling", "sequence"]])
def test_pandas_and_polars_open_the_output_with_its_failed_rows(tmp_path, expected, options):
    table = embed(parquet(tmp_path, LONG), *options)
    number = pa.float16() if "float16" in options else pa.float32()
    assert table["embedding"].type == pa.list_(pa.list_(number, 256) if "sequence" in options else number)
    frame, polar = pd.read_parquet(tmp_path / "out.parquet"), pl.read_parquet(tmp_path / "out.parquet")
    assert frame["embedding"].isna().tolist() == polar["embedding"].is_null().to_list() == [False] * 4 + [True]
    for first in [frame["embedding"][0], polar["embedding"][0].to_numpy()]:
        pooled = np.stack(first).mean(0) if "sequence" in options else first
        np.testing.assert_allclose(pooled, expected["embedding"][0].as_py(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_npy_comes_with_an_id_table(tmp_path, expected, dtype):
    run("embed", parquet(tmp_path, LONG), "-o", tmp_path / "out.npy", "--dtype", dtype)
    array = np.load(tmp_path / "out.npy")
    assert array.dtype == dtype and array.shape == (5, 256) and np.isnan(array[4]).all()
    np.testing.assert_array_equal(array[:4], np.array(expected["embedding"][:4].to_pylist(), dtype))
    assert pq.read_table(tmp_path / "out.ids.parquet").equals(expected.drop_columns("embedding"))


def test_a_folder_opens_as_one_table(tmp_path, expected):
    pq.write_table(LONG[:20], tmp_path / "a.parquet")
    pq.write_table(LONG[20:], tmp_path / "b.parquet")
    run("embed", tmp_path / "a.parquet", tmp_path / "b.parquet", "-o", tmp_path / "out")
    assert pq.read_table(tmp_path / "out").equals(expected)
    assert len(pd.read_parquet(tmp_path / "out")) == len(pl.read_parquet(tmp_path / "out/*.parquet")) == 5
