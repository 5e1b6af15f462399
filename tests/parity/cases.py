"""The curves and options that the goldens cover."""

from itertools import product
from typing import NamedTuple

from .models import WEIGHTED, WINDOWS, Family, Model

REDUCTIONS = ("beginning", "end", "middle", "random-subsample", WINDOWS)
SMALLEST = {"chronos-bolt-tiny", "chronos2", "moment1-small", "astromer1", "astromer2", "atat", "atcat", "astra-clr"}


class Case(NamedTuple):
    pooling: str
    reduction: str
    """One name, or several joined by commas."""
    counts: tuple[int, ...]
    """The observations for each of the model's windows. Their sum seeds the curve."""


def everywhere(family: Family, count: int) -> tuple[int, ...]:
    return (count,) * len(family.windows)


def around_window(family: Family, times: int, extra: int) -> tuple[int, ...]:
    return tuple(times * limit + extra for limit in family.windows)


def _with_defaults(family: Family, lengths: list[tuple[int, ...]]) -> list[Case]:
    return [Case(pooling, family.reduction, counts) for pooling, counts in product(family.poolings, lengths)]


def short(family: Family) -> list[Case]:
    """Lengths around a patch."""
    return _with_defaults(family, [everywhere(family, count) for count in (family.min_points, 15, 16, 17)])


def real(family: Family) -> list[Case]:
    return short(family) + _with_defaults(family, [(2048,), (3000,)])


def fixture(family: Family) -> list[Case]:
    return _with_defaults(family, [everywhere(family, 17), around_window(family, 1, 1)])


def weighted(family: Family) -> list[Case]:
    """A last window of one point, a partly full one, and bands that fill different numbers of windows."""
    lengths = [around_window(family, 1, 1), around_window(family, 1 if max(family.windows) > 2048 else 2, 37)]
    if len(family.windows) > 1:
        lengths.append((3, 70, 0, 5, 131, 8) if family.bands == 6 else (12, 30, 101))
    return [Case(pooling, WEIGHTED, counts) for pooling, counts in product(family.poolings, lengths)]


def seeded(model: Model) -> list[Case]:
    family = model.family
    cases = real(family) if model.family_name == "chronos-bolt" else short(family)
    if model.name not in SMALLEST:
        return cases
    lengths = [around_window(family, *multiple) for multiple in ((1, -1), (1, 0), (1, 1), (2, 1))]
    cases += [Case(*case) for case in product(family.poolings, REDUCTIONS, [everywhere(family, 2), *lengths])]
    cases += [Case(pooling, "middle,beginning", lengths[2]) for pooling in family.poolings]
    if len(family.windows) > 1:
        # A missing band, and a band with more windows than the others.
        uneven = [(0, 9, 4, 0, 1, 30), (3, 70, 0, 5, 131, 8)] if family.bands == 6 else [(40, 0, 7), (12, 30, 101)]
        cases += [Case(*case) for case in product(family.poolings, ("beginning", WINDOWS), uneven)]
    return [case for case in dict.fromkeys(cases) if sum(case.counts) >= family.min_points]
