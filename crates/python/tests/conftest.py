"""These tests run on the installed wheel, with seeded weights and simulated stars.

Only those marked `real_data` reach the real data and the published weights.
"""

import os
from functools import cache
from pathlib import Path

import lcembed
import onnx
import pytest
import safetensors.numpy
from parity.models import MODELS
from parity.oracle import Session
from parity.published import external, load_core
from parity.runnable import runnable
from parity.seeded import seeded_values
from wheel_support import simulated_stars


@pytest.fixture(scope="session", autouse=True)
def own_verdicts(tmp_path_factory):
    """A verdict from an earlier run would skip the check on a file's first load."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LCEMBED_CACHE", str(tmp_path_factory.mktemp("verdicts")))
        yield


@pytest.fixture(autouse=True)
def no_hub_unless_marked(request, monkeypatch, tmp_path_factory):
    if not request.node.get_closest_marker("real_data"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path_factory.getbasetemp() / "empty-hub"))


@pytest.fixture(scope="session")
def file_of(tmp_path_factory):
    """An ONNX file with seeded weights for each model.

    Files in the folder LCEMBED_EXPORTS, such as those of `python -m exports`, take the place of ours.
    """
    folder = tmp_path_factory.mktemp("models")

    @cache
    def make(name):
        if (exports := os.environ.get("LCEMBED_EXPORTS")) and (path := Path(exports, f"{name}.onnx")).exists():
            return path
        onnx.save(runnable(MODELS[name], seeded_values), folder / f"{name}.onnx")
        return folder / f"{name}.onnx"

    yield make
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="session")
def session_of(file_of):
    return cache(lambda name: Session(str(file_of(name))))


@pytest.fixture(scope="session")
def astromer_file(file_of):
    return file_of("astromer1")


@pytest.fixture(scope="session")
def bolt_file(tmp_path_factory):
    """Seeded weights in the published form, which runs on the generated module; an ONNX file runs on the executor."""
    path = tmp_path_factory.mktemp("bolt") / "model.safetensors"
    tensors = external(load_core(MODELS["chronos-bolt-tiny"]))
    safetensors.numpy.save_file({one.name: seeded_values(one.name, tuple(one.dims)) for one in tensors}, path)
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def bolt(bolt_file):
    return lcembed.ChronosBolt.from_file(bolt_file, size="tiny", threads=1)


@pytest.fixture(scope="session")
def published_bolt():
    """For tests marked `real_data`."""
    return lcembed.ChronosBolt.from_hf("tiny", threads=1)


@pytest.fixture(scope="session")
def astromer(astromer_file):
    return lcembed.Astromer1.from_file(astromer_file, threads=1)


@pytest.fixture(scope="session")
def stars():
    """Twelve pulsating stars in five bands, one row per observation."""
    return simulated_stars(12, "ugriz", 20)
