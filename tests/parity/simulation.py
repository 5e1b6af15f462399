"""The twin of `Simulated` in src/simulation.rs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .models import Family
from .seeded import SplitMix64

Curve = dict[str, NDArray[Any]]
"""The arrays time, value, error and band."""


def simulate(family: Family, counts: tuple[int, ...], seed: int) -> Curve:
    random = SplitMix64(seed)
    level, amplitude = (-2.0, 10.0) if family.flux else (17.0, 1.0)
    period = 0.4 + 60.0 * float(random.uniform(1)[0])
    left, total, time, rows = list(counts), sum(counts), 58_200.0, []
    for done in range(total):
        step, noise, spread = map(float, random.uniform(3))
        time += (0.01 + step) * 3500.0 / total
        pick, window = random.below(total - done), 0
        while pick >= left[window]:
            pick, window = pick - left[window], window + 1
        left[window] -= 1
        band = random.below(family.bands) if family.bands and len(counts) == 1 else window
        value = level + amplitude * ((time / period) % 1.0 + 0.2 * noise)
        rows.append((time, value, amplitude * (0.01 + 0.05 * spread), band))
    return dict(zip(("time", "value", "error", "band"), map(np.array, zip(*rows, strict=True)), strict=True))
