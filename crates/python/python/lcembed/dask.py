"""Scale-out over a Dask DataFrame or an LSDB catalogue. Needs the extra `dask`, or `lsdb`."""

from typing import Any, Unpack

import dask.dataframe
import pandas
import pyarrow

from . import _batch, _reductions
from ._base import EmbeddingSession
from ._options import BatchOptions

__all__ = ["embed"]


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
    model, index = model._with_threads(threads or 0), None
    # A generator must give all partitions the same seed.
    seed = _reductions.batch_options(model.reduction)["seed"]
    given: dict[str, Any] = {"seed": seed, **options, "threads": threads, "quiet": quiet, "progress": False}
    is_catalogue = hasattr(data, "hc_structure")
    if not is_catalogue and not isinstance(data, dask.dataframe.DataFrame):
        raise TypeError(f"a {type(data).__name__} is no Dask DataFrame or LSDB catalogue; use model.embed_batch")
    empty = data.meta if is_catalogue else data._meta
    if is_catalogue:
        info, index = data.hc_structure.catalog_info, empty.index.name
        keep = given.get("keep") or []
        keep = [*(keep.split(",") if isinstance(keep, str) else keep), info.ra_column, info.dec_column, index]
        given["keep"] = [name for name in dict.fromkeys(keep) if name is not None]
    if options.get("wide") and not options.get("bands") and getattr(model, "bands", ()) is None:
        raise ValueError("partitions may differ in their bands, so `wide` needs the list of `bands`")

    sample = _batch.embed(model, empty, given | {"quiet": True})
    column = sample.summary.id_column
    if column is None or (column not in empty.columns and column not in (*empty.index.names, "index")):
        raise ValueError("no column of `data` tells its objects apart; name one with `id`")
    if not grouped and data.npartitions > 1 and not _is_nested(empty, sample.summary.time_column):
        if is_catalogue:
            raise ValueError(
                "the catalogue has one row per observation, so an object may span partitions; nest its light "
                "curves under their objects, or pass grouped=True if none does"
            )
        data = data.shuffle(on=column) if column in empty.columns else data.shuffle(on_index=True)
    meta = _frame(sample.to_pandas(), empty, index)
    task = _Task(model, given, index, meta)
    return data.map_partitions(task, meta=meta)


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

    def __init__(self, model: EmbeddingSession, options: dict[str, Any], index: str | None, meta: Any) -> None:
        self.model, self.options, self.index, self.meta = model, options, index, meta

    def __call__(self, partition: pandas.DataFrame) -> pandas.DataFrame:
        if not len(partition):
            return self.meta.copy()
        table = self.model.embed_batch(partition, **self.options).to_pandas()
        return _frame(table, self.meta, self.index).astype(self.meta.dtypes.to_dict())
