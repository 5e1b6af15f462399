"""A call on one curve: clean input gives the peer's numbers, and what the peer gets silently wrong is refused."""

import datetime

import astropy.table
import astropy.time
import astropy.units as u
import astropy.utils.masked
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from wheel_support import arguments, assert_same, our_model, peer_model, run_script

TIME, MAG = arguments("astromer1", (60,))
BAND = np.resize(["g", "r"], 60)


def changed(array, value, index=5):
    return [*array[:index], value, *array[index + 1 :]]


@pytest.fixture(scope="module")
def peer_astromer(session_of):
    return peer_model("astromer1", session_of("astromer1"))


@pytest.fixture(scope="module")
def peer_bolt(session_of):
    return peer_model("chronos-bolt-tiny", session_of("chronos-bolt-tiny"))


@pytest.fixture(scope="module")
def moment(file_of):
    return our_model("moment1-small", file_of("moment1-small"))


@pytest.fixture(scope="module")
def banded(astromer_file):
    return our_model("astromer1", astromer_file, bands=["g", "r"])


REFUSED_BY_ASTROMER = {
    "empty": ([], [], "`mag` has 0 usable observations"),
    "all NaN": (TIME, np.full(60, np.nan), r"`mag\[0\]` is nan"),
    "one point": (TIME[:1], MAG[:1], "has 1 usable observations, and the model needs 2"),
    "one NaN": (TIME, changed(MAG, np.nan), r"`mag\[5\]` is nan.*drop that observation"),
    "infinite magnitude": (TIME, changed(MAG, np.inf), r"`mag\[5\]` is inf"),
    "NaN time": (changed(TIME, np.nan), MAG, r"`time\[5\]` is nan"),
    "infinite time": (changed(TIME, -np.inf), MAG, r"`time\[5\]` is -inf"),
    "None": (TIME, changed(MAG, None), r"`mag\[5\]` is nan"),
    "sentinel": (TIME, changed(MAG, 99.733), r"`mag\[5\]` is 99.733, a placeholder"),
    "negative sentinel": (TIME, changed(MAG, -99), r"`mag\[5\]` is -99.0, a placeholder"),
    "masked": (TIME, np.ma.masked_greater(changed(MAG, 99.99), 90), r"`mag\[5\]` is nan"),
    "unequal lengths": (TIME, MAG[:-1], "`mag` has 59 entries but `time` has 60"),
    "scalar": (TIME, 17.0, r"`mag` has the shape \(\)"),
    "length 1": (TIME, [17.0], "`mag` has 1 entries but `time` has 60"),
    "column": (TIME, MAG[:, None], r"`mag` has the shape \(60, 1\)"),
    "ragged": (TIME, changed(MAG, [1, 2]), "`mag` is not an array"),
    "text": (TIME, changed(MAG.astype(str), ">13.6"), r"`mag\[5\]` is '>13.6', which is not a number"),
    "complex": (TIME, MAG + 0j, "give real numbers"),
    "float32 JD": ((2458000 + np.arange(60) / 10).astype(np.float32), MAG, r"`time\[0?1?\]`.*steps of 0.25 d"),
    "flux": (TIME, 10 ** (0.4 * (31.4 - MAG)), r"`mag\[0\]`.*no magnitude; convert flux"),
    "swapped": (MAG, TIME, r"`mag\[0\]`.*order of the arguments"),
    "swapped quantities": (MAG * u.mag, TIME * u.d, "`time` is in mag"),
    "seconds": (TIME * 86400, MAG, r"`time\[1\]`.*not in days"),
}


@pytest.mark.parametrize("case", REFUSED_BY_ASTROMER)
def test_astromer_refuses(astromer, case):
    time, mag, message = REFUSED_BY_ASTROMER[case]
    with pytest.raises(ValueError, match=message):
        astromer(time, mag)
    with pytest.raises(ValueError, match=message):
        astromer.preprocess_lc(time, mag)


REFUSED_SERIES = {
    "empty": ([], "has 0 usable"),
    "all NaN": (np.full(60, np.nan), "has 0 usable"),
    "one point": ([17.0], "has 1 usable"),
    "constant": (np.full(60, 19.23), "constant at 19.23 "),
    "constant in the window": (np.r_[MAG, np.full(2048, 17.0)], "constant at 17.0 "),
    "infinite": (changed(MAG, np.inf), r"`mag\[5\]` is inf"),
    "sentinel": (changed(MAG, 100.011), r"`mag\[5\]` is 100.011, a placeholder"),
    "scalar": (17.0, r"shape \(\)"),
    "column": (MAG[:, None], r"shape \(60, 1\)"),
}


@pytest.mark.parametrize("case", REFUSED_SERIES)
def test_chronos_and_moment_refuse(bolt, moment, case):
    mag, message = REFUSED_SERIES[case]
    for model in (bolt, moment):
        with pytest.raises(ValueError, match=message):
            model(mag)


def test_moment_needs_one_whole_patch(moment):
    with pytest.raises(ValueError, match="has 7 usable observations, and the model needs 8"):
        moment(MAG[:7])
    with pytest.raises(ValueError, match="gap in every patch"):
        moment(np.where(np.arange(60) % 8 == 0, np.nan, MAG))


