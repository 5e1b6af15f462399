"""Running the command's job. Keywords become its flags, so that options are defined and checked in one place."""

import atexit
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _lcembed
from ._messages import LOGGER, reword

if TYPE_CHECKING:
    from ._base import EmbeddingSession

_REPEATED = {"where": "where", "band_groups": "band-group"}
_OF_THE_MODEL = {"model", "weights", "pooling", "device", "precision", "parallelism", "max_weights_bytes"}


@dataclass(frozen=True)
class Summary:
    """What a batch did. As text, it is the report that the command prints."""

    statuses: dict[str, int]
    """The number of curves with each status."""
    dropped: dict[str, int]
    """The number of observations dropped for each reason."""
    other_bands: dict[str, int]
    """The number of observations in each band that was not embedded."""
    cut: int
    """The curves of which the reduction left some observations out."""
    thin_windows: int
    """The curves whose last window is under a tenth full."""
    id_column: str | None
    """The column that told objects apart."""
    time_column: str | None
    """The column that held the times."""
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def flags(options: Mapping[str, Any]) -> list[str]:
    arguments = []
    for name, value in options.items():
        flag = "--" + _REPEATED.get(name, name.replace("_", "-"))
        if name in ("output", "profile", "help"):
            raise ValueError(f"`{name}` is not an option here; it belongs to the command")
        if isinstance(value, bool | np.bool_):
            arguments += [flag] * int(value)
        elif value is not None and name in _REPEATED:
            arguments += [f"{flag}={_text(one)}" for one in ([value] if isinstance(value, str | Mapping) else value)]
        elif value is not None and (text := _text(value)):
            arguments.append(f"{flag}={text}")
    return arguments


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    return ",".join(map(_text, value)) if isinstance(value, Iterable) else str(value)


def with_model(model: "EmbeddingSession", options: Mapping[str, Any], *, from_arrays: bool) -> dict[str, Any]:
    """The caller's options over the model's own."""
    if fixed := _OF_THE_MODEL & options.keys():
        raise ValueError(f"`{min(fixed)}` is settled when a model is built; leave it out, or build another model")
    given = {name: value for name, value in options.items() if value is not None}
    own = model._batch_options(from_arrays=from_arrays)
    return {"model": model.name, "pooling": model.output, **own, **given}


def run(
    arguments: list[str], engine: _lcembed.Engine | None, source: _lcembed.Source | None, *, quiet: bool
) -> tuple[_lcembed.Table | None, Summary]:
    try:
        table, found = _lcembed.embed(arguments, engine, source)
    except KeyboardInterrupt:
        # The job may still be finishing its last curves in the background when the interpreter ends.
        atexit.register(_remove_pending_files, os.getpid())
        raise
    warnings, lines, failures = ([reword(text) for text in found.pop(key)] for key in ("warnings", "lines", "failures"))
    summary = Summary(**found, text="\n".join(lines + warnings))
    is_lossy = summary.dropped or summary.other_bands or summary.cut or summary.thin_windows
    if not quiet:
        is_notable = warnings or is_lossy or summary.statuses.keys() - {"ok"}
        LOGGER.log(logging.WARNING if is_notable else logging.INFO, "%s", summary)
    if failures:
        raise ValueError(
            "\n".join([*failures, f"{len(failures)} part(s) could not be written; a rerun does only those"])
        )
    return table, summary


def _remove_pending_files(owner: int) -> None:
    if os.getpid() == owner:
        _lcembed.remove_pending_files()
