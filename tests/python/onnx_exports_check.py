"""Parity on files exported by torch and TensorFlow, which CI lacks. docs/onnx.md gives the commands."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from onnx_support import Arrays, assert_parity, astromer_inputs

REQUIRED = ("chronos-bolt-tiny", "lstm-policy")
FOLDER = Path(os.environ["LCEMBED_EXPORTS"])
RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> NDArray[Any]:
    return RANDOM.normal(size=shape).astype(np.float32)


def context(width: int, lengths: list[int]) -> Arrays:
    """Magnitudes, padded on the left."""
    present = np.arange(width) >= width - np.array(lengths)[:, None]
    return {"context": np.where(present, 17 + normal(len(lengths), width), np.float32("nan"))}


def atat() -> Arrays:
    mask = (np.arange(65)[:, None] < RANDOM.integers(0, 66, (2, 1, 6))).astype(np.float32)
    times = np.sort(RANDOM.uniform(0, 300, mask.shape), axis=1).astype(np.float32)
    return {"data": 30 * normal(*mask.shape) * mask, "time": times * mask, "mask": mask}


def astra() -> Arrays:
    real = (RANDOM.uniform(size=(2, 700, 1)) < 0.4).astype(np.float32)
    times = RANDOM.uniform(200, 1900, real.shape).astype(np.float32)
    return {"input": normal(2, 700, 1) * real, "times": times * real, "band_info": 3.7 * real, "mask": 1 - real[..., 0]}


def batches(model: str) -> list[Arrays]:
    if model.startswith("chronos"):
        return [context(16, [5]), context(64, [49, 64, 3]), context(2048, [2048])]
    if model.startswith("moment1"):
        return [context(512, [512, 61])]
    if model.startswith("astromer"):
        return [astromer_inputs([200, 2, 55])]
    if model == "lstm-policy":
        sizes = [(1, 1), (5, 40)]
        return [{"observations": normal(n, t, 12), "h": normal(2, n, 64), "c": normal(2, n, 64)} for n, t in sizes]
    return [{"atat": atat, "astra-clr": astra}[model]()]


@pytest.mark.parametrize("model", sorted({*REQUIRED, *(path.stem for path in FOLDER.glob("*.onnx"))}))
def test_export(model: str) -> None:
    for inputs in batches(model):
        assert_parity(FOLDER / f"{model}.onnx", inputs)
