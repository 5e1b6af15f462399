"""The result of a batch call."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import Array
from ._jobs import Summary
from ._lcembed import Table

_FORMAT = 1


class Embeddings:
    """The command's table, in memory: `id`, `band`, `status`, `n_used`, `n_dropped`, `embedding`, and kept columns.

    `table["id"]` is a column and `table.to_numpy()` the (n, D) array; neither needs more than NumPy. It is also an
    Arrow stream, so `pyarrow.table(table)` and `polars.DataFrame(table)` take it without a copy.
    """

    def __init__(self, table: Table, summary: Summary) -> None:
        self._table = table
        self.summary = summary
        """The counts by status and by drop reason."""

    @property
    def column_names(self) -> list[str]:
        """The columns, in order."""
        return self._table.names

    @property
    def metadata(self) -> dict[str, str]:
        """The model, the weights' checksum, the options and the versions."""
        return self._table.metadata

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Which rows have an embedding."""
        return np.asarray(self["status"] == "ok", bool)

    def __len__(self) -> int:
        return self._table.rows

    def __getitem__(self, name: str) -> Array:
        """A column. For `output="sequence"`, `embedding` holds a (rows, D) array for each curve."""
        if name != "embedding":
            dtype, values = self._table.column(name)
            return np.array(values, object) if isinstance(values, list) else np.frombuffer(values, dtype)
        numbers, width, counts = self._table.vectors()
        vectors = np.frombuffer(numbers, np.float32).reshape(-1, width)
        return vectors if counts is None else np.fromiter(np.split(vectors, np.cumsum(counts))[:-1], object)

    def to_numpy(self) -> NDArray[np.float32]:
        """The embeddings as (n, D). Rows that are not `ok` are NaN."""
        vectors = self["embedding"]
        if vectors.ndim != 2:
            raise ValueError("sequences differ in length, so they are no (n, D) array; use table['embedding']")
        return vectors

    def to_arrow(self) -> Any:
        """As a `pyarrow.Table`."""
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> Any:
        """As a DataFrame with Arrow-backed columns."""
        import pandas

        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype, use_threads=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the embeddings cannot become one array without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.stream()

    def __getstate__(self) -> tuple[int, bytes, Summary]:
        return _FORMAT, self._table.to_bytes(), self.summary

    def __setstate__(self, state: tuple[int, bytes, Summary]) -> None:
        if state[0] > _FORMAT:
            raise ValueError(f"the table was pickled in format {state[0]}, and this lcembed knows {_FORMAT}; upgrade")
        self._table, self.summary = Table.from_bytes(state[1]), state[2]

    def __repr__(self) -> str:
        statuses = ", ".join(f"{count} {status}" for status, count in self.summary.statuses.items())
        return f"<Embeddings: {len(self)} rows of {', '.join(self.column_names)} ({statuses or 'no curves'})>"
