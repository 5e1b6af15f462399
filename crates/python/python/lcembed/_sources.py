"""Tables of any library, as Arrow batches. Only the columns that a job reads are converted."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from . import _columns
from ._lcembed import Source, Table
from ._messages import LOGGER

# pyarrow's errors derive from these.
_UNCONVERTIBLE = (TypeError, ValueError, NotImplementedError, OverflowError)


def is_table(data: Any) -> bool:
    return _are_records(data) or _converter(data) is not None or hasattr(data, "__arrow_c_stream__")


def source(data: Any, needed: Callable[[Table], list[int]], row_ids: str | None) -> Source:
    """`needed` picks columns from an empty table of their types. `row_ids` names a new column of row numbers."""
    converter = _converter(data)
    if converter is None and row_ids is None and not hasattr(data, "__len__"):
        return Source.from_stream(data)

    def numbered(table: Table) -> Table:
        return table if row_ids is None else table.numbered(row_ids)

    if converter is None:
        return Source.from_table(numbered(Table.from_stream(data)))
    empty = converter.empty()
    indices = [index for index in needed(numbered(empty)) if index < len(converter.columns)]
    columns = [converter.column(index) for index in indices]
    # The other columns stay, as nulls: a survey is recognised by them, and messages list them.
    return Source.from_table(numbered(converter.table(indices, columns).padded(empty, indices)))


def whole(data: Any) -> Table:
    """All columns that can be converted. The others are left out, with a warning."""
    converter = _converter(data)
    if converter is None:
        return Table.from_stream(data)
    columns = {}
    for index in range(len(converter.columns)):
        try:
            columns[index] = converter.column(index)
        except ValueError as error:
            LOGGER.warning("%s. It is left out", error)
    return converter.table(list(columns), list(columns.values()))


class _Converter(ABC):
    """A table that is not held as Arrow arrays."""

    def __init__(self, columns: list[tuple[str, Any]]) -> None:
        self.columns = columns

    def column(self, index: int) -> Any:
        name, values = self.columns[index]
        try:
            return self.convert(values)
        except _UNCONVERTIBLE as error:
            problem = error.args[0] if error.args else error
            raise ValueError(f"column `{name}` cannot be read ({problem}); give it values of one plain type") from None

    def empty(self) -> Table:
        """No rows, and each column's type by its first value. Text stands in for a type that Arrow lacks."""
        samples = []
        for _, values in self.columns:
            try:
                samples.append(self.convert(self.sample(values)))
            except _UNCONVERTIBLE:
                samples.append(self.convert([""]))
        return self.table(range(len(samples)), [self.without_rows(sample) for sample in samples])

    @abstractmethod
    def sample(self, values: Any) -> Any: ...

    @abstractmethod
    def convert(self, values: Any) -> Any: ...

    @abstractmethod
    def without_rows(self, column: Any) -> Any: ...

    @abstractmethod
    def table(self, indices: Sequence[int], columns: list[Any]) -> Table: ...


class _Pandas(_Converter):
    """The index counts as a column, called `index` if it has no name of its own."""

    def __init__(self, frame: Any) -> None:
        columns = [(str(name), values) for name, values in frame.items()]
        for level, name in enumerate(frame.index.names):
            taken = [taken for taken, _ in columns]
            spare = "index" if level == 0 and "index" not in taken else f"level_{level}"
            columns.append(
                (spare if name is None or str(name) in taken else str(name), frame.index.get_level_values(level))
            )
        super().__init__(columns)
        self.metadata = {key: value for key, value in frame.attrs.items() if str(key).startswith("lcembed.")}

    def sample(self, values: Any) -> Any:
        return _columns.first_value(values) if values.dtype == object else values.take([])

    def convert(self, values: Any) -> Any:
        import pyarrow

        return pyarrow.array(values, from_pandas=True)

    def without_rows(self, column: Any) -> Any:
        return column[:0]

    def table(self, indices: Sequence[int], columns: list[Any]) -> Table:
        import pyarrow

        names = [self.columns[index][0] for index in indices]
        return Table.from_stream(pyarrow.table(columns, names=names, metadata=self.metadata))


