"""What an astronomer would do by hand: `light-curve`'s extractors and periodogram, and a Fourier fit in NumPy."""

from functools import cache
from typing import Any

import light_curve as lc
import numpy as np

from .stars import Floats, Star

HIGHEST_FREQUENCY = 25.0
SAMPLES_PER_PEAK = 4

EXTRACTORS = lc.Extractor(
    lc.Amplitude(),
    lc.AndersonDarlingNormal(),
    lc.BeyondNStd(1),
    lc.BeyondNStd(2),
    lc.Cusum(),
    lc.Eta(),
    lc.EtaE(),
    lc.ExcessVariance(),
    lc.InterPercentileRange(0.1),
    lc.InterPercentileRange(0.25),
    lc.Kurtosis(),
    lc.LinearFit(),
    lc.LinearTrend(),
    lc.MagnitudePercentageRatio(0.4, 0.05),
    lc.MagnitudePercentageRatio(0.2, 0.05),
    lc.MaximumSlope(),
    lc.Median(),
    lc.MedianAbsoluteDeviation(),
    lc.MedianBufferRangePercentage(),
    lc.OtsuSplit(),
    lc.PercentAmplitude(),
    lc.ReducedChi2(),
    lc.Skew(),
    lc.StandardDeviation(),
    lc.StetsonK(),
    lc.WeightedMean(),
)


@cache
def periodogram(steps: int) -> tuple[Any, Floats, Any]:
    """The fast periodogram of this many steps, which must be a power of 2, its frequencies, and those to ignore."""
    frequencies = np.linspace(0, HIGHEST_FREQUENCY, steps + 1)
    nearest = np.round(frequencies)
    is_daily = (nearest >= 1) & (nearest <= 4) & (np.abs(frequencies - 1.0014 * nearest) < 0.002 * nearest + 0.002)
    return lc.Periodogram(freqs=2 * np.pi * frequencies, fast=True), frequencies, is_daily


def fourier_fit(time: Floats, mag: Floats, weight: Floats, frequency: float, harmonics: int) -> tuple[Floats, float]:
    """The cosine then the sine coefficients, and the share of the variance that is left."""
    angles = 2 * np.pi * frequency * np.outer(time, np.arange(1, harmonics + 1))
    design = np.column_stack([np.ones_like(time), np.cos(angles), np.sin(angles)])
    terms = np.linalg.lstsq(design * weight[:, None], mag * weight, rcond=1e-6)[0]
    centre = np.average(mag, weights=weight**2)
    return terms[1:], float(np.sum(((mag - design @ terms) * weight) ** 2) / np.sum(((mag - centre) * weight) ** 2))


def find_period(star: Star) -> tuple[float, float]:
    """The periodogram's peak over the joined bands, refined by three harmonics, and its signal to noise."""
    time = np.concatenate([time for time, _, _ in star.values()])
    mag = np.concatenate([(mag - mag.mean()) / mag.std() for _, mag, _ in star.values()])
    order = np.argsort(time)
    time, mag = time[order] - time.min(), mag[order]
    steps = 2 ** round(np.log2(HIGHEST_FREQUENCY * SAMPLES_PER_PEAK * time[-1]))
    search, frequencies, is_daily = periodogram(steps)
    power = np.where(is_daily | (frequencies < 2 / time[-1]), 0, search.power(time, mag))
    trials = frequencies[power.argmax()] + frequencies[1] * np.linspace(-1, 1, 11)
    best = min(trials, key=lambda frequency: fourier_fit(time, mag, np.ones_like(mag), frequency, 3)[1])
    return 1 / best, (power.max() - power.mean()) / power.std()


def features(star: Star) -> Floats:
    """The period first. A star of several bands is described by its r band and its colours."""
    period, signal_to_noise = find_period(star)
    time, mag, error = star.get("r") or next(iter(star.values()))
    time, first = np.unique(time, return_index=True)
    time, mag, error = time - time[0], mag[first], error[first]
    terms, left = fourier_fit(time, mag, 1 / error, 1 / period, 4)
    amplitudes, phases = np.hypot(terms[:4], terms[4:]), np.arctan2(-terms[4:], terms[:4])
    relative = phases[1:3] - np.array([2, 3]) * phases[0]
    left_by_double = fourier_fit(time, mag, 1 / error, 0.5 / period, 4)[1]
    folded = mag[np.argsort(time % period)]
    return np.concatenate(
        [
            [period, signal_to_noise, left, left_by_double / left, np.mean(np.diff(folded) ** 2) / mag.var()],
            EXTRACTORS(time, mag, error, sorted=True, check=False, fill_value=np.nan),
            amplitudes,
            amplitudes[1:] / amplitudes[0],
            np.cos(relative),
            np.sin(relative),
            -np.diff([np.median(mag) for _, mag, _ in star.values()]),
        ]
    )
