"""The batch call: the command's job, on a table or on arrays."""

from collections.abc import Mapping
from typing import Any

from . import _jobs, _lcembed, _options, _ragged, _sources
from ._jobs import BatchModel
from ._lcembed import Source, Table
from ._table import Embeddings

_ROW = "lcembed_row"


def embed(model: BatchModel, data: Any, options: Mapping[str, Any], *, by_row: bool = False) -> Embeddings:
    """`by_row` takes each row of a table as an object, whatever its ids."""
    options = _jobs.with_model(model, options, from_arrays=data is None)
    quiet, progress, join = options.pop("quiet", False), options.pop("progress", None), _jobs.take_join(options)
    if data is None:
        data = _ragged.table(model, options)
    else:
        _check_table(data, options)
    if by_row and (join is not None or options.get("join")):
        raise ValueError("rows are told apart by position here, so `join` has no ids to match; merge the tables first")
    row_ids = _ROW if by_row else None
    job = _lcembed.Job(_options.encode(options | {"id": row_ids or options.get("id")}), model._engine, join)
    source = Source.from_table(data) if isinstance(data, Table) else _sources.source(data, job.needed_columns, row_ids)
    return Embeddings(*_jobs.run(lambda report: job.run(source, None, report), quiet=quiet, progress=progress))


def _check_table(data: Any, options: dict[str, Any]) -> None:
    if not _sources.is_table(data):
        raise TypeError(
            f"a {type(data).__name__} is not a table; give a DataFrame, an Arrow or astropy table or a dict of "
            "columns, or arrays by keyword (time=, mag=), or use embed_files for files"
        )
    for name in (*_ragged.OF_POINTS, *_ragged.OF_CURVES, "id", "offsets"):
        if _options.is_set(options.get(name)) and not isinstance(options[name], str):
            raise ValueError(f"`{name}` is not a column's name; give either a table or arrays")