class _Arrays(_Converter):
    """An astropy table, a structured array or a mapping. A single value stands for every row."""

    def sample(self, values: Any) -> Any:
        if not _columns.is_array(values):
            return values
        is_untyped = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
        return _columns.first_value(values) if is_untyped else values[:1]

    def convert(self, values: Any) -> Any:
        if _columns.is_array(values):
            return _columns.convert(values)
        return _Scalar(_columns.convert(values.reshape(1) if hasattr(values, "reshape") else [values]))

    def without_rows(self, column: Any) -> Any:
        if isinstance(column, _Scalar):
            return column.repeated(0)
        offsets = None if column.offsets is None else column.offsets[:1]
        return column._replace(values=column.values[:0], missing=None, offsets=offsets)

    def table(self, indices: Sequence[int], columns: list[Any]) -> Table:
        named = [(self.columns[index][0], column) for index, column in zip(indices, columns, strict=True)]
        lengths = [(name, column.rows) for name, column in named if not isinstance(column, _Scalar)]
        first, rows = lengths[0] if lengths else ("", 1)
        for name, length in lengths:
            if length != rows:
                raise ValueError(f"column `{name}` has {length} rows but `{first}` has {rows}; give as many")
        return Table.from_columns(
            [(name, column.repeated(rows) if isinstance(column, _Scalar) else column) for name, column in named]
        )


class _Scalar:
    def __init__(self, column: _columns.Column) -> None:
        self.column = column

    def repeated(self, rows: int) -> _columns.Column:
        missing = None if self.column.missing is None else np.ones(rows, bool)
        return self.column._replace(values=np.repeat(self.column.values, rows), missing=missing)


def _record_columns(records: Sequence[Mapping[Any, Any]]) -> list[tuple[str, Any]]:
    """Dicts, such as alerts, as columns. What they nest gets a dotted name, as in `prv_candidates.jd`."""

    def dicts_in(values: Sequence[Any]) -> Iterable[Any]:
        kinds = set(map(type, values))
        if all(issubclass(kind, Mapping) for kind in kinds):
            return values
        if not any(issubclass(kind, Mapping | list | tuple) for kind in kinds):
            return ()
        return chain.from_iterable(dicts_in(value if isinstance(value, list | tuple) else [value]) for value in values)

    def pick(value: Any, key: Any) -> Any:
        if isinstance(value, list | tuple):
            return [item.get(key) if type(item) is dict else pick(item, key) for item in value]
        return value.get(key) if isinstance(value, Mapping) else None

    def columns(path: list[str], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        keys = dict.fromkeys(chain.from_iterable(dicts_in(values)))
        if path and not keys:
            yield ".".join(path), values
        for key in keys:
            yield from columns([*path, str(key)], pick(values, key))

    return list(columns([], records))


def _are_records(data: Any) -> bool:
    kinds = set(map(type, data)) if isinstance(data, list | tuple) else set()
    return bool(kinds) and all(issubclass(kind, Mapping) for kind in kinds)


def _converter(data: Any) -> _Converter | None:
    # Whoever made the table has imported its library.
    pandas, astropy = sys.modules.get("pandas"), sys.modules.get("astropy.table")
    if pandas is not None and isinstance(data, pandas.DataFrame):
        return _Pandas(data)
    if astropy is not None and isinstance(data, astropy.Table):
        return _Arrays(list(data.columns.items()))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _Arrays([(name, data[name]) for name in data.dtype.names])
    if isinstance(data, Mapping):
        return _Arrays([(str(name), values) for name, values in data.items()])
    return _Arrays(_record_columns(data)) if _are_records(data) else None
