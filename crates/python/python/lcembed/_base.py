"""What all models share: loading, pickling, the two halves of a call, and the batch call."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays, _bands, _batch, _lcembed, _reductions, _weights
from ._arrays import Array
from ._curve import Curve
from ._facts import Facts, facts
from ._options import BatchOptions, Precision
from ._pickles import Versioned
from ._progress import Progress
from ._reductions import NonOverlappingWindows, Reduction, WeightedWindows
from ._table import Embeddings


class Options(TypedDict, total=False):
    """The keywords that every model takes."""

    reduction: str | Sequence[str] | Reduction
    reduction_kwargs: Mapping[str, Any] | None
    device: str | None
    threads: int | None
    precision: Precision | None
    check: bool
    ort_session_kwargs: Mapping[str, Any] | None


class Tensors(SimpleNamespace):
    """A curve's windows: one array for each input of the model, and `bool_mask`, which marks the real slots."""

    def asdict(self) -> dict[str, Array]:
        """The model's inputs, by name."""
        return {name: array for name, array in vars(self).items() if name != "bool_mask"}


class EmbeddingSession(Versioned, ABC):
    """A model. Build one with `from_hf` or `from_file`; call it on one curve, or use `embed_batch`.

    Args:
        session: A weights file or folder, an `OnnxRuntime`, an ONNX Runtime session opened from a file, or None for
            the published weights, which are then loaded when first needed: `preprocess_lc` needs none.
        reduction: How long curves are cut: a name, a list of names, or a reduction. By default a single call cuts them
            as `light_curve.embed` does, and a batch as the command does, mostly with `weighted-windows`.
        reduction_kwargs: `{"rng": seed}` for `random-subsample`.
        device: `auto`, `cpu`, `flex`, `ndarray`, `wgpu[:N]` or `cuda[:N]`.
        threads: The most threads to keep busy; by default all cores that the process may use.
        precision: `float32`; or, faster and with nearly the same neighbours, `int16` (AVX2), `int8` (VNNI or Arm) or
            `float16` (NVIDIA).
        check: False embeds whatever it is given, as `light_curve.embed` does. A call can override it.
        ort_session_kwargs: ONNX Runtime's providers, thread counts and log severity, mapped to the above.
    """

    _arguments: ClassVar[dict[str, str]]
    """The name of each of the call's arrays, by its role."""
    _default_reduction: ClassVar[str]
    _unnamed_reduction: Reduction | None = None
    """The single call's default reduction, if the user named none. Older pickles keep theirs for batches too."""
    # 1.1 added the precision, and 1.2 the unnamed reduction. Older readers would silently ignore them.
    _pickle_format = 1.2

    def __init__(self, session: Any, model: str, output: str, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {min(unknown)!r}")
        if output not in facts(model).poolings:
            raise ValueError(f"{model} has no output {output!r}; use one of {', '.join(facts(model).poolings)}")
        self.check = options.get("check", True)
        reduction, reduction_kwargs = options.get("reduction", self._default_reduction), options.get("reduction_kwargs")
        self.reduction = _reductions.parse(reduction, reduction_kwargs or {})
        self._unnamed_reduction = None if "reduction" in options else self.reduction
        self.session = _weights.describe(
            model,
            output,
            session,
            options.get("device"),
            options.get("threads"),
            options.get("precision"),
            options.get("ort_session_kwargs") or {},
        )
        self._loaded: _lcembed.Engine | None = None
        if session is not None:
            self._load()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Loads an ONNX or safetensors file, or a folder that holds one. The options are those of `from_hf`."""
        return cls(os.fspath(path), **options)

    @property
    def name(self) -> str:
        """The model's name on the command line."""
        return self.session.model

    @property
    def output(self) -> str:
        """The pooling."""
        return self.session.pooling

    @property
    def model_outputs(self) -> frozenset[str]:
        """The poolings that this model offers."""
        return frozenset(self._facts.poolings)

    @property
    def embed_dim(self) -> int:
        """The length of an embedding."""
        return self._facts.dimension

    @property
    def device(self) -> str:
        """The device in use; never `auto`."""
        return self._engine.device

    @property
    def precision(self) -> str:
        """The arithmetic of the large matrix products."""
        return self.session.precision

    @property
    def weights_sha256(self) -> str:
        """The checksum of the weights."""
        return self.session.sha256 or self._engine.weights_sha256

    def predict_tensors(self, tensors: Any) -> Array:
        """The second half of a call: the (subsamples, rows, D) embedding of what `preprocess_lc` gave."""
        averaged = isinstance(self.reduction, NonOverlappingWindows)
        windows = self._windows(tensors)
        weights = [1] * len(windows) if averaged else None
        if isinstance(self.reduction, WeightedWindows):
            weights = np.asarray(tensors.bool_mask).reshape(len(windows), -1).sum(axis=1).tolist()
        values, shape = self._engine.run(windows, weights)
        embedding = np.frombuffer(values, np.float32).reshape(shape)
        return embedding.astype(np.float64) if averaged and self.output == "sequence" else embedding

    def embed_batch(
        self, data: Any = None, /, *, quiet: bool = False, progress: Progress = None, **options: Unpack[BatchOptions]
    ) -> Embeddings:
        """Embeds many curves, cleaned as by the command. Each object and band gets a row with a status.

        Give a table (pyarrow, pandas, nested-pandas, Polars, astropy, a dict of columns, or any Arrow stream), with
        column names if they are not the usual ones; or lists with an array for each curve; or flat arrays with
        `offsets`:

            model.embed_batch(frame, id="oid", time="mjd", mag="psf_mag")
            model.embed_batch(time=[t1, t2], mag=[m1, m2], id=["a", "b"])
            model.embed_batch(time=t, mag=m, offsets=[0, 40, 95])

        Args:
            quiet: Keeps the report out of the log.
            progress: True, False, or a function of the fraction done and the number of curves. By default a job that
                lasts shows its progress on a terminal or in a notebook.
            options: The arrays, or the names of columns, and the options of `lcembed embed`.
        """
        return _batch.embed(self, data, {**options, "quiet": quiet, "progress": progress})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_loaded": None}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}, output={self.output!r}, reduction={self.reduction!r}>"

    @property
    def _facts(self) -> Facts:
        return facts(self.session.model)

    @property
    def _engine(self) -> _lcembed.Engine:
        # Not on unpickling: a scheduler unpickles models that it never runs.
        if self._loaded is None:
            self.session, self._loaded = _weights.shared(self.session)
        return self._loaded

    def _load(self) -> Self:
        """Loads the weights now, as they are on the disk."""
        self.session, self._loaded = _weights.load(self.session)
        return self

    def _with_threads(self, threads: int) -> Self:
        """The same model, which another process loads with these threads."""
        limited = copy.copy(self)
        limited.session, limited._loaded = replace(self.session, threads=threads), self._loaded
        return limited

    def _batch_options(self, *, from_arrays: bool) -> dict[str, Any]:
        """The model's own options, as the job's."""
        named = {} if self.reduction is self._unnamed_reduction else _reductions.batch_options(self.reduction)
        return {"threads": self.session.threads or None, **named}

    def _checks(self, check: bool | None) -> bool:
        return self.check if check is None else check

    def _convert(self, role: str, given: ArrayLike, check: bool) -> Array:
        convert = _arrays.times if role == "time" else _arrays.numbers
        return convert(self._arguments[role], given, literal=not check)

    def _curves(
        self, arrays: Sequence[ArrayLike], band: Any, groups: list[_bands.Group] | None, drop_others: bool, check: bool
    ) -> list[Curve]:
        """The series to embed: one for each of `groups`, or with none, one of all observations."""
        columns = {role: self._convert(role, given, check) for role, given in zip(self._arguments, arrays, strict=True)}
        if groups is None:
            return [Curve.of(columns, self._arguments, broadcast=not check)]
        columns["band"], labels = _arrays.labels("band", band)
        curve = Curve.of(columns, self._arguments | {"band": "band"}, broadcast=not check)
        return _bands.split(curve, labels, groups, drop_others=drop_others, check=check)

    def _embed(self, curves: list[Curve], check: bool) -> Array:
        embeddings = []
        for curve in curves:
            embeddings.append(self.predict_tensors(self._preprocess(curve, check)))
            if check and not np.isfinite(embeddings[-1]).all():
                raise ValueError(f"the model gave NaN or an infinity{curve.place}; check the scale of the values")
        return embeddings[0][np.newaxis] if len(embeddings) == 1 else np.stack(embeddings)

    def _prepare(self, parts: list[dict[str, Array]], zero_point: float | None = None) -> list[Array]:
        """One window's share of each input, flat."""
        typed = [
            {role: np.array(array, np.uint8 if role == "band" else np.float64) for role, array in part.items()}
            for part in parts
        ]
        return [np.frombuffer(values, np.float32) for values in _lcembed.prepare(self.name, typed, zero_point)]

    def _tensors(self, parts: list[Curve], zero_point: float | None = None) -> Tensors:
        """Reduces each part in turn. A band that runs out before the others is absent from the later windows."""
        reduced = [
            self.reduction.subsample_lc(*part.columns.values(), seq_size=limit)
            for part, limit in zip(parts, self._facts.windows, strict=True)
        ]
        windows = []
        for index in range(max(map(len, reduced))):
            shares = [
                dict(zip(part.columns, own[index], strict=True)) if index < len(own) else {}
                for part, own in zip(parts, reduced, strict=True)
            ]
            windows.append(self._prepare(shares, zero_point))
        stacked = (np.stack(arrays) for arrays in zip(*windows, strict=True))
        inputs = zip(self._facts.inputs, stacked, strict=True)
        return Tensors(**{name: array.reshape(-1, *shape) for (name, shape), array in inputs})

    def _windows(self, tensors: Any) -> list[list[Array]]:
        arrays = [np.array(getattr(tensors, name), np.float32, order="C") for name, _ in self._facts.inputs]
        return [list(window) for window in zip(*arrays, strict=True)]

    @abstractmethod
    def _preprocess(self, curve: Curve, check: bool) -> Tensors: ...


class SingleBandModel(EmbeddingSession):
    """A model that sees one band at a time."""

    bands: list[str | int] | None = None

    @property
    def seq_size(self) -> int:
        """The most observations that the model sees at once."""
        return self._facts.windows[0]

    def _batch_options(self, *, from_arrays: bool) -> dict[str, Any]:
        bands = None if self.bands is None else [_arrays.label(band) for band in self.bands]
        return super()._batch_options(from_arrays=from_arrays) | {"bands": bands}
