"""Seeded weights for models whose real ones cannot be had, and the measure of agreement."""

from collections.abc import Sequence

import numpy as np

PARITY_LIMIT = 1e-4


def seeded_tensor(random: np.random.Generator, shape: Sequence[int], *, fan_in: int, is_gain: bool) -> np.ndarray:
    """No gain is 1 and no bias is 0, so that a port that drops one is caught. Matrices keep their input's scale."""
    noise = random.standard_normal(tuple(shape), np.float32)
    if is_gain:
        return 1 + 0.2 * noise
    return noise * (0.1 if len(shape) == 1 else fan_in**-0.5)


def worst_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest relative L2 error over the first axis."""
    rows = expected.reshape(len(expected), -1)
    return float((np.linalg.norm(found.reshape(rows.shape) - rows, axis=1) / np.linalg.norm(rows, axis=1)).max())
