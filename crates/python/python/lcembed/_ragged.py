"""Curves given as lists of arrays, or as flat arrays with offsets, as a table for the job."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from . import _arrays, _columns
from ._arrays import Array, Label
from ._columns import Column
from ._jobs import BatchModel
from ._lcembed import Table
from ._options import encode, is_set

OF_POINTS = ("time", "mag", "flux", "error", "band")
OF_CURVES = ("period", "fold")


def table(model: BatchModel, options: dict[str, Any]) -> Table:
    """One row for each curve. Takes the arrays out of `options`, and leaves their column names."""
    given = {name: options.pop(name) for name in OF_POINTS if name in options}
    offsets, ids = options.pop("offsets", None), options.pop("id", None)
    if ("mag" in given) == ("flux" in given):
        raise ValueError("give a table, or the curves as one of `mag` and `flux`")
    if any(isinstance(array, str) for name, array in given.items() if name != "band"):
        raise ValueError("column names need a table; give it as the first argument")
    if "time" not in given and "time" in model._arguments:
        raise ValueError(f"{model.name} needs `time`")
    if "time" not in given:
        _check_needs_no_times(options)
    value = "mag" if "mag" in given else "flux"
    if value == "mag":
        options.pop("zero_point", None)
    band = given.pop("band", None)

    def convert(name: str) -> Callable[[str, Any], Array]:
        if name == "time":
            return _arrays.times
        has_scale = name in ("flux", "error") and "zero_point" in options
        return partial(_arrays.fluxes, zero_point=options["zero_point"]) if has_scale else _arrays.numbers

    if offsets is None:
        curves = {name: _each(name, arrays, convert(name)) for name, arrays in given.items()}
        offsets = np.array([0, *accumulate(map(len, curves[value]))], np.int64)
        for name in [name for name in curves if name != value]:
            _check_lengths(name, curves[name], value, offsets, ids)
        flat = {name: np.concatenate(arrays or [np.empty(0)]) for name, arrays in curves.items()}
        is_list = True
    else:
        flat = {name: convert(name)(name, array) for name, array in given.items()}
        offsets, is_list = _checked_offsets(offsets, flat), False
    flat.setdefault("time", np.arange(offsets[-1], dtype=np.float64) * 1e-6)

    count = len(offsets) - 1
    columns = {"id": _ids(ids, count)}
    for name in OF_CURVES:
        if is_set(options.get(name)) and not isinstance(options[name], str):
            columns[name] = _periods(name, options[name], count)
    for name, array in flat.items():
        columns[name] = Column(array if array.flags.carray else array.copy(), offsets=offsets)
    if band is not None:
        codes, labels = _band_codes(band, value, offsets, ids, is_list)
        if model._facts.bands and not options.get("band_groups"):
            names: dict[Label, str] = dict(enumerate(model._facts.bands))
            labels = [names.get(label, label) for label in labels]
        columns["band"] = _columns.labelled(codes, labels)._replace(offsets=offsets)
    _check_distinct(columns["id"], columns.get("band"))
    options.update({name: name for name in columns}, survey="none")
    return Table.from_columns(list(columns.items()))


def _check_needs_no_times(options: dict[str, Any]) -> None:
    """The times that stand in for missing ones only keep the values in order."""
    timed = [name for name in (*OF_CURVES, "features") if name in options and is_set(options[name])]
    # As text, which unlike an iterator can be read again.
    if "view" in options:
        options.update(encode({"view": options["view"]}))
        timed += ["view" for grid in ("phase", "shape") if grid in str(options["view"]).lower()]
    if timed:
        raise ValueError(f"`{timed[0]}` needs `time`; give each curve's times")


def _each(name: str, arrays: Any, convert: Callable[[str, Any], Array]) -> list[Array]:
    converted = []
    for index, array in enumerate(arrays):
        array = array.as_py() if hasattr(array, "as_py") else array
        converted.append(convert(f"{name}[{index}]", [] if array is None else array))
        if converted[-1].ndim != 1:
            raise ValueError(
                f"`{name}[{index}]` has the shape {converted[-1].shape}; give a 1-D array for each curve, or flat "
                "arrays with `offsets`"
            )
    return converted


def _check_lengths(name: str, arrays: Sequence[Any], value: str, offsets: Array, ids: Any) -> None:
    expected = np.diff(offsets)
    if len(arrays) != len(expected):
        raise ValueError(f"`{name}` has {len(arrays)} curves but `{value}` has {len(expected)}; give as many")
    for index in np.flatnonzero(np.fromiter(map(len, arrays), np.int64) != expected)[:1]:
        owner = index if ids is None or len(ids) != len(expected) else np.asarray(ids)[index]
        raise ValueError(
            f"object `{owner}`: `{name}` has {len(arrays[index])} entries but `{value}` has {expected[index]}; "
            "give one entry per observation"
        )


def _checked_offsets(given: Any, flat: dict[str, Array]) -> Array:
    offsets = np.asarray(given)
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or not offsets.size:
        raise ValueError("`offsets` must be a 1-D array of integers, with one more entry than there are curves")
    offsets = offsets.astype(np.int64)
    if offsets[0] != 0 or (np.diff(offsets) < 0).any():
        raise ValueError("`offsets` must start at 0 and never fall")
    for name, array in flat.items():
        _check_flat(name, array, offsets)
    return offsets


def _check_flat(name: str, array: Array, offsets: Array) -> None:
    if array.shape != (offsets[-1],):
        raise ValueError(f"`{name}` has the shape {array.shape}, but `offsets` end at {offsets[-1]}; make them agree")


def _band_codes(band: Any, value: str, offsets: Array, ids: Any, is_list: bool) -> tuple[Array, list[Label]]:
    """From one label for all, one for each curve of a list, or one for each observation."""
    if np.isscalar(band):
        return np.zeros(offsets[-1], np.int32), [_arrays.label(band)]
    if not is_list:
        codes, labels = _arrays.labels("band", band)
        _check_flat("band", codes, offsets)
        return codes, labels
    bands = [one.as_py() if hasattr(one, "as_py") else one for one in band]
    if all(np.isscalar(one) for one in bands) and len(bands) == len(offsets) - 1:
        codes, labels = _arrays.labels("band", bands)
        return np.repeat(codes, np.diff(offsets)), labels
    arrays = [np.ma.atleast_1d(one) if np.ma.isMA(one) else np.atleast_1d([] if one is None else one) for one in bands]
    _check_lengths("band", arrays, value, offsets, ids)
    join: Any = np.ma.concatenate if any(map(np.ma.isMA, arrays)) else np.concatenate
    return _arrays.labels("band", join([array for array in arrays if len(array)] or [np.empty(0)]))


def _periods(name: str, given: Any, count: int) -> Column:
    days = _arrays.times(name, given)
    if days.shape not in ((), (count,)):
        raise ValueError(f"`{name}` has the shape {days.shape}, but there are {count} curves; give one period for each")
    return Column(np.full(count, days, np.float64))


def _ids(given: Any, count: int) -> Column:
    # A list of integers on both sides of 2**63 would pass through floats.
    ids = np.arange(count) if given is None else np.asarray(given, object if isinstance(given, list) else None)
    if ids.shape != (count,):
        raise ValueError(f"`id` has the shape {ids.shape}, but there are {count} curves; give one id for each")
    if np.ma.is_masked(given):
        raise ValueError("`id` has masked entries; give every curve an id")
    if ids.dtype.kind == "O" and all(isinstance(one, int | np.integer) for one in ids):
        if (exact := _columns.integers(ids.tolist())) is not None:
            return Column(exact)
    elif ids.dtype.kind == "O" and all(isinstance(one, float) for one in ids):
        return Column(ids.astype(np.float64))
    elif ids.dtype.kind in "iuf":
        return Column(ids.astype({"i": np.int64, "u": np.uint64, "f": np.float64}[ids.dtype.kind]))
    elif all(isinstance(one, str) for one in ids):
        known: dict[str, int] = {}
        codes = np.array([known.setdefault(str(one), len(known)) for one in ids], np.int32)
        return Column(codes, list(known))
    return _columns.labelled(*_arrays.labels("id", ids))


def _check_distinct(ids: Column, bands: Column | None) -> None:
    """The job merges the rows of one object, so curves may share an id only if they are its different bands."""
    if len(ids.values) < 2:
        return
    _, objects, counts = np.unique(ids.values, return_inverse=True, return_counts=True, equal_nan=False)
    is_repeated = counts[objects] > 1
    if ids.missing is not None:
        is_repeated &= ~ids.missing
    owners: dict[tuple[int, str | None], int] = {}
    for curve in np.flatnonzero(is_repeated).tolist():
        for band in _bands_of(curve, bands):
            if (first := owners.setdefault((objects[curve], band), curve)) != curve:
                name = ids.values[curve] if ids.labels is None else ids.labels[ids.values[curve]]
                raise ValueError(
                    f"curves {first} and {curve} both have the id {str(name)!r}"
                    f"{'' if band is None else f' and the band {band!r}'}; give each its own id, or join them"
                )


def _bands_of(curve: int, bands: Column | None) -> list[str | None]:
    if bands is None or bands.offsets is None or bands.labels is None:
        return [None]
    codes = bands.values[bands.offsets[curve] : bands.offsets[curve + 1]]
    return [bands.labels[code] for code in set(codes.tolist())]
