"""What the library declares about each model."""

from dataclasses import dataclass
from functools import cache

from . import _lcembed


@dataclass(frozen=True)
class Facts:
    name: str
    dimension: int
    windows: list[int]
    bands: list[str]
    min_points: int
    poolings: list[str]
    inputs: list[tuple[str, list[int]]]


@cache
def facts(model: str) -> Facts:
    return Facts(**_lcembed.facts(model))
