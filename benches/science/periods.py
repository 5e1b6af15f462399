"""Whether the periods are right, exact, repeatable and fast."""

import time as clock
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import nifty_ls
import numpy as np
import pandas as pd

from . import baseline
from .ours import embed_rows, seconds_per_object, seconds_to_read
from .stars import Floats, Sample, Star

# `light-curve` takes only powers of 2, and this is the nearest to what Catalina needs.
STEPS = 2**18
# How often our stars are repeated, so that the command's start does not count.
COPIES = 5


def hits(found: Any, published: Any, tolerance: float = 0.01) -> tuple[float, float, float, float]:
    """The shares that are right, half, twice and otherwise wrong. The rest have no period."""
    ratio = np.asarray(found) / np.asarray(published)
    right, half, twice = (float(np.mean(np.abs(ratio * factor - 1) < tolerance)) for factor in (1, 2, 0.5))
    return right, half, twice, float(np.mean(np.isfinite(ratio))) - right - half - twice


def documented_power(star: Star, period: float) -> float:
    """`period_power` as `docs/features.md` defines it, in float64."""
    bands = []
    for time, mag, error in star.values():
        clipped = mag
        for extremes, margin in ((1 + len(mag) // 100, 0.1), (len(mag) // 20, 0.25)):
            low, high = np.sort(mag)[[extremes, -1 - extremes]]
            clipped = np.clip(clipped, low - margin * (high - low), high + margin * (high - low))
        clipped = clipped - np.median(mag)
        bands.append([time, clipped / clipped.std(), 1 / np.hypot(error / clipped.std(), 0.3)])
    time, value, weight = np.hstack(bands)
    return float(1 - baseline.fourier_fit(time, value, weight, 1 / period, 4)[1])


def largest_power_error(sample: Sample, table: Any) -> float:
    found = zip(sample.stars(), table["period"], table["period_power"], strict=True)
    # Longer curves may be binned first.
    unbinned = (entry for entry in found if sum(len(band[0]) for band in entry[0].values()) < 400)
    errors = (abs(documented_power(star, period) - power) for star, period, power in unbinned if np.isfinite(period))
    return float(max(errors))


def is_repeatable(sample: Sample, table: Any) -> bool:
    """Whether every tenth star, alone and on two threads, gets the same numbers to the bit."""
    some = table.iloc[::10].filter(regex="^(period|f_)")
    rows = pd.read_parquet(sample.curves)
    again = embed_rows(rows[rows["id"].isin(some.index)], "--model=none", "--features", threads=2)
    return bool(again[some.columns].equals(some))


def milliseconds(sample: Sample, count: int) -> dict[str, float]:
    """For one star of one band: our whole search, and each peer's periodogram alone.

    Each star's times are stretched to the one span at which all three take the same frequencies.
    """
    step = baseline.HIGHEST_FREQUENCY / STEPS
    span = 1 / (baseline.SAMPLES_PER_PEAK * step)
    curves = [curve for star in islice(sample.stars(), count) for curve in star.values()]
    curves = [((time - time[0]) * span / np.ptp(time), mag - mag.mean(), error) for time, mag, error in curves]

    def light_curve(time: Floats, mag: Floats) -> Any:
        return baseline.periodogram(STEPS)[0].power(time, mag)

    def nifty(time: Floats, mag: Floats, **finufft: float) -> Any:
        # Without a floating mean it needs one transform fewer.
        grid = {"fmin": step, "fmax": step * STEPS, "Nf": STEPS}
        return nifty_ls.lombscargle(time, mag, **grid, fit_mean=False, nthreads=1, finufft_kwargs=finufft)

    def timed(peer: Callable[[Floats, Floats], Any], dtype: str = "float64") -> float:
        inputs = [(time.astype(dtype), mag.astype(dtype)) for time, mag, _ in curves]
        peer(*inputs[0])
        start = clock.process_time()
        for time, mag in inputs:
            peer(time, mag)
        return clock.process_time() - start

    seconds = {
        "light-curve": timed(light_curve),
        "light-curve, in float32": timed(light_curve, "float32"),
        # It refuses so many frequencies in float32.
        "nifty-ls": timed(nifty),
        "nifty-ls, with a tolerance of 1e-3": timed(partial(nifty, eps=1e-3)),
    }
    rows = pd.concat(
        pd.DataFrame({"id": index, "time": time, "mag": mag, "error": error})
        for index, (time, mag, error) in enumerate(curves * COPIES)
    )
    searching = seconds_per_object(rows, "--model=none", "--period=auto") - seconds_to_read(rows)
    seconds["lcembed"] = searching * len(curves)
    return {name: 1000 * total / len(curves) for name, total in seconds.items()}