@pytest.mark.parametrize(
    "gapped",
    [
        changed(MAG, np.nan),
        changed(MAG, None),
        pd.Series(changed(MAG, pd.NA), dtype="Float64"),
        pa.array(changed(MAG, None)),
        np.ma.masked_greater(changed(MAG, 99.99), 90),
        astropy.table.MaskedColumn(changed(MAG, 99.99), mask=np.arange(60) == 5),
        astropy.utils.masked.Masked(changed(MAG, 99.99) * u.mag, mask=np.arange(60) == 5),
    ],
    ids=lambda given: type(given).__name__,
)
def test_a_missing_value_is_a_gap_for_chronos_and_moment(bolt, peer_bolt, moment, session_of, gapped):
    expected = np.array(changed(MAG, np.nan))
    assert_same(bolt(gapped), peer_bolt(expected))
    assert_same(moment(gapped), peer_model("moment1-small", session_of("moment1-small"))(expected))


@pytest.mark.parametrize("values", [10 ** (0.4 * (31.4 - MAG)), TIME, (MAG - 17) * 200], ids=["nJy", "times", "mixed"])
def test_chronos_takes_any_scale(bolt, peer_bolt, values):
    assert_same(bolt(values), peer_bolt(values))


CONTAINERS = {
    "list": list,
    "object": lambda array: array.astype(object),
    "arrow": pa.array,
    "chunked arrow": lambda array: pa.chunked_array([array[:7], array[7:]]),
    "big-endian": lambda array: array.astype(">f8"),
    "strided": lambda array: np.repeat(array, 2)[::2],
    "shuffled index": lambda array: pd.Series(array, index=np.random.default_rng(0).permutation(60)),
    "strings": lambda array: array.astype(str),
    "column": astropy.table.Column,
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers_do_not_matter(astromer, bolt, banded, kind):
    time, mag = CONTAINERS[kind](TIME), CONTAINERS[kind](MAG)
    np.testing.assert_array_equal(astromer(time, mag), astromer(TIME, MAG))
    np.testing.assert_array_equal(bolt(mag), bolt(MAG))
    np.testing.assert_array_equal(banded(time, mag, list(BAND)), banded(TIME, MAG, BAND))


@pytest.mark.parametrize(
    ("time", "mag"),
    [
        (TIME + 2400000.5, MAG),
        (TIME.astype(np.float32), MAG.astype(np.float32)),
        (changed(TIME, TIME[4]), MAG),
        (TIME, np.full(60, 17.0)),
        arguments("astromer1", (201,)),
    ],
    ids=["float64 JD", "float32 MJD", "duplicate times", "constant", "201 points"],
)
def test_astromer_gives_the_peers_numbers(astromer, peer_astromer, time, mag):
    assert_same(astromer(time, mag), peer_astromer(np.asarray(time), mag))


DATES = np.datetime64("1858-11-17") + (TIME * 86400e6).astype("timedelta64[us]")
CLOCKS = {
    "hours": TIME * 24 * u.h,
    "column in seconds": astropy.table.Column(TIME * 86400, unit="s"),
    "datetime64": DATES,
    "datetime": DATES.astype(datetime.datetime),
    "zoned": pd.Series(DATES).dt.tz_localize("UTC").dt.tz_convert("America/Santiago"),
    "timedelta": DATES - np.datetime64("1858-11-17"),
    "Time": astropy.time.Time(TIME + 2400000.5, format="jd"),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_times_become_mjd(file_of, astromer, clock):
    assert_same(astromer(CLOCKS[clock], MAG), astromer(TIME, MAG))
    # Only AstraCLR sees the origin.
    tensors = our_model("astra-clr", file_of("astra-clr")).preprocess_lc(CLOCKS[clock], MAG, MAG / 100, [0] * 60)
    np.testing.assert_allclose(tensors.times[0, :60, 0], TIME - 58000, atol=2e-4)


def test_unsorted_times_are_sorted_with_a_warning(astromer):
    time, mag = arguments("astromer1", (251,))
    with pytest.warns(UserWarning, match=r"`time\[1\]` is earlier") as caught:
        np.testing.assert_array_equal(astromer(time[::-1], mag[::-1]), astromer(time, mag))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_one_band_after_another_is_in_order(banded, file_of):
    order = np.argsort(BAND, kind="stable")
    np.testing.assert_array_equal(banded(TIME[order], MAG[order], BAND[order]), banded(TIME, MAG, BAND))
    atat = our_model("atat", file_of("atat"), band_groups={"g": 1, "r": 2})
    np.testing.assert_array_equal(atat(TIME[order], MAG[order], BAND[order]), atat(TIME, MAG, BAND))


@pytest.mark.parametrize(
    "band", [BAND.astype("S"), np.char.add(BAND, " "), pd.Categorical(BAND), list(BAND.astype("S"))]
)
def test_bands_are_decoded_and_trimmed(banded, band):
    np.testing.assert_array_equal(banded(TIME, MAG, band), banded(TIME, MAG, BAND))


@pytest.mark.parametrize(
    ("band", "message"),
    [
        (changed(BAND, "R"), r"`band\[5\]` is 'R', which differs only in case"),
        (["g"] * 60, "no observation in band 'r'"),
        (changed(["g"] * 60, "r"), "1 usable observations in band 'r'"),
        (None, "embeds the bands 'g', 'r'"),
        (BAND[:-1], "`band` has 59 entries but `time` has 60"),
    ],
)
def test_bad_bands(banded, band, message):
    with pytest.raises(ValueError, match=message):
        banded(TIME, MAG, band)


def test_other_bands_are_dropped_with_whatever_they_hold(banded, astromer):
    others = banded(TIME, changed(MAG, np.nan), changed(BAND, "i"))
    np.testing.assert_array_equal(others, banded(*(np.delete(array, 5) for array in (TIME, MAG, BAND))))
    with pytest.raises(ValueError, match=r"`mag\[5\]` is nan"):
        banded(TIME, changed(MAG, np.nan), BAND)
    with pytest.raises(ValueError, match="has no `bands`"):
        astromer(TIME, MAG, BAND)


@pytest.mark.parametrize(
    ("name", "column", "value", "message"),
    [
        ("atat", 1, np.nan, r"`flux\[5\]` is nan"),
        ("atat", 2, 6, r"`band\[5\]` is 6, which is not one of 0, 1, 2, 3, 4, 5"),
        ("atcat", 0, 1e9, r"`time\[5\]`.*not in days"),
        ("atcat", 2, -1, r"`flux_err\[5\]` is -1.0"),
        ("astra-clr", 0, 9000, r"`mjd\[5\]`.*needs MJD"),
        ("astra-clr", 1, 99.99, r"`mag\[5\]` is 99.99"),
        ("astra-clr", 2, 0, r"`magerr\[5\]` is 0.0"),
    ],
)
def test_multi_band_models_refuse(file_of, name, column, value, message):
    curve = arguments(name, {"atat": (4,) * 6, "atcat": (24,), "astra-clr": (8,) * 3}[name])
    curve[column] = changed(curve[column], value)
    with pytest.raises(ValueError, match=message):
        our_model(name, file_of(name))(*curve)


def test_flux_is_no_sentinel_and_its_unit_is_converted(file_of):
    atcat = our_model("atcat", file_of("atcat"), allow_extra_bands=True)
    time, flux, error, band = arguments("atcat", (24,))
    flux[5], band[6] = 99.99, 7
    expected = atcat(*(np.delete(array, 6) for array in (time, flux, error, band)))
    assert_same(atcat(time, flux / 1000 * u.uJy, error / 1000 * u.uJy, band), expected)


@pytest.mark.parametrize(
    "case",
    ["one point", "one NaN", "infinite magnitude", "NaN time", "sentinel", "masked", "scalar", "float32 JD", "swapped"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_unchecked_astromer_gives_the_peers_numbers(astromer, peer_astromer, case):
    time, mag = (np.asanyarray(array) for array in REFUSED_BY_ASTROMER[case][:2])
    ours, theirs = astromer(time, mag, check=False), peer_astromer(time, mag)
    if np.isnan(theirs).any():
        np.testing.assert_array_equal(ours, theirs)
    else:
        assert_same(ours, theirs)


def test_unchecked_models_neither_sort_nor_refuse(bolt_file, astromer_file, peer_astromer, peer_bolt):
    time, mag = arguments("astromer1", (251,))
    astromer, bolt = (
        our_model("astromer1", astromer_file, check=False),
        our_model("chronos-bolt-tiny", bolt_file, check=False),
    )
    assert_same(astromer(time[::-1], mag[::-1]), peer_astromer(time[::-1], mag[::-1]))
    assert_same(astromer(time * u.h, mag), peer_astromer(time, mag))
    assert_same(bolt(changed(MAG, 99.99)), peer_bolt(np.array(changed(MAG, 99.99))))
    np.testing.assert_array_equal(bolt([]), np.zeros((1, 1, 1, 256)))
    with pytest.raises(ValueError, match="0 usable"):
        bolt([], check=True)


def test_a_million_points_take_bounded_memory(file_of, bolt, peer_bolt):
    mag = np.resize(MAG, 10**6)
    assert_same(bolt(mag), peer_bolt(mag))
    # All of this model's sequences together would take 1.5 GB.
    code = """
        import sys, numpy as np, lcembed
        model = lcembed.ATCAT.from_file(sys.argv[1], output="sequence", threads=1)
        time = np.arange(10**6) / 100
        assert model(time, np.sin(time), np.ones(10**6), np.zeros(10**6, int)).shape == (1, 1, 243, 384)
        print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
    """
    assert int(run_script(code, file_of("atcat")).stdout) < 500_000


def test_foreign_tensors_are_refused(astromer):
    tensors = astromer.preprocess_lc(TIME, MAG)
    tensors.times = tensors.times[:, :100]
    with pytest.raises(ValueError, match="not those of astromer1"):
        astromer.predict_tensors(tensors)
