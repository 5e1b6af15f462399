"""The package against what ea4e891 stored and offered, as tests/released/record.py recorded it."""

import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import lcembed
import numpy as np
import pyarrow.parquet as pq
import pytest

RECORDED = Path(__file__).resolve().parents[3] / "tests/released/ea4e891"
NAMES = json.loads((RECORDED / "python-names.json").read_text())
ANSWERS = np.load(RECORDED / "pickles/answers.npz")


def unpickled(name):
    return pickle.loads((RECORDED / f"pickles/{name}.pickle").read_bytes())


def assert_close(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", NAMES)
def test_every_name_takes_the_arguments_that_it_took(name):
    value = pkgutil.resolve_name(name)
    if NAMES[name] is None:
        return
    signature = inspect.signature(value)
    fixed = [(word, kind, optional) for word, kind, optional in NAMES[name] if not kind.startswith("VAR_")]
    positional = [word for word, kind, _ in fixed if kind != "KEYWORD_ONLY"]
    keywords = {word: word for word, kind, _ in fixed if kind == "KEYWORD_ONLY"}
    bound = signature.bind(*positional, **keywords).arguments
    assert all(bound[word] == word for word in positional)
    required = [(word, kind == "POSITIONAL_ONLY") for word, kind, optional in fixed if not optional]
    by_name = {word: word for word, is_positional in required if not is_positional}
    signature.bind(*(word for word, is_positional in required if is_positional), **by_name)


def test_a_pickled_table_opens_whole():
    table = unpickled("table")
    np.testing.assert_array_equal(table.to_numpy(), ANSWERS["table"])
    assert (list(table["id"]), list(table["status"])) == (["a", "b"], ["ok", "too_few_points"])
    assert table.summary.statuses == {"ok": 1, "too_few_points": 1}
    assert table.metadata["lcembed.model"] == "chronos-bolt-tiny"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).to_numpy(), ANSWERS["table"])


@pytest.mark.parametrize(
    "name", ["plain.parquet", "float16.parquet", "wide.parquet", "sequence.parquet", "pair.npy", "finished", "hats"]
)
def test_a_stored_table_opens_whole(name):
    path = RECORDED / "outputs" / name
    table = lcembed.read_embeddings(path)
    if name == "pair.npy":
        np.testing.assert_array_equal(table.to_numpy(), np.load(path))
        assert table["id"].tolist() == pq.read_table(path.with_suffix(".ids.parquet"))["id"].to_pylist()
        return
    files = [path] if path.is_file() else path.rglob("*.parquet")
    stored = [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]
    assert len(table) == len(stored) > 0 and all(row in stored for row in table.to_arrow().to_pylist())
    assert [bool(np.size(vector)) and np.isfinite(vector).all() for vector in table["embedding"]] == table.ok.tolist()


def test_pickled_models_keep_their_options():
    for model in unpickled("models"):
        assert (model.precision, len(model.weights_sha256)) == ("float32", 64)
        assert pickle.loads(pickle.dumps(model)).session == model.session
        assert model.preprocess_lc(ANSWERS["mag"]).bool_mask.any()


@pytest.mark.real_data
def test_pickled_models_give_their_answers():
    for index, model in enumerate(unpickled("models")):
        assert_close(model(ANSWERS["mag"])[:, :, :4, ::16], ANSWERS[f"model{index}"])
    curve = {"time": np.arange(len(ANSWERS["mag"]), dtype=float), "mag": ANSWERS["mag"]}
    assert_close(unpickled("transformer").transform([curve])[0, ::16], ANSWERS["model0"].ravel())
