"""Even samples of a catalogue, for peers that are too slow to run all of it.

A peer's time on a sample is scaled to the catalogue by the number of tokens, padding included.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from compare.common import Feeds
from compare.engines import Windows, light_curve_on
from compare.models import Model
from compare.workloads import Curve

GOLDEN_RATIO = (5**0.5 - 1) / 2
# Eighths of the tokens, ordered so that the first few are evenly spread too.
QUANTILES = [(eighth + 0.5) / 8 for eighth in (4, 3, 1, 6, 2, 5, 0, 7)]


class Recorded(Exception):
    def __init__(self, feeds: Feeds) -> None:
        self.feeds = feeds


class Recorder:
    """Stands in for a session, to learn what the peer's preprocessing hands to it."""

    def get_inputs(self) -> list[Any]:
        return [SimpleNamespace(name="", type="tensor(float)")]

    def run(self, outputs: object, feeds: Feeds) -> None:
        raise Recorded(feeds)


def feeds_of(curve: Curve, model: Model) -> Feeds:
    try:
        light_curve_on(Recorder(), model)(curve)
    except Recorded as recorded:
        return recorded.feeds
    raise RuntimeError("light_curve.embed did not call its session")


def tokens_of(curve: Curve, model: Model) -> int:
    return model.windows(len(curve.time)) * model.tokens_per_window(len(curve.time))


def evenly_ordered(curves: list[Curve]) -> list[Curve]:
    """An order in which every stretch has short and long curves in their true proportions."""
    by_length = sorted(curves, key=lambda curve: len(curve.time))
    ranks = np.argsort(np.argsort((0.5 + GOLDEN_RATIO * np.arange(len(curves))) % 1))
    return [by_length[rank] for rank in ranks]


def typical_windows(curves: list[Curve], model: Model) -> list[Windows]:
    """Inputs of the lengths at which the catalogue's tokens lie, the median first."""
    by_length = sorted(curves, key=lambda curve: len(curve.time))
    cumulative = np.cumsum([tokens_of(curve, model) for curve in by_length])
    quantiles = QUANTILES[:1] if model.tokens else QUANTILES
    drawn = [by_length[int(np.searchsorted(cumulative, quantile * cumulative[-1]))] for quantile in quantiles]
    return [Windows(feeds_of(curve, model), model.tokens_per_window(len(curve.time))) for curve in drawn]
