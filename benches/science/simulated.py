"""Made-up curves: constant stars with a survey's systematic errors, sparse pulsators, and dense curves."""

import time as clock
from collections.abc import Callable
from typing import Any

import nifty_ls
import numpy as np
import pandas as pd

from .ours import embed_rows, seconds_per_object, seconds_to_read
from .periods import hits
from .report import report
from .stars import Floats

STARS = 100
random = np.random.default_rng(22)


def nights(count: int, years: int) -> Floats:
    """Times at night, in a season of eight months. The star is up earlier as the season goes on."""
    day = random.integers(0, 240, count)
    dates = 58000 + np.floor(365.25 * random.integers(0, years, count)) + day
    return np.asarray(np.sort(dates + 0.65 - day / 500) + random.uniform(-0.1, 0.1, count))


def curves(make: Callable[[int], tuple[Floats, Any]], error: float, count: int = STARS) -> Any:
    def curve(star: int) -> Any:
        time, mag = make(star)
        noisy = 15 + mag + random.normal(0, error, len(time))
        return pd.DataFrame({"id": star, "time": time, "mag": noisy, "error": error})

    return pd.concat(map(curve, range(count)))


def airmass(time: Floats) -> Floats:
    hour_angle = 2 * np.pi * (((time - 58000) * 1.0027379 - 0.24) % 1 - 0.5)
    return np.asarray(1 / np.cos(np.clip(hour_angle, -1.2, 1.2)) - 1)


def with_dense_nights(star: int) -> tuple[Floats, Floats]:
    count = 1 if star % 2 else 5
    runs = [start + np.arange(300 // count) / 1440 for start in nights(count, 4)]
    offsets = [np.full(len(run), random.choice([-0.04, 0.04])) for run in runs]
    return np.concatenate([nights(120, 4), *runs]), np.concatenate([np.zeros(120), *offsets])


def false_periods() -> None:
    def with_term(term: Callable[[Floats], Any]) -> Callable[[int], tuple[Floats, Floats]]:
        return lambda star: (time := nights(100 + 4 * star, 4), 0.05 * term(time))

    kinds = {
        "airmass": with_term(airmass),
        "the Moon": with_term(lambda time: np.cos(np.pi * time / 29.5306) ** 4),
        "the seasons": with_term(lambda time: np.sin(2 * np.pi * time / 365.25)),
        "offset nights": with_dense_nights,
    }
    for kind, make in kinds.items():
        false = embed_rows(curves(make, 0.02), "--model=none", "--period=auto")["period"].notna().mean()
        report(f"Constant stars with {kind}: with a period", f"{false:.0%}", false <= 0.02)
    outliers = curves(lambda star: (time := nights(100 + 3 * star, 4), 0.4 * (random.random(len(time)) < 0.04)), 0.01)
    false = embed_rows(outliers, "--model=none", "--period=auto")["period"].notna().mean()
    report("  with deep dips at random in 4% of the points", f"{false:.0%}")


def sparse_curves() -> None:
    periods = random.uniform(0.25, 0.9, 3 * STARS)

    def pulsator(star: int) -> tuple[Floats, Floats]:
        phase = (time := nights(20, 10)) / periods[star] % 1
        sawtooth = -0.8 * np.minimum(phase / 0.15, (1 - phase) / 0.85)
        return time, sawtooth if star % 2 else 0.3 * np.sin(2 * np.pi * phase)

    found = embed_rows(curves(pulsator, 0.02, len(periods)), "--model=none", "--period=auto")["period"]
    right = hits(found, periods)[0]
    report("Sines and sawtooths of 20 points in ten years: right", f"{right:.0%}", right >= 0.8)


def dense_curves() -> None:
    """Over 27 days, with the frequencies of our default range: up to 360 a day, four to a peak."""
    for points in (20_000, 100_000):
        time = np.arange(points) * 27 / points
        mag = 0.01 * np.sin(2 * np.pi * time / 1.37)
        rows = curves(dict.fromkeys(range(10), (59000 + time, mag)).__getitem__, 0.01, 10)
        grid = {"fmin": 1 / 108, "fmax": 360, "Nf": 360 * 108}

        theirs = []
        for _ in range(10):
            start = clock.process_time()
            nifty_ls.lombscargle(time, mag, **grid, fit_mean=False, nthreads=1, finufft_kwargs={"eps": 1e-3})
            theirs.append(clock.process_time() - start)
        ours = seconds_per_object(rows, "--model=none", "--period=auto") - seconds_to_read(rows)
        figure = f"{1000 * ours:.1f} against {1000 * np.median(theirs):.1f}"
        report(f"ms for {points:,} points, and for nifty-ls's periodogram", figure, bool(ours <= np.median(theirs)))
