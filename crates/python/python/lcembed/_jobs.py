"""Running the job that the command runs, and reporting on it."""

import atexit
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

from . import _lcembed, _progress, _sources
from ._facts import Facts
from ._messages import LOGGER
from ._options import LoadOptions, is_set
from ._pickles import Versioned

Result = TypeVar("Result")


class BatchModel(Protocol):
    """What a job needs of a model."""

    _arguments: ClassVar[dict[str, str]]

    @property
    def name(self) -> str: ...
    @property
    def output(self) -> str: ...
    @property
    def _facts(self) -> Facts: ...
    @property
    def _engine(self) -> _lcembed.Engine: ...
    def _batch_options(self, *, from_arrays: bool) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Summary(Versioned):
    """What a batch did. As text, it is the report that the command prints."""

    statuses: dict[str, int]
    """The number of rows with each status."""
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
    no_period: int = 0
    """The objects for which `period` gave none."""
    not_joined: int = 0
    """The objects that the `join` table has no row for."""
    classes: dict[str, int] | None = None
    """The objects that a classifier put in each class."""
    unclassified: dict[str, int] | None = None
    """The objects that it gave no class, by their status."""

    def __str__(self) -> str:
        return self.text


def with_model(model: BatchModel, options: Mapping[str, Any], *, from_arrays: bool) -> dict[str, Any]:
    """The caller's options over the model's own."""
    if fixed := {"model", *LoadOptions.__optional_keys__} & options.keys():
        raise ValueError(f"`{min(fixed)}` is settled when a model is built; leave it out, or build another model")
    given = {name: value for name, value in options.items() if value is not None}
    own = model._batch_options(from_arrays=from_arrays)
    return {"model": model.name, "pooling": model.output, **own, **given}


def take_join(options: dict[str, Any]) -> _lcembed.Table | None:
    """Takes a table out of `join`. A file's name stays there."""
    join = options.get("join")
    if not is_set(join) or isinstance(join, str | bytes | os.PathLike):
        return None
    if not _sources.is_table(join):
        raise TypeError(f"`join` is a {type(join).__name__}; give a file's name, or a table with a row for each object")
    return _sources.whole(options.pop("join"))


def run(
    job: Callable[[_progress.Report | None], tuple[Result, dict[str, Any]]],
    *,
    quiet: bool,
    progress: _progress.Progress,
) -> tuple[Result, Summary]:
    try:
        with _progress.shown(False if quiet and progress is None else progress, "curves") as report:
            result, found = job(report)
    except KeyboardInterrupt:
        # The job may still be finishing its last curves in the background when the interpreter ends.
        atexit.register(_remove_pending_files, os.getpid())
        raise
    warnings, lines, failure = (found.pop(key) for key in ("warnings", "lines", "failure"))
    summary = Summary(**found, text="\n".join(lines + warnings))
    if not quiet:
        LOGGER.log(logging.WARNING if warnings or _lost_something(summary) else logging.INFO, "%s", summary)
    if failure:
        raise ValueError(failure)
    return result, summary


def _lost_something(summary: Summary) -> bool:
    counts = (summary.cut, summary.thin_windows, summary.no_period, summary.not_joined)
    return bool(any(counts) or summary.dropped or summary.other_bands or summary.statuses.keys() - {"ok"})


def _remove_pending_files(owner: int) -> None:
    if os.getpid() == owner:
        _lcembed.remove_pending_files()
