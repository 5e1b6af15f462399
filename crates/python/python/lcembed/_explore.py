"""Neighbours, outliers and the map of a table of embeddings."""

import html
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import _jobs, _options, _progress, _sources
from ._base import EmbeddingSession
from ._lcembed import Explorer, Job, Source, Table
from ._messages import LOGGER, warn
from ._options import Names, Path
from ._progress import Progress
from ._table import Columns

Result = TypeVar("Result")
Weights: TypeAlias = str | Mapping[str, float] | None

NOTEBOOK_HEIGHT = 720


class Map:
    """A page that shows a table. It needs no server or network, and a notebook shows it."""

    def __init__(self, page: str, places: Columns) -> None:
        self.html = page
        """The whole page."""
        self.places = places
        """`id`, and `x` and `y` from 0 to 1, for plots of your own."""

    def save(self, path: Path, *, force: bool = False) -> None:
        """Writes the page, whole or not at all. Only with `force` does it replace a file that is not a map."""
        Explorer.save(self.html, os.fspath(path), force)

    def _repr_html_(self) -> str:
        # In a frame of its own, the page and the notebook cannot reach each other.
        style = f"width: 100%; height: {NOTEBOOK_HEIGHT}px; border: 1px solid #d9dee6"
        sandbox = "allow-scripts allow-downloads"
        return f'<div><iframe sandbox="{sandbox}" style="{style}" srcdoc="{html.escape(self.html)}"></iframe></div>'

    def __repr__(self) -> str:
        return f"<Map of {len(self.places)} objects, {len(self.html) / 1e6:.1f} MB; save() writes the page>"


class Index:
    """A table that is read once and kept in memory, so that each search takes milliseconds.

    The arguments are those of `similar`, which gives the same answers.
    """

    def __init__(
        self,
        table: Any,
        *,
        weigh: Weights = None,
        threads: int | None = None,
        quiet: bool = False,
        progress: Progress = None,
    ) -> None:
        self._index = _run(_open(table, weigh, threads).index, quiet, progress)

    def similar(
        self,
        id: Any = None,
        *,
        query: Any = None,
        k: int = 10,
        model: EmbeddingSession | None = None,
        quiet: bool = False,
        progress: Progress = None,
        **options: Any,
    ) -> Columns:
        """The `k` nearest objects for one `id` or several, for each object of `query`, or else for all."""
        k, asked = _count("k", k), _asked(id, query, model, options)
        return Columns(_run(lambda report: self._index.similar(asked, k, report), quiet, progress))

    def __len__(self) -> int:
        return self._index.objects

    def __repr__(self) -> str:
        return f"<Index of {len(self)} objects>"


