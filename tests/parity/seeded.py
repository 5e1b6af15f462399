"""The twin of `SplitMix64` and `seeded_values` in the Rust code."""

import math

import numpy as np
from numpy.typing import NDArray

MASK = (1 << 64) - 1
STEP = 0x9E3779B97F4A7C15


class SplitMix64:
    def __init__(self, seed: int) -> None:
        self.state = seed

    @classmethod
    def keyed(cls, key: str) -> "SplitMix64":
        state = 0xCBF29CE484222325
        for byte in key.encode():
            state = ((state ^ byte) * 0x100000001B3) & MASK
        return cls(state)

    def words(self, count: int) -> NDArray[np.uint64]:
        mixed = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(STEP) + np.uint64(self.state)
        self.state = (self.state + count * STEP) & MASK
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return np.asarray(mixed ^ (mixed >> np.uint64(31)), np.uint64)

    def uniform(self, count: int) -> NDArray[np.float32]:
        return (self.words(count) >> np.uint64(40)).astype(np.float32) / np.float32(1 << 24)

    def below(self, bound: int) -> int:
        return (int(self.words(1)[0]) * bound) >> 64

    def subsample(self, count: int, wanted: int) -> list[int]:
        """The indices that `random-subsample` keeps."""
        if count <= wanted:
            return list(range(count))
        picks: list[int] = []
        for index in range(count):
            if self.below(count - index) < wanted - len(picks):
                picks.append(index)
        return picks


def seeded_values(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    uniform = SplitMix64.keyed(name).uniform(math.prod(shape)).reshape(shape)
    if name.endswith("rates"):
        return (uniform * uniform) * (uniform * uniform)
    centre = np.float32(len(shape) == 1 and name.endswith("weight"))
    reach = np.float32(1) / np.sqrt(np.float32(shape[-1])) if len(shape) > 1 else np.float32(0.25)
    return np.asarray(centre + reach * (np.float32(2) * uniform - np.float32(1)))
