"""Rewrites tests/goldens/data. Name models to rewrite only theirs."""

import sys
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors.numpy import save_file

from . import cases
from .cases import Case
from .fixtures import fixtures
from .models import MODELS, ROOT, Model
from .oracle import Oracle
from .published import fill
from .runnable import published_weights, runnable
from .seeded import seeded_values
from .simulation import simulate

DATA = ROOT / "tests/goldens/data"
# A longer result is sampled with a prime stride, which reaches all its rows and columns.
SAMPLE_SIZE, SAMPLE_STRIDE = 1024, 7919
NANOJANSKY = 31.4


def _joined(numbers: tuple[int, ...]) -> str:
    return ",".join(map(str, numbers))


def _embeddings(oracle: Oracle, wanted: list[Case]) -> dict[str, NDArray[Any]]:
    """Keyed `pooling/reduction/counts/shape`."""
    tensors = {}
    for pooling, reduction, counts in wanted:
        result = oracle.embed(simulate(oracle.family, counts, sum(counts)), pooling, reduction)
        values = result.ravel()
        if len(values) > SAMPLE_SIZE:
            values = values[np.arange(SAMPLE_SIZE) * SAMPLE_STRIDE % len(values)]
        tensors[f"{pooling}/{reduction}/{_joined(counts)}/{_joined(result.shape)}"] = values
    return tensors


def _inputs(oracle: Oracle) -> dict[str, NDArray[Any]]:
    """What the peer hands to its session, flux being in nJy. Keyed `input/reduction/counts/size`."""
    family, tensors = oracle.family, {}
    for counts in (cases.everywhere(family, 17), cases.around_window(family, 1, 1)):
        oracle.session.feeds.clear()
        oracle.peer(simulate(family, counts, sum(counts)), family.poolings[0], family.reduction, NANOJANSKY)
        for name in oracle.session.feeds[0]:
            values = np.concatenate([feed[name].ravel() for feed in oracle.session.feeds])
            tensors[f"{name}/{family.reduction}/{_joined(counts)}/{len(values)}"] = values
    return tensors


def _save(name: str, tensors: dict[str, NDArray[Any]]) -> None:
    save_file({key: values.astype(np.float32) for key, values in tensors.items()}, DATA / f"{name}.safetensors")
    (DATA / f"{name}.safetensors").chmod(0o644)
    print(f"{name}: {len(tensors)} goldens", flush=True)


def _oracle(model: Model, graph: onnx.ModelProto) -> Oracle:
    return Oracle(model, graph.SerializeToString())


def main(names: list[str]) -> None:
    for model in map(MODELS.__getitem__, names):
        oracle = _oracle(model, runnable(model, seeded_values))
        _save(f"{model.name}.seeded", _embeddings(oracle, cases.seeded(model)))
        if model.name in cases.SMALLEST:
            _save(f"{model.name}.inputs", _inputs(oracle))
            _save(f"{model.name}.weighted", _embeddings(oracle, cases.weighted(model.family)))
        if model.sha256:
            oracle = _oracle(model, runnable(model, published_weights(model)))
            _save(f"{model.name}.real", _embeddings(oracle, cases.real(model.family)))
    for name, model, graph in fixtures():
        if model.name in names:
            (DATA / f"{name}.onnx").write_bytes(graph.SerializeToString(deterministic=True))
            _save(f"{name}.file", _embeddings(_oracle(model, fill(graph, seeded_values)), cases.fixture(model.family)))


main(sys.argv[1:] or list(MODELS))
