"""The batch call as a scikit-learn transformer, and a classifier for its tables. Needs the extra `sklearn`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from . import _batch
from ._arrays import Array
from ._base import EmbeddingSession
from ._stacking import Evaluation, StackedClassifier, evaluate

__all__ = ["EmbeddingTransformer", "Evaluation", "StackedClassifier", "evaluate"]


class EmbeddingTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns each light curve into a row of features. It learns nothing, so `fit` is optional.

    `X` is a table with one nested curve in each row, or a list of curves. A curve is a mapping with the arrays of
    `embed_batch`, such as `{"time": t, "mag": m}`, or a tuple of the arrays that the model is called with.

    Args:
        model: A loaded model, with any output but `sequence`.
        bands: Embeds these bands of each object apart, and joins the embeddings in this order.
        failures: `raise` for a curve that cannot be embedded, or give it a row of `nan`.
        options: Further options of `embed_batch`.
    """

    def __init__(
        self,
        model: EmbeddingSession,
        *,
        bands: list[str] | None = None,
        failures: Literal["raise", "nan"] = "raise",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.bands = bands
        self.failures = failures
        self.options = options

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Only checks the parameters."""
        self._embed([])
        return self

    def transform(self, X: Any) -> Array:
        """The (n, D) embeddings, in the order of `X`."""
        check_is_fitted(self)
        return self._embed(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """`embedding0`, `embedding1` and so on."""
        return np.array([f"embedding{index}" for index in range(self._embed([]).shape[1])], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.no_validation, tags.input_tags.allow_nan = False, True, True
        return tags

    def _embed(self, X: Any) -> Array:
        if self.failures not in ("raise", "nan"):
            raise ValueError(f"`failures` is {self.failures!r}; use 'raise' or 'nan'")
        options = {"bands": self.bands, **(self.options or {})}
        options["wide"] = bool(options["bands"] or getattr(self.model, "bands", None) or self.model._facts.bands)
        if getattr(X, "ndim", 2) == 2 and hasattr(X, "__arrow_c_stream__"):
            table = _batch.embed(self.model, X, options, by_row=True)
        elif len(X):
            table = _batch.embed(self.model, None, options | self._arrays(X))
        else:
            of_shape = {name: options.get(name) for name in ("bands", "band_groups", "wide", "reduction")}
            table = self.model.embed_batch(time=[], mag=[], error=[], band=[], quiet=True, **of_shape)
        if len(table) != len(X):
            raise ValueError(
                f"{len(X)} curves gave {len(table)} embeddings, one for each band; list the `bands` to join"
            )
        if self.failures == "raise" and not (ok := table.ok).all():
            row = int(ok.argmin())
            raise ValueError(
                f"curve {row} has the status {table['status'][row]}; give one whole curve in each row, and remove "
                "this one or pass failures='nan'"
            )
        return table.to_numpy()

    def _arrays(self, curves: Any) -> dict[str, list[Any]]:
        arguments = self.model._arguments
        names = [*(arguments[role] if role == "value" else role for role in arguments), "band"]
        mappings = []
        for index, curve in enumerate(curves):
            if isinstance(curve, tuple) and len(curve) in (len(names) - 1, len(names)):
                curve = dict(zip(names, curve, strict=False))
            elif not hasattr(curve, "columns") and not isinstance(curve, Mapping):
                if len(arguments) > 1:
                    raise ValueError(f"curve {index} is no mapping, and no tuple of {', '.join(names)}")
                curve = {"mag": curve}
            mappings.append({name: curve[name] for name in ("time", "mag", "flux", "error", "band") if name in curve})
            if mappings[-1].keys() != mappings[0].keys():
                raise ValueError(f"curve {index} has {', '.join(mappings[-1])}, unlike curve 0; give all the same")
        return {name: [mapping[name] for mapping in mappings] for name in mappings[0]}
