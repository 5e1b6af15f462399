"""The right answers: `light_curve.embed` on ONNX Runtime, asked in pieces where it cannot answer as it is."""

import warnings
from typing import Any

import light_curve.embed
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from .models import WEIGHTED, WINDOWS, Model
from .seeded import SplitMix64
from .simulation import Curve


class Session:
    """Runs each distinct input once, and notes what it was handed."""

    def __init__(self, graph: bytes | str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(graph, options)
        self.results: dict[bytes, dict[str, Any]] = {}
        self.feeds: list[dict[str, NDArray[Any]]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    def run(self, outputs: list[str] | None, feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        self.feeds.append(feed)
        names = [output.name for output in self.session.get_outputs()]
        key = b"".join(array.tobytes() for array in feed.values())
        if key not in self.results:
            self.results[key] = dict(zip(names, self.session.run(names, feed), strict=True))
        return [self.results[key][name].copy() for name in outputs or names]


class Oracle:
    def __init__(self, model: Model, graph: bytes | str) -> None:
        self.model, self.family, self.session = model, model.family, Session(graph)

    def peer(self, curve: Curve, pooling: str, reduction: str | list[str], zero_point: float = 27.5) -> NDArray[Any]:
        """The peer's embedding, [subsamples, rows, dimension]."""
        options: dict[str, Any] = {"reduction": reduction}
        if len(self.family.poolings) > 1:
            options["output"] = pooling
        if self.family.flux:
            options["mag_zp"] = zero_point
        if self.family.peer in ("ChronosBolt", "Moment1"):
            options["size"] = self.model.name.rsplit("-", 1)[1]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            peer = getattr(light_curve.embed, self.family.peer)(self.session, **options)
        return np.asarray(peer(*(curve[name] for name in self.family.arguments))[0])

    def embed(self, curve: Curve, pooling: str, reduction: str) -> NDArray[Any]:
        if reduction == "random-subsample":
            # The peer draws with NumPy's generator, so it gets our draw ready made.
            random = SplitMix64(0)
            picks = [rows[random.subsample(len(rows), limit)] for rows, limit in self._parts(curve)]
            return self.peer(_select(curve, picks), pooling, "beginning")
        if reduction == WEIGHTED or (reduction == WINDOWS and self._peer_mishandles_windows(curve, pooling)):
            return self._average_windows(curve, pooling, by_points=reduction == WEIGHTED)
        names = reduction.split(",")
        if pooling == "sequence" and self.family.arguments == ("value",):
            # For Chronos and MOMENT the peer refuses to stack sequences.
            return np.concatenate([self.peer(curve, pooling, name) for name in names])
        return self.peer(curve, pooling, names)

    def _parts(self, curve: Curve) -> list[tuple[NDArray[np.intp], int]]:
        """The rows that each of the model's windows draws on, and its limit."""
        band = curve["band"] if len(self.family.windows) > 1 else np.zeros_like(curve["band"])
        return [(np.flatnonzero(band == index), limit) for index, limit in enumerate(self.family.windows)]

    def _peer_mishandles_windows(self, curve: Curve, pooling: str) -> bool:
        uneven = len({-(-len(rows) // limit) for rows, limit in self._parts(curve)}) > 1
        return uneven or (pooling == "sequence" and self.family.peer in ("ATAT", "ChronosBolt", "Chronos2", "Moment1"))

    def _average_windows(self, curve: Curve, pooling: str, *, by_points: bool) -> NDArray[Any]:
        """The mean of the peer's answers for each window alone."""
        parts = self._parts(curve)
        count = max(-(-len(rows) // limit) for rows, limit in parts)
        windows = [_select(curve, [rows[w * limit :][:limit] for rows, limit in parts]) for w in range(count)]
        results = [self.peer(window, pooling, "beginning")[0] for window in windows]
        sums, counts = np.zeros(results[0].shape), np.zeros((len(results[0]), 1))
        for window, result in zip(windows, results, strict=True):
            used, rows = len(window["time"]), np.arange(len(result))
            real = rows < used
            if pooling == "sequence" and self.family.peer == "Moment1":
                real = rows >= len(result) - used // 8
            weight = used if by_points else 1
            sums[rows[real]] += weight * result[real].astype(np.float64)
            counts[rows[real]] += weight
        return np.asarray(sums / np.maximum(counts, 1))[np.newaxis]


def _select(curve: Curve, picks: list[NDArray[np.intp]]) -> Curve:
    rows = np.sort(np.concatenate(picks))
    return {name: array[rows] for name, array in curve.items()}
