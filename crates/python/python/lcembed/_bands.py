"""Which of a curve's observations go into each of its embeddings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Label, label
from ._curve import Curve

BandGroups: TypeAlias = Mapping[Any, int] | Sequence[Mapping[Any, int]]
Group: TypeAlias = dict[Label, int]
"""The labels that are embedded together, each with its model band."""


def listed(labels: Iterable[Label]) -> str:
    return ", ".join(map(repr, labels))


def parse_groups(band_groups: BandGroups, model_bands: Sequence[str]) -> list[Group]:
    groups: list[Group] = []
    for mapping in [band_groups] if isinstance(band_groups, Mapping) else band_groups:
        groups.append({})
        for key, index in mapping.items():
            if any(label(key) in group for group in groups):
                raise ValueError(f"the label {key!r} is in `band_groups` twice; give it once")
            if index not in range(len(model_bands)):
                raise ValueError(
                    f"`band_groups` maps {key!r} to {index!r}; use an index from 0 to {len(model_bands) - 1}, "
                    f"for {', '.join(model_bands)}"
                )
            groups[-1][label(key)] = int(index)
    if not groups or not all(groups):
        raise ValueError("`band_groups` has no labels in a group; give some, or None")
    return groups


def split(curve: Curve, labels: list[Label], groups: list[Group], *, drop_others: bool, check: bool) -> list[Curve]:
    """A curve for each group. `band` comes as codes of `labels`, and leaves as model bands."""
    codes = curve.columns["band"]
    wanted = list(dict.fromkeys(key for group in groups for key in group))
    folded = {key.casefold() for key in wanted if isinstance(key, str)}
    for code, found in enumerate(labels):
        if found in wanted or not (rows := np.flatnonzero(codes == code)).size:
            continue
        problem = f"{curve.entry('band', rows[0])} is {found!r}, which"
        if check and isinstance(found, str) and found.casefold() in folded:
            raise ValueError(f"{problem} differs only in case from one of {listed(wanted)}; rename or drop it")
        if not drop_others:
            raise ValueError(
                f"{problem} is not one of {listed(wanted)}; map it with `band_groups`, or drop it with "
                "`allow_extra_bands=True`"
            )
    curves = []
    for group in groups:
        bands = np.array([group.get(found, -1) for found in labels], np.int64)[codes]
        rows = np.flatnonzero(bands >= 0)
        if check and not rows.size:
            raise ValueError(
                f"there is no observation in band {listed(group)}: `band` holds {listed(labels) or 'nothing'}; "
                "leave that band out, or use embed_batch, which gives it a status"
            )
        curves.append(curve.take(rows, f" in band {listed(group)}"))
        curves[-1].columns["band"] = bands[rows]
    return curves
