"""Tables of results, and of embeddings in particular."""

import os
from collections import Counter
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import Array
from ._jobs import Summary
from ._lcembed import Table
from ._options import Path
from ._pickles import check_format

_FORMAT = 1


class Columns:
    """A table in memory. `table["id"]` is a column and `table[mask]` some rows; neither needs more than NumPy.

    It is also an Arrow stream, so `pyarrow.table(table)` and `polars.DataFrame(table)` take it without a copy.
    """

    def __init__(self, table: Table) -> None:
        self._table = table

    @property
    def column_names(self) -> list[str]:
        """The columns, in order."""
        return self._table.names

    def __len__(self) -> int:
        return self._table.rows

    def __contains__(self, name: object) -> bool:
        return name in self.column_names

    @overload
    def __getitem__(self, key: str) -> Array: ...
    @overload
    def __getitem__(self, key: slice | Array | list[int] | list[bool]) -> Self: ...
    def __getitem__(self, key: Any) -> Array | Self:
        """A column by its name, or the rows of a mask, a slice or a list of positions."""
        if isinstance(key, str):
            return self._column(key)
        rows = object.__new__(type(self))
        vars(rows).update(vars(self), _table=self._table.take(self._positions(key)))
        return rows

    def to_arrow(self) -> Any:
        """As a `pyarrow.Table`."""
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> Any:
        """As a DataFrame with Arrow-backed columns. Its `attrs` hold the recipe."""
        import pandas

        frame = self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype, use_threads=False)
        frame.attrs = {key: value for key, value in self._table.metadata.items() if "checksum" not in key}
        return frame

    def to_parquet(self, path: Path, *, force: bool = False) -> None:
        """Writes a Parquet file, whole or not at all. Only with `force` does it replace a file of another kind."""
        self._table.write_parquet(os.fspath(path), force)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.stream()

    def __getstate__(self) -> tuple[int, bytes, Summary | None]:
        return _FORMAT, self._table.to_bytes(), vars(self).get("summary")

    def __setstate__(self, state: tuple[int, bytes, Summary | None]) -> None:
        check_format("table", state[0], _FORMAT)
        self._table = Table.from_bytes(state[1])
        if state[2] is not None:
            self.summary = state[2]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} rows of {', '.join(self.column_names)}>"

    def _column(self, name: str) -> Array:
        dtype, values = self._table.column(name)
        return np.fromiter(values, object, len(values)) if isinstance(values, list) else np.frombuffer(values, dtype)

    def _positions(self, key: Any) -> Array:
        if not isinstance(key, slice):
            key = np.asarray(key)
            if key.ndim != 1 or (key.size and key.dtype.kind not in "biu"):
                raise TypeError("index a table by a column's name, a mask, a slice or a list of positions")
            key = key if key.size else slice(0)
        return np.ascontiguousarray(np.arange(len(self), dtype=np.uint64)[key])


class Embeddings(Columns):
    """The command's table, in memory: `id`, `band`, `status`, `n_used`, `n_dropped`, `embedding`, and further columns.

    `table["id"]` is a column, `table[table.ok]` the embedded rows, and `table.to_numpy()` the (n, D) array; none needs
    more than NumPy. It is also an Arrow stream, so `pyarrow.table(table)` and `polars.DataFrame(table)` take it without
    a copy. For `output="sequence"`, `table["embedding"]` holds a (rows, D) array for each curve.
    """

    summary: Summary
    """What the whole job did. A table that was read from a file has none."""

    def __init__(self, table: Table, summary: Summary | None = None) -> None:
        super().__init__(table)
        if summary is not None:
            self.summary = summary

    @property
    def metadata(self) -> dict[str, str]:
        """The model, the weights' checksum, the options and the versions."""
        return self._table.metadata

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Which rows have an embedding."""
        return np.frombuffer(self._table.equals("status", "ok"), bool)

    def to_numpy(self) -> NDArray[np.float32]:
        """The embeddings as (n, D). Rows that are not `ok` are NaN."""
        vectors = self["embedding"]
        if vectors.ndim != 2:
            raise ValueError("sequences differ in length, so they are no (n, D) array; use table['embedding']")
        return vectors

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the embeddings cannot become one array without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        statuses = ", ".join(f"{count} {status}" for status, count in Counter(self["status"]).most_common())
        return f"<Embeddings: {len(self)} rows of {', '.join(self.column_names)} ({statuses or 'no curves'})>"

    def _column(self, name: str) -> Array:
        if name != "embedding":
            return super()._column(name)
        vectors, counts = self._table.vectors()
        return vectors if counts is None else np.fromiter(np.split(vectors, np.cumsum(counts))[:-1], object)


def read_embeddings(path: Path) -> Embeddings:
    """Reads what `lcembed embed` or `embed_files` wrote into memory: a Parquet or `.npy` file, or a folder."""
    return Embeddings(Table.read(os.fspath(path)))
