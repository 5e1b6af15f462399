"""The run-time executor, for any ONNX file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _lcembed, _ort
from ._arrays import Array

_ORT_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class TensorInfo:
    """An input or output, as the file declares it. None stands for what it leaves open."""

    name: str
    dtype: str | None
    shape: list[int | None] | None

    @property
    def type(self) -> str | None:
        """As ONNX Runtime spells it, such as `tensor(float)`."""
        return self.dtype and f"tensor({_ORT_TYPES.get(self.dtype, self.dtype)})"


class Tape:
    """A run that was recorded, so that gradients of its `outputs` can be taken."""

    def __init__(self, outputs: dict[str, Array], tape: _lcembed.Tape) -> None:
        self.outputs = outputs
        self._tape = tape

    def backward(self, output_gradients: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """From a loss's gradient for some outputs, its gradient for each float input and parameter. Works once."""
        given = {name: np.asarray(gradient, np.float32) for name, gradient in output_gradients.items()}
        return dict(self._tape.backward(given))


class OnnxRuntime:
    """An ONNX model on one device, which any number of threads may run at once.

    It raises NotImplementedError for a model that needs what the executor lacks, and ValueError for an invalid model
    or input. It can stand in for an `onnxruntime.InferenceSession`, whose `sess_options` and `providers` it takes.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: str | None = None,
        threads: int | None = None,
        max_weights_bytes: int | None = None,
        max_working_bytes: int | None = None,
        max_iterations: int | None = None,
    ) -> None:
        session = {"sess_options": sess_options, "providers": providers, "provider_options": provider_options}
        device, self.threads = _ort.translate(session, device, threads)
        self.path = os.path.abspath(path)
        limits = (max_weights_bytes, max_working_bytes, max_iterations)
        self._runtime = _lcembed.Runtime(self.path, device, self.threads, limits)
        self.device = self._runtime.device
        self.inputs = [TensorInfo(*declared) for declared in self._runtime.inputs]
        self.outputs = [TensorInfo(*declared) for declared in self._runtime.outputs]

    def __call__(self, inputs: Mapping[str, ArrayLike] | None = None, /, **named: ArrayLike) -> dict[str, Array]:
        """Computes all outputs, by name."""
        return self._by_name(self.run(None, {**(inputs or {}), **named}))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: Any = None
    ) -> list[Array]:
        """Computes the outputs named, or with None all, as ONNX Runtime does. `run_options` is ignored."""
        return self._runtime.run({**input_feed}, list(output_names) if output_names else None)

    def prepare(self, inputs: Mapping[str, ArrayLike] | None = None, batch_size: int | None = None) -> None:
        """Plans and warms up for example `inputs`, or for a `batch_size`, so that runs of that shape only compute."""
        self._runtime.prepare(None if inputs is None else {**inputs}, batch_size and max(batch_size, 0))

    def requires_grad(self, inputs: Mapping[str, ArrayLike]) -> Tape:
        """Runs the model so that `backward` on the result gives gradients."""
        outputs, tape = self._runtime.requires_grad({**inputs})
        return Tape(self._by_name(outputs), tape)

    def get_inputs(self) -> list[TensorInfo]:
        """`inputs`, under ONNX Runtime's name."""
        return list(self.inputs)

    def get_outputs(self) -> list[TensorInfo]:
        """`outputs`, under ONNX Runtime's name."""
        return list(self.outputs)

    def __repr__(self) -> str:
        return f"OnnxRuntime({self.path!r}, device={self.device!r})"

    def _by_name(self, arrays: list[Array]) -> dict[str, Array]:
        return {output.name: array for output, array in zip(self.outputs, arrays, strict=True)}


def _as_plain(name: str, values: ArrayLike, declared: str | None) -> tuple[tuple[int, ...], Array]:
    """The shape, and the flat values in a type that the extension reads. It calls this for any other input."""
    array = np.asarray(values)
    kind = array.dtype.kind
    # Python's own numbers have no width, so they take the declared one.
    is_untyped = isinstance(values, list | tuple | int | float) and kind in "iuf" and "float" in (declared or "")
    if is_untyped or kind == "f" or array.dtype.name == "bfloat16":
        held = "float64" if (declared == "float64" if is_untyped else array.itemsize > 4) else "float32"
    elif kind == "b":
        held = "bool"
    elif kind == "i" or (kind == "u" and array.max(initial=0) <= np.iinfo(np.int64).max):
        held = "int64"
    else:
        raise ValueError(f"input '{name}' holds {array.dtype}; give floats, booleans or integers that fit int64")
    return array.shape, np.require(array.reshape(-1), np.uint8 if held == "bool" else held, ["C", "A"])
