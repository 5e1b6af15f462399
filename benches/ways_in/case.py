"""A timed pair, and the inputs that the pairs share."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import lcembed
import numpy as np
from catalog import BINARY

POINTS = 60


class Case(NamedTuple):
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]


Cases = dict[str, Callable[[Path, int], Case]]
"""By name, what prepares a case in an empty folder, for a number of curves."""


def curves(count: int, points: int = POINTS) -> dict[str, Any]:
    """Rows in the order of their objects."""
    random, rows = np.random.default_rng(7), count * points
    times = 58000 + np.sort(random.uniform(0, 900, (count, points)), axis=1).ravel()
    values = {"mjd": times, "mag": random.normal(17, 0.3, rows), "magerr": random.uniform(0.01, 0.1, rows)}
    return {"id": np.repeat(np.arange(count), points)} | {name: column.round(5) for name, column in values.items()}


def named(columns: dict[str, Any]) -> dict[str, Any]:
    """With ids and a band as text."""
    ids = np.char.add("ZTF27aa", columns["id"].astype(str))
    return columns | {"id": ids, "band": np.full(len(ids), "g")}


def each_curve(count: int) -> Iterator[Any]:
    yield from np.column_stack(list(curves(count).values())[1:]).reshape(count, POINTS, 3)


@cache
def model() -> lcembed.ChronosBolt:
    return lcembed.ChronosBolt.from_hf(size="tiny", threads=1)


@cache
def embeddings(count: int) -> lcembed.Embeddings:
    """Ten times `count` rows, with a kept label."""
    columns = curves(10 * count, points=8)
    return model().embed_batch(named(columns) | {"class": columns["id"] % 3}, keep="class", quiet=True)


def stored(folder: Path, count: int) -> Path:
    embeddings(count).to_parquet(folder / "table.parquet")
    return folder / "table.parquet"


def process(*words: object) -> Callable[[], object]:
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def command(*arguments: object) -> Callable[[], object]:
    return process(BINARY, *arguments)


def script(code: str) -> Callable[[], object]:
    return process(sys.executable, "-c", code)