def similar(
    table: Any,
    id: Any = None,
    *,
    query: Any = None,
    k: int = 10,
    weigh: Weights = None,
    model: EmbeddingSession | None = None,
    threads: int | None = None,
    quiet: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Columns:
    """The `k` nearest objects of `table` for one `id` or several, for each object of `query`, or else for all.

    The result has the columns `id`, `neighbour`, `rank` and `distance`, then the neighbour's kept columns. To ask one
    table many times, open it as an `Index`. `table` is a path, what `embed_batch` gave, any
    table with a column `embedding`, or an (n, D) array, whose ids are its row numbers. `query` is any of these, or
    light curves in a file or a table. Curves are embedded by the table's recipe, with `model` if it is given, and
    `options` of `embed_files` change how they are read; `id_column` stands for `id`.

    `weigh`, such as `{"time": 0, "period": 2}`, changes how much a view, the period, the amplitude or any column of
    numbers counts.
    """
    k, asked, explorer = _count("k", k), _asked(id, query, model, options), _open(table, weigh, threads)
    return Columns(_run(lambda report: explorer.similar(asked, k, report), quiet, progress))


def outliers(
    table: Any,
    *,
    k: int = 50,
    sample: int = 10_000,
    weigh: Weights = None,
    threads: int | None = None,
    quiet: bool = False,
    progress: Progress = None,
) -> Columns:
    """Every object's `id`, `rank` and `distance` to its `k`th neighbour, the strangest first.

    A table of more than `sample` objects is measured against a fixed sample. `table` and `weigh` are as in `similar`.
    """
    k, sample, explorer = _count("k", k), _count("sample", sample), _open(table, weigh, threads)
    return Columns(_run(lambda report: explorer.outliers(k, sample, report), quiet, progress))


def map(
    table: Any,
    curves: Any = None,
    *,
    colour: Names | None = None,
    sample: int = 50_000,
    weigh: Weights = None,
    threads: int | None = None,
    quiet: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Map:
    """A map of at most `sample` objects, on which a click shows an object's curve, its fold and its neighbours'.

    `curves` are the light curves that `table` was made from: paths or a table. `colour` names columns of `table`. The
    rest is as in `similar`.
    """
    names = [] if colour is None else colour.split(",") if isinstance(colour, str) else list(colour)
    sample, explorer = _count("sample", sample), _open(table, weigh, threads)
    given, keywords = None if curves is None else _curves(curves, "the curves"), _keywords(options)
    page, places = _run(lambda report: explorer.map(given, keywords, names, sample, report), quiet, progress)
    return Map(page, Columns(places))


def _asked(
    id: Any, query: Any, model: EmbeddingSession | None, options: Mapping[str, Any]
) -> list[str] | Table | tuple[Source | str, Job] | None:
    if id is not None and query is not None:
        raise ValueError("give either `id` or `query`")
    if query is not None and not holds_embeddings(query):
        keywords = _keywords(options if model is None else _jobs.with_model(model, options, from_arrays=False))
        job = Job(keywords, None if model is None else model._engine, None)
        return os.fspath(query) if is_path(query) else _curves(query, "the query"), job
    if options or model is not None:
        raise TypeError(f"`{min(options, default='model')}` is an option only when `query` holds light curves")
    if query is not None:
        return embeddings_of(query, "query")
    return None if id is None else _id_texts(id)


def _count(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"`{name}` must be at least 1")
    return value


def _open(table: Any, weigh: Weights, threads: int | None) -> Explorer:
    if isinstance(weigh, Mapping):
        weigh = ",".join(f"{name}={weight}" for name, weight in weigh.items())
    return Explorer(os.fspath(table) if is_path(table) else embeddings_of(table, "table"), weigh or "", threads)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def holds_embeddings(data: Any) -> bool:
    """Whether `data` is embeddings in memory. What a file holds is found out when it is opened."""
    if is_path(data):
        return False
    if not _sources.is_table(data):
        return not (isinstance(data, list | tuple) and all(is_path(item) for item in data))
    names = data if isinstance(data, Mapping) else getattr(data, "column_names", getattr(data, "columns", ()))
    return "embedding" in names


def embeddings_of(data: Any, name: str) -> Table:
    if not _sources.is_table(data):
        vectors = np.asarray(data)
        if vectors.ndim not in ((1, 2) if name == "query" else (2,)) or vectors.dtype.kind not in "fiu":
            raise TypeError(f"`{name}` is no path, table or (n, D) array of numbers")
        data = {"embedding": np.atleast_2d(vectors).astype(np.float32, copy=False)}
    return _numbered(_sources.whole(data))


def _curves(data: Any, name: str) -> Source:
    if isinstance(data, Mapping) and "id" not in data and _is_ragged(data):
        return Source.from_table(_numbered(_sources.whole(data)), name)
    if _sources.is_table(data):
        return Source.from_table(_sources.whole(data), name)
    paths = [data] if is_path(data) else list(data)
    if not paths or not all(is_path(path) for path in paths):
        raise TypeError('light curves are paths or a table, such as {"time": times, "mag": mags} with an array a curve')
    return Source.from_files([os.fspath(path) for path in paths])


def _is_ragged(columns: Mapping[str, Any]) -> bool:
    """Whether each row is a whole curve."""
    return any(np.ndim(next(iter(values), 0)) > 0 for values in columns.values() if isinstance(values, Iterable))


def _numbered(table: Table) -> Table:
    return table if "id" in table.names else table.numbered("id")


def _id_texts(ids: Any) -> list[str]:
    several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    return [one.decode() if isinstance(one, bytes) else str(one) for one in (ids if several else [ids])]


def _keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    return _options.encode({"id" if name == "id_column" else name: value for name, value in options.items()})


def _run(
    work: Callable[[_progress.Report | None], tuple[Result, tuple[list[str], list[str]]]],
    quiet: bool,
    progress: Progress,
) -> Result:
    with _progress.shown(False if quiet and progress is None else progress, "rows") as report:
        result, (lines, warnings) = work(report)
    if not quiet:
        LOGGER.info("%s", "\n".join(lines))
        for text in warnings:
            warn(text)
    return result
