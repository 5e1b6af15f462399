"""The package against what each release stored and offered, as tests/released/record.py recorded it."""

import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import lcembed
import numpy as np
import pyarrow.parquet as pq
import pytest

RELEASED = Path(__file__).resolve().parents[3] / "tests/released"
RELEASES = ["ea4e891", "4b3c109"]
NAMES = {release: json.loads((RELEASED / release / "python-names.json").read_text()) for release in RELEASES}
TABLES = [
    (release, name.rstrip("/"))
    for release in RELEASES
    for name in json.loads((RELEASED / release / "jobs.json").read_text())
    if not name.startswith("unfinished")
]
each_release = pytest.mark.parametrize("release", RELEASES)


def unpickled(release, name):
    return pickle.loads((RELEASED / release / f"pickles/{name}.pickle").read_bytes())


def answers_of(release):
    return np.load(RELEASED / release / "pickles/answers.npz")


def assert_close(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in RELEASES for name in NAMES[release]])
def test_every_name_takes_the_arguments_that_it_took(release, name):
    value, parameters = pkgutil.resolve_name(name), NAMES[release][name]
    if parameters is None:
        return
    signature = inspect.signature(value)
    fixed = [(word, kind, optional) for word, kind, optional in parameters if not kind.startswith("VAR_")]
    positional = [word for word, kind, _ in fixed if kind != "KEYWORD_ONLY"]
    keywords = {word: word for word, kind, _ in fixed if kind == "KEYWORD_ONLY"}
    bound = signature.bind(*positional, **keywords).arguments
    assert all(bound[word] == word for word in positional)
    required = [(word, kind == "POSITIONAL_ONLY") for word, kind, optional in fixed if not optional]
    by_name = {word: word for word, is_positional in required if not is_positional}
    signature.bind(*(word for word, is_positional in required if is_positional), **by_name)


@each_release
def test_a_pickled_table_opens_whole(release):
    table, answers = unpickled(release, "table"), answers_of(release)
    np.testing.assert_array_equal(table.to_numpy(), answers["table"])
    assert (list(table["id"]), list(table["status"])) == (["a", "b"], ["ok", "too_few_points"])
    assert table.summary.statuses == {"ok": 1, "too_few_points": 1}
    assert table.metadata["lcembed.model"] == "chronos-bolt-tiny"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).to_numpy(), answers["table"])


@pytest.mark.parametrize(("release", "name"), TABLES)
def test_a_stored_table_opens_whole(release, name):
    path = RELEASED / release / "outputs" / name
    table = lcembed.read_embeddings(path)
    if name.endswith(".npy"):
        np.testing.assert_array_equal(table.to_numpy(), np.load(path))
        assert table["id"].tolist() == pq.read_table(path.with_suffix(".ids.parquet"))["id"].to_pylist()
        return
    files = [path] if path.is_file() else path.rglob("*.parquet")
    stored = [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]
    assert len(table) == len(stored) > 0 and all(row in stored for row in table.to_arrow().to_pylist())
    assert [bool(np.size(vector)) and np.isfinite(vector).all() for vector in table["embedding"]] == table.ok.tolist()


def test_a_pickled_classifier_gives_its_probabilities():
    classifier, recorded = unpickled("4b3c109", "classifier"), RELEASED / "4b3c109"
    table = lcembed.read_embeddings(recorded / "outputs/described.parquet")
    for restored in (classifier, pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_allclose(restored.predict_proba(table), np.load(recorded / "pickles/probabilities.npy"))


def test_a_pickled_classifier_is_checked_for_what_it_recorded():
    classifier, outputs = unpickled("4b3c109", "classifier"), RELEASED / "4b3c109/outputs"
    for name, words in [("seeded.parquet", "its model is astromer1"), ("plain.parquet", "`view`")]:
        with pytest.raises(ValueError, match=words):
            classifier.predict(lcembed.read_embeddings(outputs / name))


@each_release
def test_pickled_models_keep_their_options(release):
    answers = answers_of(release)
    for model in unpickled(release, "models"):
        assert (model.precision, len(model.weights_sha256)) == ("float32", 64)
        assert pickle.loads(pickle.dumps(model)).session == model.session
        assert model.preprocess_lc(answers["mag"]).bool_mask.any()


@pytest.mark.real_data
@each_release
def test_pickled_models_give_their_answers(release):
    answers = answers_of(release)
    for index, model in enumerate(unpickled(release, "models")):
        assert_close(model(answers["mag"])[:, :, :4, ::16], answers[f"model{index}"])
    curve = {"time": np.arange(len(answers["mag"]), dtype=float), "mag": answers["mag"]}
    assert_close(unpickled(release, "transformer").transform([curve])[0, ::16], answers["model0"].ravel())
