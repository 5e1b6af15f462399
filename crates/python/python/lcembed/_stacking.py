"""The stacked classifier and its evaluation, which `lcembed.sklearn` exports."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from . import _progress
from ._arrays import Array
from ._examples import Examples, column_names, recipe_of
from ._lcembed import check_training_recipe
from ._messages import warn
from ._pickles import Versioned

INNER_FOLDS = 5


class StackedClassifier(Versioned, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A random forest on a table's scalars and on the class probabilities that its embeddings give.

    Joined into one vector, hundreds of embedding values would drown the period. So a logistic regression reads the
    embedding alone, and the forest learns from its out-of-fold probabilities how far to trust it.

    `X` is an embedding table: the result of `embed_batch` or `read_embeddings`, or a pandas, polars or Arrow table.
    Nulls are allowed. `y` is the labels, or the name of their column; rows without one are left out.

    Args:
        scalars: The columns of numbers. By default `period`, `period_power` and every `f_*`.
        network: Whether to use the embedding.
        forest: Another classifier in place of the forest. It must take NaN.
        random_state: Seeds the folds and the default forest.
    """

    _pickle_format = 2

    def __init__(
        self,
        scalars: Sequence[str] | None = None,
        *,
        network: bool = True,
        forest: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.scalars = scalars
        self.network = network
        self.forest = forest
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from the labelled rows."""
        self.scalars_, self.recipe_ = self._scalars_of(X, y), recipe_of(X)
        return self._fit(*Examples.read(X, self.scalars_, self.network).labelled(X, y))

    def predict_proba(self, X: Any) -> Array:
        """The (n, classes) probabilities, in the order of `classes_`. A row with no number at all gets NaN."""
        self._check(X)
        return self._probabilities(Examples.read(X, self.scalars_, self.network))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        probabilities = self.predict_proba(X)
        if (is_blank := np.isnan(probabilities[:, 0])).any():
            raise ValueError(f"row {is_blank.argmax()} has no embedding and no scalar; remove it, or use `classify`")
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def classify(self, data: Any) -> Any:
        """`data` with `predicted_class` and its `probability` in place of `embedding`; null for a row with no number.

        A Dask DataFrame or an LSDB catalogue, as `lcembed.dask.embed` returns, is mapped lazily and gives one of the
        same kind. Any other table gives a pandas DataFrame.
        """
        self._check(data)
        if hasattr(data, "map_partitions"):
            task = _Classify(self)
            return data.map_partitions(task, meta=task(data.meta if hasattr(data, "hc_structure") else data._meta))
        return _Classify(self)(data if hasattr(data, "iloc") else data.to_pandas())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.no_validation, tags.input_tags.allow_nan = True, True
        return tags

    def _check(self, table: Any) -> None:
        check_is_fitted(self)
        if not (recipe := recipe_of(table)) or not self.recipe_:
            return
        trained = self.recipe_ if "lcembed.options" in self.recipe_ else _completed(self.recipe_, recipe)
        has_features = any(name.startswith("f_") for name in self.scalars_)
        if warning := check_training_recipe(recipe, trained, self.network, has_features):
            warn(warning)

    def _scalars_of(self, table: Any, labels: Any) -> list[str]:
        if self.scalars is None:
            names = [name for name in column_names(table) if name in ("period", "period_power") or name[:2] == "f_"]
        else:
            names = [self.scalars] if isinstance(self.scalars, str) else list(self.scalars)
        if not (names := [name for name in names if not isinstance(labels, str) or name != labels]):
            raise ValueError("the table has no scalars; embed with features=True, or name columns with `scalars`")
        return names

    def _fit(self, examples: Examples, labels: Array) -> Self:
        self.classes_, self.width_ = np.unique(labels), examples.embeddings.shape[1]
        votes = np.full((len(labels), len(self.classes_) * self.network), np.nan)
        if self.network:
            self.regression_ = _regression(examples, labels)
            if self.regression_ is None:
                raise ValueError("fewer than two classes have embeddings; see the `status`, or pass network=False")
            for held_out in examples.folds(labels, INNER_FOLDS, self.random_state):
                votes[held_out] = self._votes(_regression(examples[~held_out], labels[~held_out]), examples[held_out])
        default = RandomForestClassifier(300, class_weight="balanced", random_state=self.random_state)
        self.forest_ = default if self.forest is None else clone(self.forest)
        self.forest_.fit(np.hstack([examples.scalars, votes]), labels)
        return self

    def _votes(self, regression: Any, examples: Examples) -> Array:
        """The embeddings' probabilities for each class."""
        votes, rows = np.full((len(examples.scalars), len(self.classes_)), np.nan), examples.is_embedded
        if regression is None or not rows.any():
            return votes
        if (width := examples.embeddings.shape[1]) != self.width_:
            raise ValueError(
                f"the embeddings have {width} values, not {self.width_}; embed with the model, the views and the "
                "bands of the training table"
            )
        # A fold may lack a rare class.
        is_known = np.isin(self.classes_, regression.classes_)
        votes[rows] = 0
        votes[np.ix_(rows, is_known)] = regression.predict_proba(examples.embeddings[rows])
        return votes

    def _probabilities(self, examples: Examples) -> Array:
        probabilities, rows = np.full((len(examples.scalars), len(self.classes_)), np.nan), ~examples.is_blank
        if rows.any():
            votes = [self._votes(self.regression_, examples[rows])] if self.network else []
            probabilities[rows] = self.forest_.predict_proba(np.hstack([examples.scalars[rows], *votes]))
        return probabilities


def _completed(recorded: dict[str, Any], recipe: dict[str, str]) -> dict[str, str]:
    """A pickle of format 1 recorded only a few keys of its recipe, and no revision. The others are taken as equal."""
    options, reading = (json.loads(recipe.get(f"lcembed.{key}", "{}")) for key in ("options", "reading"))
    if "model" in recorded:
        options |= {"pooling": recorded["pooling"], "view": recorded["view"] or []}
    reading |= {key: recorded[key] for key in recorded.keys() & {"brightness"}}
    named = {f"lcembed.{key}": recorded[key] for key in recorded.keys() & {"model", "weights_sha256"}}
    stored = {"options": options, "reading": reading, "revisions": {}}
    return recipe | named | {f"lcembed.{key}": json.dumps(value) for key, value in stored.items()}


def _regression(examples: Examples, labels: Array) -> Any:
    """Fitted to the rows that have an embedding; None if those are not of two classes."""
    rows = examples.is_embedded
    if len(np.unique(labels[rows])) < 2:
        return None
    # A band that an object lacks counts as the mean.
    steps = StandardScaler(), FunctionTransformer(np.nan_to_num)
    regression = LogisticRegression(C=0.02, class_weight="balanced", max_iter=1000, tol=1e-3)
    return make_pipeline(*steps, regression).fit(examples.embeddings[rows], labels[rows])


class _Classify:
    """An object rather than a bound method, which Dask would take apart."""

    def __init__(self, classifier: StackedClassifier) -> None:
        self.classifier = classifier

    def __call__(self, frame: Any) -> Any:
        import pandas

        if taken := {"predicted_class", "probability"}.intersection(frame.columns):
            raise ValueError(f"the table has a column {taken.pop()!r} already; rename or drop it")
        probabilities = self.classifier.predict_proba(frame)
        best = np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
        classes = pandas.array(self.classifier.classes_.tolist()).take(best, allow_fill=True)
        rest = frame.drop(columns="embedding", errors="ignore")
        return rest.assign(predicted_class=classes, probability=probabilities.max(axis=1))


@dataclass(frozen=True)
class Evaluation:
    """Cross-validated balanced accuracies: the mean, over the classes, of the share that was classed rightly."""

    with_network: float
    without_network: float
    network_alone: float
    """Of the logistic regression on the embedding. A row that has none counts as wrong."""
    gain_error: float
    """The standard error of `with_network - without_network`."""
    objects: int
    classes: int
    rows_left_out: int
    """For want of a label, or of any number."""

    def __str__(self) -> str:
        left_out = f" ({self.rows_left_out:,} rows without a label or a number left out)" if self.rows_left_out else ""
        return (
            f"Balanced accuracy on {self.objects:,} objects of {self.classes} classes{left_out}\n"
            f"  with the network     {self.with_network:.3f}\n"
            f"  without the network  {self.without_network:.3f}\n"
            f"  the network alone    {self.network_alone:.3f}\n"
            f"The network adds {self.with_network - self.without_network:+.3f} +/- {self.gain_error:.3f}"
        )


def evaluate(
    table: Any,
    labels: Any,
    classifier: StackedClassifier | None = None,
    *,
    folds: int = 5,
    quiet: bool = False,
    progress: _progress.Progress = None,
) -> Evaluation:
    """Prints and returns the cross-validated score of a `StackedClassifier`, with and without the network.

    Args:
        table: An embedding table with scalars.
        labels: The class of each row, or the name of their column.
        classifier: One with other scalars, another forest or another seed.
        folds: An object's rows are held out together.
        quiet: Prints nothing.
        progress: As for `embed_batch`.
    """
    if folds < 2:
        raise ValueError(f"`folds` is {folds}; give 2 or more")
    classifier = StackedClassifier() if classifier is None else classifier
    every_row = Examples.read(table, classifier._scalars_of(table, labels), network=True)
    examples, truth = every_row.labelled(table, labels)
    # With the network, without it, and the network alone.
    is_right = np.zeros((3, len(truth)))
    with _progress.shown(progress, "folds") as report:
        splits = list(examples.folds(truth, folds, classifier.random_state))
        for done, held_out in enumerate(splits, 1):
            train, test = (examples[~held_out], truth[~held_out]), examples[held_out]
            stacked, plain = (clone(classifier).set_params(network=network)._fit(*train) for network in (True, False))
            guesses = (
                stacked._probabilities(test),
                plain._probabilities(test),
                stacked._votes(stacked.regression_, test),
            )
            for row, guess in zip(is_right, guesses, strict=True):
                row[held_out] = (stacked.classes_[guess.argmax(axis=1)] == truth[held_out]) & ~np.isnan(guess[:, 0])
            if report:
                report(done / len(splits), done)

    members = [truth == name for name in np.unique(truth)]
    with_network, without_network, alone = np.mean([is_right[:, rows].mean(axis=1) for rows in members], axis=0)
    gain = is_right[0] - is_right[1]
    variance = sum(gain[rows].var() / len(np.unique(examples.objects[rows])) for rows in members)
    result = Evaluation(
        with_network=float(with_network),
        without_network=float(without_network),
        network_alone=float(alone),
        gain_error=float(np.sqrt(variance)) / len(members),
        objects=len(np.unique(examples.objects)),
        classes=len(members),
        rows_left_out=len(every_row.objects) - len(truth),
    )
    if not quiet:
        print(result)
    return result
