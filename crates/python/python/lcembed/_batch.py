"""The batch call: tables, lists of arrays and flat arrays, as one kind of input for the command's job."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrays, _jobs
from ._arrays import Array, Label
from ._lcembed import Source
from ._table import Embeddings

if TYPE_CHECKING:
    from ._base import EmbeddingSession

_Column = Array | tuple[Array, list[str]]
_POINTS = ("time", "mag", "flux", "error", "band")
_ROW = "lcembed_row"


def embed(model: "EmbeddingSession", data: Any, options: dict[str, Any], *, by_row: bool = False) -> Embeddings:
    """`by_row` takes each row of a table as an object, whatever its ids."""
    options = dict(options)
    quiet = options.pop("quiet", False)
    options = _jobs.with_model(model, options, from_arrays=data is None)
    if data is None:
        source = _from_arrays(model, options)
    elif not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"a {type(data).__name__} is not a table; give one that has __arrow_c_stream__, or arrays by keyword "
            "(time=, mag=), or use embed_files for files"
        )
    elif arrays := [name for name in (*_POINTS, "id", "offsets") if not isinstance(options.get(name, ""), str)]:
        raise ValueError(f"`{arrays[0]}` is not a column's name; give either a table or arrays")
    elif by_row:
        source, options["id"] = Source.from_table(_with_index(data), _ROW), _ROW
    else:
        source = Source.from_table(_with_index(data), None) if hasattr(data, "__len__") else Source.from_stream(data)
    # The command's input and output are required, but a source takes the place of both.
    table, summary = _jobs.run([*_jobs.flags(options), "--output=-.parquet", "-"], model._engine, source, quiet=quiet)
    assert table is not None
    return Embeddings(table, summary)


def _with_index(data: Any) -> Any:
    """A pandas index becomes a column, which `id` can name; `index` if it has no name."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame):
        return data
    import pyarrow

    table = pyarrow.Table.from_pandas(data, preserve_index=True, nthreads=1)
    spare = "index" if "index" not in table.column_names else "level_0"
    return table.rename_columns([spare if name == "__index_level_0__" else name for name in table.column_names])


def _from_arrays(model: "EmbeddingSession", options: dict[str, Any]) -> Source:
    """Takes the arrays out of `options`, and leaves their column names."""
    given = {name: options.pop(name) for name in _POINTS if name in options}
    offsets, ids = options.pop("offsets", None), options.pop("id", None)
    if ("mag" in given) == ("flux" in given):
        raise ValueError("give a table, or the curves as one of `mag` and `flux`")
    if any(isinstance(array, str) for name, array in given.items() if name != "band"):
        raise ValueError("column names need a table; give it as the first argument")
    if "time" not in given and "time" in model._arguments:
        raise ValueError(f"{model.name} needs `time`")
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
        offsets = np.cumsum([0, *map(len, curves[value])], dtype=np.int64)
        for name, arrays in curves.items():
            _check_lengths(name, arrays, value, offsets, ids)
        flat = {name: np.concatenate(arrays or [np.empty(0)]) for name, arrays in curves.items()}
        is_list = True
    else:
        flat = {name: convert(name)(name, array) for name, array in given.items()}
        offsets, is_list = _checked_offsets(offsets, flat), False
    flat.setdefault("time", np.arange(offsets[-1], dtype=np.float64) * 1e-6)

    of_curves: dict[str, _Column] = {"id": _ids(ids, len(offsets) - 1)}
    of_points: dict[str, _Column] = {name: np.require(array, requirements=["C", "A"]) for name, array in flat.items()}
    if band is not None:
        codes, labels = _band_codes(band, value, offsets, ids, is_list)
        if model._facts.bands and not options.get("band_groups"):
            names: dict[Label, str] = dict(enumerate(model._facts.bands))
            labels = [names.get(label, label) for label in labels]
        of_points["band"] = _labelled(codes, labels)
    options.update({name: name for name in of_curves | of_points}, survey="none")
    return Source.from_arrays(offsets, list(of_curves.items()), list(of_points.items()))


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


def _labelled(codes: Array, labels: list[Label]) -> _Column:
    if None in labels:
        codes = np.where(codes == labels.index(None), np.int32(-1), codes)
    return np.ascontiguousarray(codes), [str(label) for label in labels]


def _ids(given: Any, count: int) -> _Column:
    # A list of integers on both sides of 2**63 would pass through floats.
    ids = np.arange(count) if given is None else np.asarray(given, object if isinstance(given, list) else None)
    if ids.shape != (count,):
        raise ValueError(f"`id` has the shape {ids.shape}, but there are {count} curves; give one id for each")
    if np.ma.is_masked(given):
        raise ValueError("`id` has masked entries; give every curve an id")
    if ids.dtype.kind == "O" and all(isinstance(one, int | np.integer) for one in ids):
        integers = [int(one) for one in ids]
        for kind in (np.int64, np.uint64):
            if all(np.iinfo(kind).min <= one <= np.iinfo(kind).max for one in integers):
                return np.array(integers, kind)
    elif ids.dtype.kind == "O" and all(isinstance(one, float) for one in ids):
        return ids.astype(np.float64)
    elif ids.dtype.kind in "iuf":
        return ids.astype({"i": np.int64, "u": np.uint64, "f": np.float64}[ids.dtype.kind])
    elif all(isinstance(one, str) for one in ids):
        return np.arange(count, dtype=np.int32), list(map(str, ids))
    return _labelled(*_arrays.labels("id", ids))
