"""The job's options as typed keywords. The library's JobSpec defines and checks them; a test keeps the lists equal."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

Path: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["float32", "float16", "int16", "int8"]
Names: TypeAlias = str | Iterable[str]
"""A list, or one text with commas."""
Switch: TypeAlias = bool | np.bool_
Size: TypeAlias = int | str
"""Bytes, or a text such as `512M`."""
BandGroup: TypeAlias = str | Mapping[Any, str]
Curves: TypeAlias = str | ArrayLike | Iterable[ArrayLike | None]
"""A table's column, an array for each curve, or with `offsets` one flat array."""


class JobOptions(TypedDict, total=False):
    """What `embed_batch` and `embed_files` share. None is an option's default."""

    survey: Path | None
    """A preset, a preset file, or `none`."""
    curve: str | None
    """Which of the survey's kinds of curve to read."""
    text_ids: Switch | None
    """Give ids as text, even if all are integers."""
    time_unit: str | None
    """`d`, `h`, `min`, `s`, `ms`, `us`, `ns` or `yr`."""
    time_offset: float | None
    """The days to add to the times to get MJD."""
    zero_point: float | None
    """The magnitude of a flux of 1: 31.4 for nJy."""
    bands: str | Iterable[str | int] | None
    """Only these bands, in this order."""
    band_groups: BandGroup | Iterable[BandGroup] | None
    """For multi-band models: labels, each with the name of a model band. A list gives a row for each group."""
    where: str | Iterable[str] | None
    """Only the observations that meet these conditions, such as `magerr < 0.2`."""
    min_points: int | None
    """Do not embed curves left with fewer points."""
    no_cuts: Switch | None
    """Skip the survey's quality cuts."""
    sentinel: float | None
    """Drop magnitudes this far from zero or further."""
    magnitudes: Switch | None
    """Turn flux into magnitudes, and drop what is not positive."""
    allow_incomplete: Switch | None
    strict: Switch | None
    """Fail rather than drop an observation."""
    reduction: Names | None
    """How long curves are cut. A list gives one embedding each, joined."""
    seed: int | None
    """For `random-subsample`, which also draws from each curve's id and band."""
    view: Names | None
    """`time`, `phase` (folded onto a grid), `shape` (a grid that suits the object's kind), or several, joined."""
    min_period: float | None
    """The shortest period that `period="auto"` tries, in days."""
    max_period: float | None
    """The longest period that `period="auto"` tries, in days."""
    features: Switch | None
    """Add the column `variability`, and the columns `f_*`: plain numbers that describe each object."""
    wavelengths: Names | None
    """The wavelengths of bands in ångströms, as in `"g=4770,r=6420"`, for an event's temperature and colours."""
    join: Any
    """A file or a table with one row for each object, whose columns `keep`, `period` and `fold` may name."""
    keep: Names | None
    """Copy these columns of each object, such as its position or label. `COLUMN=NAME` renames the copy."""
    wide: Switch | None
    """One row for each object, with its bands' embeddings joined."""
    dtype: Literal["float32", "float16"] | None
    """The type of the embeddings."""
    threads: int | None
    """The maximum number of threads, reading and writing included."""
    shard: str | None
    """`I/N` does share I of N."""
    memory: Size | None
    """The memory for a job whose objects' rows are scattered; the rest goes to TMPDIR."""
    max_points: int | None
    """The most points of one object."""
    max_line_bytes: Size | None
    """The longest line of text."""
    max_columns: int | None
    """The most columns."""
    max_unpacked_bytes: Size | None
    """The most that an archive may unpack to."""


class BatchOptions(JobOptions, total=False):
    """With a table these name its columns; without one they are the curves."""

    id: str | ArrayLike | None
    time: Curves | None
    mag: Curves | None
    flux: Curves | None
    error: Curves | None
    band: Curves | None
    offsets: ArrayLike | None
    """Where each curve starts in flat arrays, and where the last one ends."""
    period: str | ArrayLike | None
    """`auto`, a column, or each curve's period in days. It adds the columns `period` and `period_power`."""
    fold: str | ArrayLike | None
    """Order each curve by phase, with the period in days from this column or array."""


class LoadOptions(TypedDict, total=False):
    """How a model that is given by name is loaded. A loaded model has settled these."""

    weights: Path | None
    """A file or folder to use instead of the published weights."""
    pooling: Literal["mean", "max", "token", "last", "sequence"] | None
    precision: Precision | None
    device: str | None
    """`auto`, `cpu`, `flex`, `ndarray`, `wgpu[:N]` or `cuda[:N]`."""
    parallelism: Literal["auto", "curves", "operations"] | None
    max_weights_bytes: Size | None
    """The largest weights file."""


class FileOptions(JobOptions, LoadOptions, total=False):
    """Columns are found from the survey or by their usual names; `lc.mag` reaches a nested one."""

    id: str | None
    time: str | None
    mag: str | None
    flux: str | None
    error: str | None
    band: str | None
    separate_files: Switch | None
    """In a folder, allow an object's band to be in several inputs, and embed each piece on its own."""
    force: Switch | None
    """Replace the output even if it is not a table that lcembed wrote."""
    period: str | None
    """`auto`, or the column of periods in days. It adds the columns `period` and `period_power`."""
    fold: str | None
    """Order each curve by phase, with the period in days from this column."""


# Each item of these has commas of its own, or may have.
_ITEMISED = ("where", "band_groups")
_SWITCHES = (bool, np.bool_)
_OF_THE_COMMAND = ("output", "profile", "help")


def is_set(value: Any) -> bool:
    """None and False leave any option at its default."""
    return bool(value) if isinstance(value, _SWITCHES) else value is not None


def encode(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as JobSpec takes them: a switch, a text, or a list of texts."""
    encoded: dict[str, Any] = {}
    for name, value in options.items():
        if not is_set(value):
            continue
        if name in _OF_THE_COMMAND:
            raise ValueError(f"`{name}` is not an option here; it belongs to the command")
        if isinstance(value, _SWITCHES):
            encoded[name] = True
        elif name in _ITEMISED:
            items = [value] if isinstance(value, str | Mapping) else value
            encoded[name] = [*map(_text, items)]
        elif text := _text(value):
            encoded[name] = text
    return encoded


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, Mapping):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    return ",".join(map(_text, value)) if isinstance(value, Iterable) else str(value)
