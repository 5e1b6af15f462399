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
    if is_astropy_time(given):
        return numbers(name, given.mjd if hasattr(given, "mjd") else given.to_value("jd"), literal=literal)
    array = _plain(name, given)
    if array.dtype.kind == "O" and any(isinstance(item, datetime.date) for item in array.flat):
        array = np.array([utc(item) for item in array.flat], "datetime64[us]").reshape(array.shape)
    if array.dtype.kind in "Mm":
        return _without_masked(np.asarray((array - _MJD_ZERO if array.dtype.kind == "M" else array) / _DAY), given)
    days = numbers(name, given, literal=literal)
    declared = None if literal else unit(given)
    if declared is None:
        return days
    if not declared.is_equivalent("d"):
        raise ValueError(f"`{name}` is in {declared}, which is no unit of time; check the order of the arguments")
    return days if declared == "d" else np.asarray(days.astype(np.float64) * declared.to("d"))


def fluxes(name: str, given: Any, zero_point: float, *, literal: bool = False) -> Array:
    """At `zero_point`, to which a flux density with a unit is converted."""
    flux = numbers(name, given, literal=literal)
    declared = None if literal else unit(given)
    if declared is None or not declared.is_equivalent("Jy"):
        return flux
    return np.asarray(declared.to("Jy", flux.astype(np.float64)) * 10 ** (0.4 * (zero_point - _JANSKY_ZERO_POINT)))


def label(item: Any) -> Label:
    """A band as it is compared: decoded and trimmed."""
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, bytes):
        item = item.decode(errors="replace")
    if isinstance(item, str):
        return item.strip()
    if is_null(item):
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
    if (hidden := mask(given)) is not None:
        codes = np.where(hidden, np.int32(known.setdefault(None, len(known))), codes)
    return codes, list(known)


def is_astropy_time(given: Any) -> bool:
    return any(base.__module__.startswith("astropy.time") for base in type(given).__mro__)


def is_null(item: Any) -> bool:
    if isinstance(item, float | np.floating):
        return bool(item != item)
    return item is None or item is np.ma.masked or type(item).__name__ in ("NAType", "NaTType")


def mask(given: Any) -> Array | None:
    """Which entries are masked, if any are."""
    # A pandas Series has a method of this name.
    found = getattr(given, "mask", None)
    return np.asarray(found) if isinstance(found, np.ndarray | np.bool_) and found.any() else None


def unit(given: Any) -> Any:
    """The astropy unit, if there is one."""
    found = getattr(given, "unit", None)
    return found if hasattr(found, "is_equivalent") and str(found) else None


def utc(date: Any) -> Any:
    if is_null(date):
        return None
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(date, "tzinfo", None) else date


def _plain(name: str, given: Any) -> Array:
    try:
        return np.asarray(getattr(given, "unmasked", given))
    except ValueError as error:
        raise ValueError(f"`{name}` is not an array ({error}); give one entry per observation") from None


def _without_masked(array: Array, given: Any) -> Array:
    hidden = mask(given)
    return array if hidden is None else np.where(hidden, array.dtype.type(np.nan), array)


def _number(name: str, index: int, item: Any) -> float:
    try:
        return np.nan if is_null(item) else float(item)
    except (TypeError, ValueError):
        raise ValueError(f"`{name}[{index}]` is {item!r}, which is not a number; correct or drop it") from None
