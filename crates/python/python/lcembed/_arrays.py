"""Whatever holds a curve's numbers or bands, as plain NumPy arrays."""

import datetime
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Label: TypeAlias = str | int | float | None

_MJD_ZERO = np.datetime64("1858-11-17", "D")
_DAY = np.timedelta64(1, "D")
_JANSKY_ZERO_POINT = 8.9


def numbers(name: str, given: Any, *, literal: bool = False) -> Array:
    """As float32 if it is that, else float64, with NaN for what is missing. `literal` ignores a mask."""
    if type(given) is np.ndarray and given.dtype in (np.float64, np.float32):
        return given
    array = _plain(name, given)
    if array.dtype.kind in "biuf":
        array = array.astype(np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64)
    elif array.dtype.kind in "OSUT":
        parsed = [_number(name, index, item) for index, item in enumerate(array.ravel().tolist())]
        array = np.array(parsed, np.float64).reshape(array.shape)
    else:
        raise ValueError(f"`{name}` has the type {array.dtype}; give real numbers")
    return array if literal else _without_masked(array, given)


def times(name: str, given: Any, *, literal: bool = False) -> Array:
    """In days; dates become MJD. `literal` ignores a mask and a unit."""
    if type(given) is np.ndarray and given.dtype.kind == "f":
        return numbers(name, given)
    if any(base.__module__.startswith("astropy.time") for base in type(given).__mro__):
        return numbers(name, given.mjd if hasattr(given, "mjd") else given.to_value("jd"), literal=literal)
    array = _plain(name, given)
    if array.dtype.kind == "O" and any(isinstance(item, datetime.date) for item in array.flat):
        array = np.array([_utc(item) for item in array.flat], "datetime64[us]").reshape(array.shape)
    if array.dtype.kind in "Mm":
        return _without_masked(np.asarray((array - _MJD_ZERO if array.dtype.kind == "M" else array) / _DAY), given)
    days = numbers(name, given, literal=literal)
    unit = None if literal else _unit(given)
    if unit is None:
        return days
    if not unit.is_equivalent("d"):
        raise ValueError(f"`{name}` is in {unit}, which is no unit of time; check the order of the arguments")
    return days if unit == "d" else np.asarray(days.astype(np.float64) * unit.to("d"))


def fluxes(name: str, given: Any, zero_point: float, *, literal: bool = False) -> Array:
    """At `zero_point`, to which a flux density with a unit is converted."""
    flux = numbers(name, given, literal=literal)
    unit = None if literal else _unit(given)
    if unit is None or not unit.is_equivalent("Jy"):
        return flux
    return np.asarray(unit.to("Jy", flux.astype(np.float64)) * 10 ** (0.4 * (zero_point - _JANSKY_ZERO_POINT)))


def label(item: Any) -> Label:
    """A band as it is compared: decoded and trimmed."""
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, bytes):
        item = item.decode(errors="replace")
    if isinstance(item, str):
        return item.strip()
    if _is_missing(item) or (isinstance(item, float) and np.isnan(item)):
        return None
    if isinstance(item, float) and item.is_integer():
        return int(item)
    return item if isinstance(item, int | float) else str(item)


def labels(name: str, given: Any) -> tuple[Array, list[Label]]:
    """An int32 code for each entry, and the label that each code stands for."""
    array = _plain(name, given)
    known: dict[Label, int] = {}
    if array.dtype.kind == "O":
        codes = np.array([known.setdefault(label(item), len(known)) for item in array.flat], np.int32)
    else:
        distinct, inverse = np.unique(array, return_inverse=True)
        codes = np.array([known.setdefault(label(item), len(known)) for item in distinct], np.int32)[inverse]
    codes = codes.reshape(array.shape)
    if (mask := _mask(given)) is not None:
        codes = np.where(mask, np.int32(known.setdefault(None, len(known))), codes)
    return codes, list(known)


def _plain(name: str, given: Any) -> Array:
    try:
        return np.asarray(getattr(given, "unmasked", given))
    except ValueError as error:
        raise ValueError(f"`{name}` is not an array ({error}); give one entry per observation") from None


def _mask(given: Any) -> Array | None:
    # A pandas Series has a method of this name.
    mask = getattr(given, "mask", None)
    return np.asarray(mask) if isinstance(mask, np.ndarray | np.bool_) and mask.any() else None


def _without_masked(array: Array, given: Any) -> Array:
    mask = _mask(given)
    return array if mask is None else np.where(mask, array.dtype.type(np.nan), array)


def _unit(given: Any) -> Any:
    unit = getattr(given, "unit", None)
    return unit if hasattr(unit, "is_equivalent") and str(unit) else None


def _is_missing(item: Any) -> bool:
    return item is None or item is np.ma.masked or type(item).__name__ in ("NAType", "NaTType")


def _number(name: str, index: int, item: Any) -> float:
    try:
        return np.nan if _is_missing(item) else float(item)
    except (TypeError, ValueError):
        raise ValueError(f"`{name}[{index}]` is {item!r}, which is not a number; correct or drop it") from None


def _utc(item: Any) -> Any:
    if _is_missing(item):
        return None
    return item.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(item, "tzinfo", None) else item
