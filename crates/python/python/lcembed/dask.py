"""Scale-out over a Dask DataFrame or an LSDB catalogue. Needs the extra `dask`, or `lsdb`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, Unpack

import dask.dataframe
import pandas
import pyarrow

from . import _batch, _classifier, _reductions
from ._base import EmbeddingSession
from ._classifier import Classifier
from ._options import BatchOptions, Path

__all__ = ["classify", "embed"]

_Work: TypeAlias = Callable[[pandas.DataFrame, dict[str, Any]], Any]
"""Takes a partition and the options, and gives a table with a summary."""


def embed(
    model: EmbeddingSession, data: Any, *, grouped: bool = False, quiet: bool = False, **options: Unpack[BatchOptions]
) -> Any:
    """Maps `model.embed_batch` over the partitions of `data`, lazily, and returns a collection of the same kind.

    A catalogue keeps its positions and its spatial index. Each worker loads the model once.

    Args:
        grouped: Says that no object of a table with one row per observation spans two partitions, which saves a
            shuffle.
        quiet: Keeps each partition's report out of the log.
        options: Those of `embed_batch`. `threads` is for each task, and 1 by default, as Dask already runs a task for
            each core.
    """
    threads = options.get("threads", 1)
    model = model._with_threads(threads or 0)
    # A generator must give all partitions the same seed.
    seed = _reductions.batch_options(model.reduction)["seed"]
    given: dict[str, Any] = {"seed": seed, **options, "threads": threads, "quiet": quiet, "progress": False}
    if options.get("wide") and not options.get("bands") and getattr(model, "bands", ()) is None:
        raise ValueError("partitions may differ in their bands, so `wide` needs the list of `bands`")
    return _map_objects(partial(_batch.embed, model), data, given, grouped=grouped, is_embedded=False)


def classify(
    classifier: Classifier | Path,
    data: Any,
    *,
    model: EmbeddingSession | None = None,
    grouped: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Any:
    """Maps `lcembed.classify` over the partitions of `data`, lazily, and returns a collection of the same kind.

    `data` holds light curves, or what `embed` gave. With `model`, each worker loads the weights once, and not for each
    partition. The rest is as in `embed`.
    """
    trained = classifier if isinstance(classifier, Classifier) else Classifier.load(classifier)
    given = {"threads": 1, **options, "quiet": quiet, "progress": False}
    if model is not None:
        given["model"] = model._with_threads(given["threads"] or 0)
    is_embedded = "embedding" in getattr(data, "columns", ())
    return _map_objects(partial(_classify, trained), data, given, grouped=grouped, is_embedded=is_embedded)


def _classify(classifier: Classifier, frame: pandas.DataFrame, options: dict[str, Any]) -> Any:
    return _classifier.classify(classifier, frame, **options)


def _map_objects(work: _Work, data: Any, options: dict[str, Any], *, grouped: bool, is_embedded: bool) -> Any:
    """Gives `work` partitions that hold whole objects. Embeddings are grouped already, and keep all their columns."""
    is_catalogue, index = hasattr(data, "hc_structure"), None
    if not is_catalogue and not isinstance(data, dask.dataframe.DataFrame):
        raise TypeError(f"a {type(data).__name__} is no Dask DataFrame or LSDB catalogue; use model.embed_batch")
    empty = data.meta if is_catalogue else data._meta
    if is_catalogue:
        info, index = data.hc_structure.catalog_info, empty.index.name
        keep = options.get("keep") or []
        keep = [*(keep.split(",") if isinstance(keep, str) else keep), info.ra_column, info.dec_column, index]
        options |= {} if is_embedded else {"keep": [name for name in dict.fromkeys(keep) if name is not None]}

    sample = work(empty, options | {"quiet": True})
    column = "id" if is_embedded else sample.summary.id_column
    if column is None or (column not in empty.columns and column not in (*empty.index.names, "index")):
        raise ValueError("no column of `data` tells its objects apart; name one with `id`")
    if not (grouped or is_embedded) and data.npartitions > 1 and not _is_nested(empty, sample.summary.time_column):
        if is_catalogue:
            raise ValueError(
                "the catalogue has one row per observation, so an object may span partitions; nest its light "
                "curves under their objects, or pass grouped=True if none does"
            )
        data = data.shuffle(on=column) if column in empty.columns else data.shuffle(on_index=True)
    meta = _frame(sample.to_pandas(), empty, index)
    return data.map_partitions(_Task(work, options, index, meta), meta=meta)


def _is_nested(frame: pandas.DataFrame, column: str | None) -> bool:
    """Whether `column`, which may be a dotted path, is inside a list."""
    owners = [dtype for name, dtype in frame.dtypes.items() if f"{column}.".startswith(f"{name}.")]
    return any(_has_list(getattr(dtype, "pyarrow_dtype", pyarrow.null())) for dtype in owners)


def _has_list(kind: Any) -> bool:
    if pyarrow.types.is_struct(kind):
        return any(_has_list(field.type) for field in kind)
    return bool(pyarrow.types.is_nested(kind))


def _frame(table: pandas.DataFrame, like: pandas.DataFrame, index: str | None) -> pandas.DataFrame:
    return type(like)(table if index is None else table.set_index(index))


class _Task:
    """An object rather than arguments, which Dask would take apart."""

    def __init__(self, work: _Work, options: dict[str, Any], index: str | None, meta: Any) -> None:
        self.work, self.options, self.index, self.meta = work, options, index, meta

    def __call__(self, partition: pandas.DataFrame) -> pandas.DataFrame:
        if not len(partition):
            return self.meta.copy()
        table = self.work(partition, self.options).to_pandas()
        return _frame(table, self.meta, self.index).astype(self.meta.dtypes.to_dict())
