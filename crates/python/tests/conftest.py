"""These tests run on the installed wheel. They need the real data and the published Chronos-Bolt tiny."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import lcembed
import onnx
import pyarrow.parquet
import pytest
from parity.models import MODELS
from parity.oracle import Session
from parity.runnable import published_weights, runnable
from parity.seeded import seeded_values
from wheel_support import ASTROMER1, DATA


@pytest.fixture(scope="session")
def file_of(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Path]]:
    """An ONNX file for each model: real weights for Bolt-tiny and Astromer 1, seeded ones for the rest.

    Files in the folder LCEMBED_EXPORTS, such as those of `python -m exports`, take the place of ours.
    """
    folder = tmp_path_factory.mktemp("models")

    @cache
    def make(name: str) -> Path:
        if name == "astromer1":
            return ASTROMER1
        if (exports := os.environ.get("LCEMBED_EXPORTS")) and (path := Path(exports, f"{name}.onnx")).exists():
            return path
        model, path = MODELS[name], folder / f"{name}.onnx"
        onnx.save(runnable(model, published_weights(model) if name == "chronos-bolt-tiny" else seeded_values), path)
        return path

    yield make
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="session")
def session_of(file_of: Callable[[str], Path]) -> Callable[[str], Session]:
    return cache(lambda name: Session(str(file_of(name))))


@pytest.fixture(scope="session")
def bolt() -> lcembed.ChronosBolt:
    return lcembed.ChronosBolt.from_hf("tiny", threads=1)


@pytest.fixture(scope="session")
def astromer() -> lcembed.Astromer1:
    return lcembed.Astromer1.from_file(ASTROMER1, threads=1)


@pytest.fixture(scope="session")
def stars() -> Any:
    """Twelve RR Lyrae stars in five bands, one row per observation."""
    frame = pyarrow.parquet.read_table(DATA / "curves/rrlyrae.parquet").to_pandas()
    return frame[frame["id"].isin(frame["id"].unique()[:12])].reset_index(drop=True)
