"""Training a classifier on embeddings, and classifying curves or embeddings with it."""

import os
from dataclasses import dataclass, field
from typing import Any, Self, overload

from . import _jobs, _lcembed, _options, _progress, _sources
from ._base import EmbeddingSession
from ._explore import embeddings_of, holds_embeddings, is_path
from ._messages import LOGGER
from ._options import Names, Path
from ._pickles import Versioned, check_format
from ._progress import Progress
from ._table import Columns

_FORMAT = 1


@dataclass(frozen=True)
class Evaluation(Versioned):
    """How well a classifier did on objects that were held out. As text, it is what `lcembed train` prints."""

    score: float
    """The balanced accuracy: the mean, over the classes, of the share that was classed rightly."""
    without_network: float | None
    """The same, from the period and the features alone."""
    network_alone: float | None
    """The same, from the embeddings alone."""
    confusion: list[list[int]] = field(repr=False)
    """For each true class, how many of its objects got each class."""
    left_out: int
    """The objects with no label, with no number at all, or of a class that is too small to learn."""
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class Classifier:
    """What `train` gives: one ONNX file, with the training table's recipe in its metadata. It can be pickled."""

    def __init__(self, model: _lcembed.Classifier, evaluation: Evaluation | None = None) -> None:
        self._model = model
        self.evaluation = evaluation
        """The cross-validation. A classifier that was loaded from a file has none."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a file that `save` or `lcembed train` wrote."""
        return cls(_lcembed.Classifier.open(os.fspath(path)))

    @property
    def classes(self) -> list[str]:
        """The classes as text, in the order of the probabilities."""
        return self._model.classes

    def save(self, path: Path, *, force: bool = False) -> None:
        """Writes the ONNX file, whole or not at all. Only with `force` does it replace a file of another kind."""
        self._model.save(os.fspath(path), force)

    def __getstate__(self) -> tuple[int, bytes, Evaluation | None]:
        return _FORMAT, self._model.to_bytes(), self.evaluation

    def __setstate__(self, state: tuple[int, bytes, Evaluation | None]) -> None:
        check_format("classifier", state[0], _FORMAT)
        self._model, self.evaluation = _lcembed.Classifier.from_bytes(state[1]), state[2]

    def __repr__(self) -> str:
        return f"<Classifier of {', '.join(self.classes)}>"


class Classes(Columns):
    """One row for each object: `id`, `status`, `predicted_class`, `probability`, each class's, and the kept columns."""

    def __init__(self, table: _lcembed.Table, summary: _jobs.Summary) -> None:
        super().__init__(table)
        self.summary = summary
        """What the job did."""


def train(
    table: Any,
    label: str,
    *,
    columns: Names = (),
    network: bool = True,
    seed: int = 0,
    threads: int | None = None,
    quiet: bool = False,
    progress: Progress = None,
) -> Classifier:
    """Does what `lcembed train` does. `table` is a path, or embeddings in memory, and `label` its column of classes.

    The period, the features and the embeddings are read, and any further `columns` of numbers. With `network=False`,
    the embeddings are not.
    """
    names = columns.split(",") if isinstance(columns, str) else list(columns)
    source = os.fspath(table) if is_path(table) else embeddings_of(table, "table")
    with _progress.shown(False if quiet and progress is None else progress, "rows") as report:
        model, found = _lcembed.Classifier.train(source, (label, names, network, seed), threads, report)
    if not quiet:
        LOGGER.info("%s", found["text"])
    return Classifier(model, Evaluation(**found))


@overload
def classify(classifier: Classifier | Path, data: Any, output: None = None, **options: Any) -> Classes: ...
@overload
def classify(classifier: Classifier | Path, data: Any, output: Path, **options: Any) -> _jobs.Summary: ...
def classify(
    classifier: Classifier | Path,
    data: Any,
    output: Path | None = None,
    *,
    model: EmbeddingSession | None = None,
    quiet: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Classes | _jobs.Summary:
    """Does what `lcembed classify` does. It returns the rows, or writes them to `output` and returns the summary.

    `data` is light curves or embeddings, as paths or as a table in memory. Curves are embedded as the training table
    was, with `model` if it is given, and `options` of `embed_files` change how they are read. An object that is unlike
    any in training gets a null class and the status `unknown`.
    """
    trained = (classifier if isinstance(classifier, Classifier) else Classifier.load(classifier))._model
    path = None if output is None else os.fspath(output)
    if _sources.is_table(data) and holds_embeddings(data):
        table, threads, force = embeddings_of(data, "data"), options.pop("threads", None), options.pop("force", False)
        if options or model is not None:
            raise TypeError(f"`{min(options, default='model')}` is an option only when `data` holds light curves")
        rows, summary = _jobs.run(
            lambda report: trained.classify(table, path, threads, force, report), quiet=quiet, progress=progress
        )
    else:
        join = _jobs.take_join(options)
        job = _lcembed.Job(_options.encode(options), None if model is None else model._engine, join).classifying(
            trained
        )
        source = _sources.source(data, job.needed_columns, None) if _sources.is_table(data) else _files(data)
        rows, summary = _jobs.run(lambda report: job.run(source, path, report), quiet=quiet, progress=progress)
    return Classes(rows, summary) if output is None else summary


def _files(data: Any) -> _lcembed.Source:
    paths = [data] if is_path(data) else list(data)
    if not paths or not all(is_path(path) for path in paths):
        raise TypeError("`data` is no table and no paths; give a DataFrame, a dict of columns, or the names of files")
    return _lcembed.Source.from_files([os.fspath(path) for path in paths])
