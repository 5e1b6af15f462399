"""Random tables, written by astropy in each format, give the counts, times and sums that astropy reads back."""

import json
import warnings

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.io.votable import parse_single_table, tree
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time, TimeDelta
from command_support import run

NAMES = ["RR Lyr", "SN 2011fe", "BD+17 4708", "x"]
# The format for writing and its options, and the same for reading.
FORMATS = {
    "csv": ("ascii.csv", {}, {}),
    "basic": ("ascii.basic", {}, {}),
    "tab": ("ascii.tab", {}, {}),
    "rdb": ("ascii.rdb", {}, {}),
    "commented header": ("ascii.commented_header", {}, {}),
    "fixed width": ("ascii.fixed_width", {}, {}),
    "fixed width with units": ("ascii.fixed_width", *[{"header_rows": ["name", "unit"]}] * 2),
    "two-line": ("ascii.fixed_width_two_line", {}, {}),
    "two-line with units": ("ascii.fixed_width_two_line", *[{"header_rows": ["name", "unit"]}] * 2),
    "rst": ("ascii.rst", {}, {}),
    "ipac": ("ascii.ipac", {}, {}),
    "mrt": ("ascii.mrt", {}, {}),
    "ecsv": ("ascii.ecsv", {}, {}),
    "ecsv with commas and masks": ("ascii.ecsv", {"delimiter": ",", "serialize_method": "data_mask"}, {}),
    "fits": ("fits", {}, {}),
    "parquet": ("parquet", {}, {}),
    **{f"votable {rows}": ("votable", {"tabledata_format": rows}, {}) for rows in ["tabledata", "binary", "binary2"]},
}
# Each format of time, and the scale in which it counts.
TIMES = dict.fromkeys(
    [
        "mjd",
        "jd",
        "unix",
        "decimalyear",
        "jyear",
        "byear",
        "plot_date",
        "iso",
        "isot",
        "fits",
        "yday",
        "jyear_str",
        "byear_str",
        "datetime64",
    ],
    "utc",
) | {"unix_tai": "tai", "gps": "tai", "cxcsec": "tt"}


def inspect(*arguments):
    return json.loads(run("inspect", "--json", *arguments).stdout)


def random_table(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(5, 60))

    def masked(values, unit):
        return MaskedColumn(values.round(4), mask=rng.random(count) < 0.2, unit=unit)

    columns = {
        "name": rng.choice(NAMES, count),
        "mjd": MaskedColumn(rng.uniform(50_000, 61_000, count).round(5), unit="d"),
        "flux": masked(rng.normal(0, 500, count), rng.choice(["Jy", "mJy", "uJy"])),
        "flux_err": masked(rng.uniform(0.1, 50, count), rng.choice(["mJy", "uJy"])),
        "band": rng.choice(["g", "r", "Sloan i"], count),
        "note": MaskedColumn(rng.choice(["thin cloud", "1 2", "a,b", "ok"], count), mask=rng.random(count) < 0.3),
        "count": MaskedColumn(rng.integers(0, 1000, count), mask=rng.random(count) < 0.3),
    }
    return Table({name: columns[name] for name in rng.permutation(list(columns))})


def numbers(column):
    return np.ma.filled(np.ma.masked_array(column, dtype=float), np.nan)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", FORMATS)
def test_random_tables_read_as_astropy_reads_them(tmp_path, name, seed):
    form, writing, reading = FORMATS[name]
    table = random_table(seed)
    if name in ["mrt", "votable binary"]:
        # astropy gives masked integers too few bytes in the one, and cannot write them in the other.
        table["count"] = table["count"].filled(0)
    with warnings.catch_warnings(action="ignore"):
        table.write(tmp_path / "in", format=form, **writing)
        table = Table.read(tmp_path / "in", format=form, **reading)
    table = table[np.isfinite(numbers(table["flux"]))]
    flux, error = table["flux"], table["flux_err"]
    to_flux_unit = error.unit.to(flux.unit) if flux.unit else 1
    bands, counts = np.unique(np.char.strip(np.array(table["band"], str)), return_counts=True)

    report = inspect(tmp_path / "in")
    assert report["kept_per_band"] == dict(zip(bands, counts, strict=True))
    assert report["objects_with_kept"] == len(set(table["name"]))
    assert [report["kept_mjd_min"], report["kept_mjd_max"]] == [table["mjd"].min(), table["mjd"].max()]
    assert report["kept_value_sum"] == pytest.approx(numbers(flux).sum(), rel=1e-12)
    assert report["kept_error_sum"] == pytest.approx(np.nansum(numbers(error)) * to_flux_unit, rel=1e-12)
    zero_points = [pytest.approx((1 * flux.unit).to_value(units.ABmag), abs=1e-3)] if flux.unit else []
    assert report["layouts"][0]["zero_points"] == zero_points


@pytest.mark.parametrize("form", ["ascii.ecsv", "fits", "parquet"])
@pytest.mark.parametrize("time_format", TIMES)
def test_every_format_of_time(tmp_path, form, time_format):
    rng = np.random.default_rng(list(TIMES).index(time_format))
    time = Time(rng.uniform(58_000, 60_000, 12), format="mjd", scale=TIMES[time_format], precision=9)
    time.format = time_format
    time[3] = np.ma.masked
    with warnings.catch_warnings(action="ignore"):
        Table({"time": time, "mag": rng.uniform(10, 20, 12)}).write(tmp_path / "in", format=form)
        table = Table.read(tmp_path / "in", format=form, **({"astropy_native": True} if form == "fits" else {}))
    mjd = getattr(table["time"][~table["time"].mask].unmasked, TIMES[time_format]).mjd
    result = run("inspect", "--json", tmp_path / "in")
    report = json.loads(result.stdout)
    assert (report["kept"], result.stderr) == (len(mjd), "")
    assert [report["kept_mjd_min"], report["kept_mjd_max"]] == pytest.approx([mjd.min(), mjd.max()], abs=1e-7, rel=0)


