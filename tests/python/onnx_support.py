"""Running ONNX files through the `lcembed` binary, and through ONNX Runtime as the oracle."""

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from command_support import BINARY
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

DEVICES = ("cpu", "flex")
PARITY_LIMIT = 1e-4


class Failed(Exception):
    """The command ended with an error."""


def command(*arguments: str | Path) -> str:
    done = subprocess.run([BINARY, "onnx", *arguments, "-q"], capture_output=True, text=True, timeout=600)
    if done.returncode != 0 or done.stderr:
        raise Failed(f"status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def inspect(model: Path, *options: str | Path) -> Any:
    return json.loads(command("inspect", model, "--json", *options))


def run(model: Path, inputs: Arrays, outputs: Sequence[str], *options: str) -> list[NDArray[Any]]:
    with tempfile.TemporaryDirectory() as temporary:
        folder, arguments = Path(temporary), list(options)
        for index, (name, array) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", array)
            arguments += ["--input", f"{name}={folder / f'{index}.npy'}"]
        command("run", model, "-o", folder / "out", *arguments)
        return [np.load(folder / "out" / (re.sub(r"[^\w.-]", "_", name) + ".npy")) for name in outputs]


def oracle(model: Path, inputs: Arrays) -> dict[str, NDArray[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    results = zip(session.get_outputs(), session.run(None, dict(inputs)), strict=True)
    return {output.name: as_matrix(value) if isinstance(value, list) else value for output, value in results}


def as_matrix(maps: Sequence[Mapping[Any, float]]) -> NDArray[Any]:
    """ZipMap's result, as the executor gives it. The labels must be in rising order."""
    return np.array([[row[label] for label in sorted(row)] for row in maps], np.float32)


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """The worst relative L2 error among the entries of the batch."""
    rows = len(expected) if expected.ndim > 1 else 1
    found, expected = (array.astype(np.float64).reshape(rows, -1) for array in (found, expected))
    difference, size = np.linalg.norm(found - expected, axis=1), np.linalg.norm(expected, axis=1)
    return float(np.max(difference / np.maximum(size, 1e-30)))


def assert_parity(
    model: Path, inputs: Arrays, devices: Sequence[str] = DEVICES, expected: Arrays | None = None
) -> None:
    expected = expected or oracle(model, inputs)
    for device in devices:
        results = run(model, inputs, list(expected), "--device", device)
        for found, (name, wanted) in zip(results, expected.items(), strict=True):
            assert found.shape == wanted.shape, name
            if wanted.dtype.kind != "f":
                assert found.tolist() == wanted.tolist(), name
                continue
            error = relative_error(found, wanted)
            print(f"{model.name} on {device}: {name} differs by {error:.1e}")
            assert found.dtype == wanted.dtype and error <= PARITY_LIMIT, (name, device, error)


def save_model(
    path: Path, text: str, weights: Arrays | None = None, opsets: str = '"": 23, "ai.onnx.ml": 3', **options: Any
) -> Path:
    """Writes a model given in ONNX's text format, with `weights` as initializers."""
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
    onnx.save(model, path, **options)
    return path


def astromer_inputs(lengths: Sequence[int], seed: int = 0) -> Arrays:
    """Centred windows of 200 points, padded with zeros."""
    random = np.random.default_rng(seed)
    inputs = {name: np.zeros((len(lengths), 200, 1), np.float32) for name in ("input", "times", "mask_in")}
    for row, length in enumerate(lengths):
        times = np.sort(random.uniform(0, 2000, length))
        magnitudes = 0.4 * np.sin(times / 0.09) + random.normal(0, 0.05, length)
        inputs["times"][row, :length, 0] = times - times.mean()
        inputs["input"][row, :length, 0] = magnitudes - magnitudes.mean()
        inputs["mask_in"][row, :length] = 1
    return inputs
