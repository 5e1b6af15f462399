"""How a curve longer than the model's window is cut down."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from ._arrays import Array

Window: TypeAlias = tuple[Array, ...]


class Reduction(ABC):
    """Picks windows of at most `seq_size` observations."""

    @abstractmethod
    def subsample_lc(self, *arrays: Array, seq_size: int) -> list[Window]:
        """For each window, its share of each array."""

    def preprocess_lc(self, *arrays: Array, seq_size: int) -> Window:
        """Each array as (windows, `seq_size`), with zeros on the right, and then the mask of the real slots."""
        windows = self.subsample_lc(*map(np.asarray, arrays), seq_size=seq_size)
        mask = np.arange(seq_size) < np.array([[len(window[0])] for window in windows])
        padded = [np.zeros(mask.shape, np.asarray(array).dtype) for array in arrays]
        for index, array in enumerate(padded):
            array[mask] = np.concatenate([window[index] for window in windows])
        return (*padded, mask)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class SingleSubsampleReduction(Reduction):
    """A reduction to one window. Subclass it to pick observations in a way of your own."""

    @abstractmethod
    def single_subsample_lc(self, *arrays: Array, seq_size: int) -> Window:
        """The same observations, at most `seq_size` of them, from each array."""

    def subsample_lc(self, *arrays: Array, seq_size: int) -> list[Window]:
        return [self.single_subsample_lc(*arrays, seq_size=seq_size)]


def _run(arrays: Window, start: int, length: int) -> Window:
    return tuple(array[max(start, 0) :][:length] for array in arrays)


class Beginning(SingleSubsampleReduction):
    """The first observations."""

    def single_subsample_lc(self, *arrays: Array, seq_size: int) -> Window:
        return _run(arrays, 0, seq_size)


class End(SingleSubsampleReduction):
    """The last observations."""

    def single_subsample_lc(self, *arrays: Array, seq_size: int) -> Window:
        return _run(arrays, len(arrays[0]) - seq_size, seq_size)


class Middle(SingleSubsampleReduction):
    """The observations around the middle one, by index."""

    def single_subsample_lc(self, *arrays: Array, seq_size: int) -> Window:
        count = len(arrays[0])
        return _run(arrays, min(count // 2 - seq_size // 2, count - seq_size), seq_size)


class RandomSubsample(SingleSubsampleReduction):
    """A uniform draw without replacement, in order. `rng` is a seed, a generator or None; each draw advances it."""

    def __init__(self, *, rng: "int | np.random.Generator | None") -> None:
        self.rng = np.random.default_rng(rng)
        self._seed = int(rng) if isinstance(rng, int | np.integer) else None

    def single_subsample_lc(self, *arrays: Array, seq_size: int) -> Window:
        if len(arrays[0]) <= seq_size:
            return arrays
        picks = np.sort(self.rng.choice(len(arrays[0]), seq_size, replace=False))
        return tuple(np.asarray(array)[picks] for array in arrays)

    def _batch_seed(self) -> int:
        """A batch draws from one seed and each curve's id, so that neither order nor partitions change the result."""
        return int(self.rng.integers(1 << 63)) if self._seed is None else self._seed % (1 << 64)


class NonOverlappingWindows(Reduction):
    """Consecutive windows that cover the curve. Their embeddings are averaged, and a nearly empty one counts fully."""

    def subsample_lc(self, *arrays: Array, seq_size: int) -> list[Window]:
        return [_run(arrays, start, seq_size) for start in range(0, max(len(arrays[0]), 1), seq_size)]


class WeightedWindows(NonOverlappingWindows):
    """The same windows, each weighted by its number of observations, so that every observation counts equally."""


class MultipleReductions(Reduction):
    """One window from each reduction. Their embeddings are stacked on the subsample axis."""

    def __init__(self, reductions: Sequence[SingleSubsampleReduction]) -> None:
        self.reductions = list(reductions)
        if not self.reductions:
            raise ValueError("the list of reductions is empty; name at least one")
        for reduction in self.reductions:
            if not isinstance(reduction, SingleSubsampleReduction):
                raise ValueError(f"{reduction!r} cannot be in a list of reductions; use it alone")

    @classmethod
    def from_strings(cls, reductions: Sequence[str], **kwargs: Any) -> Self:
        """From names. Every `random-subsample` draws from the one generator that `rng` gives."""
        if "rng" in kwargs:
            random = RandomSubsample(rng=kwargs["rng"])
            return cls([random if _kind(name) is RandomSubsample else _named(name, kwargs) for name in reductions])
        return cls([_named(name, kwargs) for name in reductions])

    def subsample_lc(self, *arrays: Array, seq_size: int) -> list[Window]:
        return [reduction.single_subsample_lc(*arrays, seq_size=seq_size) for reduction in self.reductions]

    def __repr__(self) -> str:
        return f"MultipleReductions({self.reductions})"


_NAMES: dict[type[Reduction], str] = {
    Beginning: "beginning",
    End: "end",
    Middle: "middle",
    RandomSubsample: "random-subsample",
    NonOverlappingWindows: "non-overlapping-windows",
    WeightedWindows: "weighted-windows",
}


def _kind(name: str) -> type[Reduction]:
    for kind, known in _NAMES.items():
        if known == str(name).strip().lower().replace("_", "-"):
            return kind
    raise ValueError(f"unknown reduction {name!r}; use one of {', '.join(_NAMES.values())}")


def _named(name: str, options: Mapping[str, Any]) -> Any:
    if (kind := _kind(name)) is not RandomSubsample:
        return kind()
    if "rng" not in options:
        raise ValueError("random-subsample needs reduction_kwargs={'rng': seed}; give a seed, a generator or None")
    return RandomSubsample(rng=options["rng"])


def parse(given: str | Sequence[str] | Reduction, options: Mapping[str, Any]) -> Reduction:
    if isinstance(given, Reduction):
        return given
    names = [given] if isinstance(given, str) else list(given)
    reduction: Reduction = (
        _named(names[0], options) if len(names) == 1 else MultipleReductions.from_strings(names, **options)
    )
    return reduction


def batch_options(reduction: Reduction) -> dict[str, Any]:
    """The reduction as options of the command."""
    parts: Sequence[Reduction] = reduction.reductions if isinstance(reduction, MultipleReductions) else [reduction]
    if any(type(part) not in _NAMES for part in parts):
        raise ValueError(f"a batch cannot run {reduction!r}; use a built-in reduction, or call the model on each curve")
    seed = next((part._batch_seed() for part in parts if isinstance(part, RandomSubsample)), None)
    return {"reduction": [_NAMES[type(part)] for part in parts], "seed": seed}