@pytest.mark.parametrize("form", ["ascii.ecsv", "fits", "parquet"])
@pytest.mark.parametrize("time_format", ["sec", "jd"])
def test_time_differences(tmp_path, form, time_format):
    time = TimeDelta([0.5, 2.25], format="jd")
    time.format = time_format
    QTable({"time": time, "flux": [1.0, 2.0]}).write(tmp_path / "in", format=form)
    report = inspect(tmp_path / "in")
    assert (report["kept_mjd_min"], report["kept_mjd_max"]) == (0.5, 2.25)


@pytest.mark.parametrize(
    "keywords",
    [
        {"MJDREF": 59000.0},
        {"JDREF": 2459000.5},
        {"MJDREF": 59000.0, "JDREF": 2400000.5},
        {"DATEREF": "2020-05-31T06:00:00"},
    ],
    ids="+".join,
)
def test_fits_time_keywords_as_astropy_reads_them(tmp_path, keywords):
    columns = [fits.Column("TIME", "D", "s", array=[86400.0, 216000.0]), fits.Column("FLUX", "E", array=[1, 2])]
    hdu = fits.BinTableHDU.from_columns(columns)
    hdu.header.update(keywords | {"TIMESYS": "TT", "TIMEUNIT": "s"})
    hdu.writeto(tmp_path / "in.fits")
    with warnings.catch_warnings(action="ignore"):
        expected = Table.read(tmp_path / "in.fits", astropy_native=True)["TIME"].mjd
    report = inspect(tmp_path / "in.fits")
    assert [report["kept_mjd_min"], report["kept_mjd_max"]] == pytest.approx(expected, abs=1e-8, rel=0)


@pytest.mark.parametrize("rows", ["tabledata", "binary", "binary2"])
def test_votable_arrays_and_flags(tmp_path, rows):
    def ragged(*cells):
        column = np.empty(len(cells), object)
        column[:] = [np.ma.array(cell, mask=False) for cell in cells]
        return column

    table = Table(
        {
            "id": [2**53 + 1, 2**53],
            "mjd": ragged([59000.0, 59001.0, 59002.0], [59003.0]),
            "mag": ragged([17.0, np.nan, 18.0], [19.0]),
            "good": [True, False],
        }
    )
    table.write(tmp_path / "in", format="votable", tabledata_format=rows)
    report = inspect(tmp_path / "in")
    assert (report["objects"], report["dropped"], report["kept_value_sum"]) == (2, 1, 54)
    assert inspect(tmp_path / "in", "--where", "good == true")["kept_value_sum"] == 35


def fits_table(times, name="RATE", **keywords):
    columns = [fits.Column("TIME", "D", array=times), fits.Column("FLUX", "E", array=np.arange(len(times)))]
    hdu = fits.BinTableHDU.from_columns(columns, name=name)
    hdu.header.update(keywords)
    return hdu


@pytest.mark.parametrize(
    "keywords, last",
    [
        ({"MJDREF": 59000.0}, 59000.5),
        ({"MJDREF": 0.0}, 43200),
        ({"BJDREFI": 2400000, "BJDREFF": 0.5}, 43200),
        ({"MJDREF": 59000.0, "TCUNI1": "d", "TCRVL1": 3.0, "TCDLT1": 0.001, "TCRPX1": 200.0}, 59046),
    ],
    ids=str,
)
def test_fits_times_by_the_standard(tmp_path, keywords, last):
    fits_table([43000.0, 43200.0], **keywords).writeto(tmp_path / "in.fits")
    assert inspect(tmp_path / "in.fits")["kept_mjd_max"] == pytest.approx(last, abs=1e-9, rel=0)


def test_every_light_curve_table_of_a_fits_file_is_read(tmp_path):
    fits.HDUList([fits.PrimaryHDU(), fits_table([1, 2], "A"), fits_table([1, 2, 3], "B")]).writeto(tmp_path / "in.fits")
    report = inspect(tmp_path / "in.fits")
    assert (report["objects"], report["kept"], report["layouts"][0]["files"]) == (2, 5, 1)


def test_votable_nulls_and_arrays_of_two_axes(tmp_path):
    document = tree.VOTableFile()
    document.resources.append(tree.Resource())
    document.resources[0].tables.append(table := tree.TableElement(document))
    for name, size in [("corners", "2x*"), ("mjd", None), ("mag", None)]:
        table.fields.append(tree.Field(document, name=name, datatype="float", arraysize=size))
    table.create_arrays(2)
    for row, mag in enumerate([17, 0]):
        table.array[row] = (np.ma.array(np.ones((3, 2), "f4"), mask=np.zeros((3, 2))), row, mag)
    document.to_xml(str(tmp_path / "in"), tabledata_format="binary")
    text = (tmp_path / "in").read_text()
    (tmp_path / "in").write_text(text.replace('name="mag"/>', 'name="mag"><VALUES null="0"/></FIELD>'))
    assert inspect(tmp_path / "in")["kept"] == parse_single_table(tmp_path / "in").array["mag"].count() == 1
