"""Columns of NumPy, astropy or plain Python, in the form that the extension module turns into Arrow arrays."""

import datetime
import decimal
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _arrays
from ._arrays import Array, Label

_JD_OF_UNIX_EPOCH = 2_440_587.5
_MICROSECONDS_A_DAY = 86_400e6


class Column(NamedTuple):
    values: Array
    """Flat and contiguous: float32, float64, int64, uint64, bool, datetime64[us], or int32 codes of `labels`."""
    labels: list[str] | None = None
    missing: Array | None = None
    offsets: Array | None = None
    """Where `values` are cut into a list for each row."""
    unit: str | None = None

    @property
    def rows(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1


def labelled(codes: Array, labels: Sequence[Label]) -> Column:
    missing = codes == labels.index(None) if None in labels else None
    return Column(np.ascontiguousarray(codes, np.int32), [str(label) for label in labels], missing)


def integers(values: Sequence[Any]) -> Array | None:
    """As int64 or uint64, if one of them holds all. NumPy itself would go through floats."""
    exact = [int(value) for value in values]
    for kind in (np.int64, np.uint64):
        if np.iinfo(kind).min <= min(exact, default=0) and max(exact, default=0) <= np.iinfo(kind).max:
            return np.array(exact, kind)
    return None


def is_array(given: Any) -> bool:
    return hasattr(given, "__len__") and not isinstance(given, str | bytes | dict) and getattr(given, "ndim", 1) > 0


def first_value(items: Any) -> list[Any]:
    """The first item that shows the type of a column of Python objects, as a list; empty if none does."""
    shows_type = (item for item in items if (len(item) if is_array(item) else not _arrays.is_null(item)))
    return next(([item] for item in shows_type), [])


def convert(given: Any) -> Column:
    """A value, or an array of values, for each row. Raises TypeError or ValueError for anything else."""
    array = _plain(given)
    if array.ndim > 2:
        raise ValueError(f"it has the shape {array.shape}")
    if array.ndim == 1 and array.dtype.kind == "O" and any(map(is_array, first_value(array))):
        return _nested(list(array))
    offsets = np.arange(len(array) + 1, dtype=np.int64) * array.shape[1] if array.ndim == 2 else None
    return _flat(array.ravel())._replace(offsets=offsets, unit=_unit(given))


def _nested(rows: list[Any]) -> Column:
    rows = [row.as_py() if hasattr(row, "as_py") else row for row in rows]
    rows = [[] if _arrays.is_null(row) else row for row in rows]
    if not all(map(is_array, rows)):
        raise TypeError("it mixes arrays and single values")
    units = {_unit(row) for row in rows if len(row)}
    if len(units) > 1:
        raise ValueError(f"it mixes the units {' and '.join(sorted(map(str, units)))}")
    arrays = [_plain(row) for row in rows if len(row)]
    if any(array.ndim != 1 for array in arrays):
        raise ValueError("it has rows that are not 1-D")
    join: Any = np.ma.concatenate if any(map(np.ma.isMA, arrays)) else np.concatenate
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return _flat(join(arrays))._replace(offsets=offsets, unit=units.pop())


def _unit(given: Any) -> str | None:
    unit = _arrays.unit(given)
    return None if unit is None else str(unit)


def _plain(given: Any) -> Array:
    """A NumPy array, masked if need be."""
    if isinstance(given, list | tuple):
        return np.fromiter(given, object)
    array = _dates(given) if _arrays.is_astropy_time(given) else np.asarray(getattr(given, "unmasked", given))
    # Integers of pandas, Polars and Arrow come as floats if one is null, which would round the large ones.
    if array.dtype.kind == "f" and "int" in str(getattr(given, "dtype", getattr(given, "type", ""))).lower():
        return _plain(given.to_pylist() if hasattr(given, "to_pylist") else list(given))
    mask = _arrays.mask(given)
    return array if mask is None else np.ma.array(array, mask=mask)


def _dates(time: Any) -> Array:
    """A Time as dates, to which no survey's offset applies; a TimeDelta as days."""
    whole, part = (np.asarray(getattr(days, "unmasked", days)) for days in (time.jd1, time.jd2))
    if not hasattr(time, "mjd"):
        return np.asarray(whole + part)
    counts = (np.rint(days * _MICROSECONDS_A_DAY).astype(np.int64) for days in (whole - _JD_OF_UNIX_EPOCH, part))
    return np.asarray(sum(counts)).view("datetime64[us]")


def _flat(given: Array) -> Column:
    array, missing = np.asarray(given), np.ma.getmaskarray(given)
    if array.dtype.kind == "O":
        array, missing = _typed(array, missing)
    kind, labels = array.dtype.kind, None
    if kind in "SUT":
        distinct, codes = np.unique(array, return_inverse=True)
        array, labels = codes.astype(np.int32), [_decoded(label) for label in distinct.tolist()]
    elif kind == "M":
        array, missing = array.astype("datetime64[us]"), missing | np.isnat(array)
    elif kind in "iu":
        array = np.asarray(array, np.uint64 if kind == "u" and array.itemsize == 8 else np.int64)
    elif kind in "fm":
        array = _arrays.times("", array)
    elif kind != "b":
        raise TypeError(f"it has the type {array.dtype}")
    return Column(np.require(array, requirements=["C", "A"]), labels, missing if missing.any() else None)


def _typed(objects: Array, masked: Array) -> tuple[Array, Array]:
    """Python objects as an array of their one type, and which are missing."""
    if set(map(type, objects)) <= {float, int, str}:
        missing = masked | (objects != objects)
    else:
        missing = masked | np.fromiter(map(_arrays.is_null, objects), bool, len(objects))
    present = objects[~missing]
    types = set(map(type, present))

    def are_all(kind: Any) -> bool:
        return all(issubclass(found, kind) for found in types)

    if not types:
        values = np.empty(0)
    elif are_all(bool | np.bool_):
        values = present.astype(bool)
    elif are_all(numbers.Integral):
        exact = integers(present.tolist())
        values = present.astype(str) if exact is None else exact
    elif are_all(numbers.Real | decimal.Decimal):
        values = present.astype(np.float64)
    elif are_all(str | bytes):
        values = np.array([_decoded(text) for text in present], str)
    elif are_all(datetime.date | np.datetime64):
        values = np.array([_arrays.utc(date) for date in present], "datetime64[us]")
    else:
        raise TypeError(f"it holds {' and '.join(sorted(found.__name__ for found in types))}")
    filled = np.zeros(len(objects), values.dtype)
    filled[~missing] = values
    return filled, missing


def _decoded(text: str | bytes) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else text
