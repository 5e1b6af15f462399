"""What a classifier reads from an embedding table, whichever library holds it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from ._arrays import Array
from ._table import Embeddings


@dataclass(frozen=True)
class Examples:
    """The rows of a table. What a row lacks is NaN."""

    scalars: Array
    embeddings: Array
    # Equal for the rows of one object.
    objects: Array

    @classmethod
    def read(cls, table: Any, scalars: Sequence[str], network: bool) -> "Examples":
        names = column_names(table)
        if missing := [name for name in [*scalars, *["embedding"] * network] if name not in names]:
            raise ValueError(f"the table lacks {', '.join(missing)}; embed it with the options of the training table")
        numbers = np.column_stack([_numbers(table[name], name) for name in scalars])
        embeddings = _vectors(table["embedding"]) if network else np.empty((len(numbers), 0), np.float32)
        ids = np.asarray(table["id"]).astype(str) if "id" in names else np.arange(len(numbers))
        return cls(numbers, embeddings, ids)

    def __getitem__(self, rows: Array) -> "Examples":
        return Examples(self.scalars[rows], self.embeddings[rows], self.objects[rows])

    @property
    def is_embedded(self) -> Array:
        return np.asarray(np.isfinite(self.embeddings).any(axis=1))

    @property
    def is_blank(self) -> Array:
        """Which rows have no number at all."""
        return np.asarray(~self.is_embedded & np.isnan(self.scalars).all(axis=1))

    def labelled(self, table: Any, labels: Any) -> tuple["Examples", Array]:
        """The rows that have a label and a number, and their labels. `labels` may name a column of `table`."""
        if isinstance(labels, str):
            if labels not in column_names(table):
                raise ValueError(f"the table has no column {labels!r}; bring it along with `keep`, and `join`")
            labels = table[labels]
        labels = labels.to_numpy(object, na_value=None) if hasattr(labels, "iloc") else np.asarray(labels, object)
        if labels.shape != self.objects.shape:
            raise ValueError(f"there are {len(self.objects)} rows, but the labels have the shape {labels.shape}")
        # Only NaN differs from itself.
        is_used = np.array([label is not None and label == label != "" for label in labels], bool) & ~self.is_blank
        labels = np.array(labels[is_used].tolist())
        if len(np.unique(labels)) < 2:
            raise ValueError("the labelled rows are of fewer than two classes, so there is nothing to learn")
        return self[is_used], labels

    def folds(self, labels: Array, count: int, seed: int | None) -> Iterator[Array]:
        """Which rows each fold holds out. An object's bands stay together, or one would give the others away."""
        _, first_rows, object_of_row = np.unique(self.objects, return_index=True, return_inverse=True)
        largest_class = np.unique(labels[first_rows], return_counts=True)[1].max()
        if largest_class < 2:
            raise ValueError("no class has two objects, so none can be held out; label more")
        splitter = StratifiedKFold(min(count, largest_class), shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            splits = list(splitter.split(first_rows, labels[first_rows]))
        return (np.isin(object_of_row, held_out) for _, held_out in splits)


def column_names(table: Any) -> list[str]:
    names = (
        table if isinstance(table, dict) else getattr(table, "column_names", None) or getattr(table, "columns", None)
    )
    if names is None:
        raise TypeError(f"a {type(table).__name__} has no named columns; give the table that embedding returned")
    return [str(name) for name in names]


def recipe_of(table: Any) -> dict[str, str]:
    """The metadata that say how a table was made. Empty if it has lost them."""
    if isinstance(table, Embeddings):
        return table.metadata if len(table) else {}
    if isinstance(attrs := getattr(table, "attrs", None), dict):
        return {key: value for key, value in attrs.items() if str(key).startswith("lcembed.")}
    of_arrow = getattr(getattr(table, "schema", None), "metadata", None) or {}
    return {key.decode(): value.decode() for key, value in of_arrow.items() if key.startswith(b"lcembed.")}


def _numbers(column: Any, name: str) -> Array:
    try:
        numbers = column.to_numpy(float, na_value=np.nan) if hasattr(column, "iloc") else np.asarray(column, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the column {name!r} does not hold numbers; leave it out of `scalars`") from error
    # Forests work in float32.
    return np.where(np.abs(numbers) < np.finfo(np.float32).max, numbers, np.nan)


def _vectors(column: Any) -> Array:
    rows = np.asarray(column)
    if rows.ndim == 2:
        return rows.astype(np.float32, copy=False)
    present = {index: np.asarray(row) for index, row in enumerate(rows) if np.ndim(row)}
    shapes = {(row.shape, row.dtype.kind) for row in present.values()} or {((0,), "f")}
    shape, kind = shapes.pop()
    if shapes or len(shape) != 1 or kind != "f":
        raise ValueError("the embeddings are not vectors of one length; embed with an output other than `sequence`")
    vectors = np.full((len(rows), *shape), np.nan, np.float32)
    for index, row in present.items():
        vectors[index] = row
    return vectors
