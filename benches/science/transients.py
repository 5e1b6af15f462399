"""Supernovae, tidal disruptions and quasars, beside `light-curve`'s `RainbowFit`."""

import time as clock
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from light_curve.light_curve_py import RainbowFit

from .forests import Forests, columns
from .ours import embed, seconds_per_object
from .report import report
from .stars import Floats, Sample

ANGSTROMS = {"u": 3671, "g": 4827, "r": 6223, "i": 7546, "z": 8691, "y": 9712}
# The points of balanced accuracy by which the columns must beat `RainbowFit`'s.
LEAST_GAIN = {"mallorn": 5, "ztf-transients": 0}
TIMED_OBJECTS = 100


def rainbow_fits(rows: Any, ids: Any) -> Floats:
    """The amplitude, rise time, fall time, temperature and reduced χ² of each object; NaN where the fit fails."""
    fit = RainbowFit.from_angstrom(ANGSTROMS, with_baseline=False, temperature="constant", bolometric="bazin")
    objects, fits = rows.dropna().sort_values("time").groupby("id"), np.full((len(ids), 5), np.nan)
    for index, name in enumerate(ids):
        time, flux, error = objects.get_group(name)[["time", "flux", "error"]].to_numpy(float).T
        # It refuses equal times, even in different bands.
        time = time + 1e-7 * np.arange(len(time))
        with warnings.catch_warnings(action="ignore"):
            try:
                fits[index] = fit(time, flux, sigma=error, band=objects.get_group(name)["band"].to_numpy(str))[1:]
            except (RuntimeError, ValueError):
                continue
    return fits


def compare_speed(sample: Sample, rows: Any) -> None:
    ids = sample.labels.index[:: len(sample.labels) // TIMED_OBJECTS]
    rows = rows[rows["id"].isin(ids)]
    start = clock.process_time()
    rainbow_fits(rows, ids)
    theirs = (clock.process_time() - start) / len(ids)
    # No period is this long, so nothing is searched. Every other column is still worked out.
    fits = seconds_per_object(rows, "--model=none", "--features", "--min-period=1e6")
    job = seconds_per_object(rows, "--features", "--view=shape", "--wide")
    report("ms an object: RainbowFit", f"{1000 * theirs:.1f}")
    report("  all columns but periods", f"{1000 * fits:.2f}: {theirs / fits:.0f} times as fast", theirs > 20 * fits)
    report("  the whole job", f"{1000 * job:.2f}: {theirs / job:.1f} times as fast", theirs > job)


def compare(sample: Sample, forests: Forests, cache: Path | None) -> None:
    rows, labels = pd.read_parquet(sample.curves), sample.labels["class"].to_numpy(str)
    table = embed(sample.curves, "--features", "--view=shape", "--wide")[0].loc[sample.labels.index]
    report("Embedded by the shape view", f"{(table['status'] == 'ok').mean():.1%}")
    for kind, most, chosen in (("explosions", 0.02, labels != "AGN"), ("AGN", 0.05, labels == "AGN")):
        if chosen.any():
            false, kinds = table["period"][chosen].notna().mean(), table["variability"][chosen]
            report(f"Of {kind}: with a period", f"{false:.1%}", false <= most)
            report(
                "  transient; stochastic", f"{(kinds == 'transient').mean():.0%}; {(kinds == 'stochastic').mean():.0%}"
            )
    compare_speed(sample, rows)
    if not forests.seeds:
        return

    if cache and (file := cache / f"{sample.name}.npy").exists():
        fits = np.load(file)
    else:
        fits = rainbow_fits(rows, sample.labels.index)
        if cache:
            np.save(cache / f"{sample.name}.npy", fits)
    theirs, ours = forests.score(fits, labels), forests.score(columns(table), labels)
    is_met = ours[0] >= theirs[0] + LEAST_GAIN[sample.name] and ours[1] >= theirs[1] - 0.03
    report("Balanced accuracy; precision for TDEs: RainbowFit", "{:.1f}; {:.2f}".format(*theirs))
    report("  a forest on the columns", "{:.1f}; {:.2f}".format(*ours), is_met)
    report("The columns; with the embedding; the embedding", forests.with_network(table, labels))
