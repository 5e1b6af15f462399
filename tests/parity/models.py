"""The manifest, and what the harness must know about each family."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Family:
    peer: str
    """The class in `light_curve.embed`."""
    arguments: tuple[str, ...]
    """The arrays that it is called with."""
    windows: tuple[int, ...]
    poolings: tuple[str, ...]
    reduction: str
    bands: int = 0
    flux: bool = False
    min_points: int = 2


WINDOWS = "non-overlapping-windows"
WEIGHTED = "weighted-windows"
ASTROMER = (("time", "value"), (200,), ("mean", "max", "sequence"), WINDOWS)
ALL_ARRAYS = ("time", "value", "error", "band")
FAMILIES = {
    "chronos-bolt": Family("ChronosBolt", ("value",), (2048,), ("mean", "sequence"), "end"),
    "chronos2": Family("Chronos2", ("value",), (8192,), ("mean", "sequence"), "end"),
    "moment1": Family("Moment1", ("value",), (512,), ("mean", "sequence"), "end", min_points=8),
    "astromer1": Family("Astromer1", *ASTROMER),
    "astromer2": Family("Astromer2", *ASTROMER),
    "atat": Family("ATAT", ("time", "value", "band"), (65,) * 6, ("token", "mean", "sequence"), WINDOWS, 6, True),
    "atcat": Family("ATCAT", ALL_ARRAYS, (243,), ("last", "mean", "sequence"), WINDOWS, 6, True),
    "astra-clr": Family("AstraCLR", ALL_ARRAYS, (300, 350, 50), ("mean",), "beginning", 3),
}


@dataclass(frozen=True)
class Model:
    name: str
    family_name: str
    graph: str | None
    dimension: int
    repository: str
    file: str
    sha256: str | None

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]


MODELS = {
    entry["name"]: Model(
        *(entry.get(key) for key in ["name", "family", "graph", "dimension", "repository", "file", "sha256"])
    )
    for entry in tomllib.loads((ROOT / "weights/models.toml").read_text())["model"]
}
