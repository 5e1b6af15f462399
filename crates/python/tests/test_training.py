"""`train` and `classify` from Python, against the command and ONNX Runtime."""

import json
import pickle

import dask
import dask.dataframe
import lcembed
import lcembed.dask
import lsdb
import nested_pandas
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow.parquet as pq
import pytest
from wheel_support import run_command, simulated_stars

OPTIONS = {"view": "phase", "features": True, "quiet": True}
ANSWER = ["status", "predicted_class", "probability", "probability_long", "probability_short"]


@pytest.fixture(scope="module")
def curves():
    flat = simulated_stars(40, "gr", 30)
    return flat.assign(kind=np.where(flat["id"] < 1020, "short", "long"))


@pytest.fixture(scope="module")
def table(bolt, curves):
    return bolt.embed_batch(curves, keep="kind", **OPTIONS)


@pytest.fixture(scope="module")
def classifier(table):
    return lcembed.train(table, "kind", quiet=True)


def answers(rows):
    frame = pd.DataFrame(rows if isinstance(rows, pd.DataFrame) else rows.to_pandas())
    return frame.set_index("id").sort_index()[ANSWER].astype(str).to_numpy().tolist()


def test_training_learns_the_period_and_is_the_commands(classifier, table, tmp_path):
    assert classifier.classes == ["long", "short"] and classifier.evaluation.score >= 0.8
    assert np.sum(classifier.evaluation.confusion) == 40
    table.to_parquet(tmp_path / "table.parquet")
    said = run_command("train", tmp_path / "table.parquet", "--label", "kind", "-o", tmp_path / "command.onnx").stdout
    assert said.strip() == str(classifier.evaluation)
    for same in (lcembed.Classifier.load(tmp_path / "command.onnx"), pickle.loads(pickle.dumps(classifier))):
        assert answers(lcembed.classify(same, table)) == answers(lcembed.classify(classifier, table))


def test_curves_and_embeddings_give_the_same_rows_in_memory_and_in_files(classifier, bolt, curves, table, tmp_path):
    expected = lcembed.classify(classifier, table)
    assert len(expected) == 40 and sum(expected.summary.classes.values()) >= 38
    assert answers(lcembed.classify(classifier, curves, model=bolt)) == answers(expected)
    assert answers(lcembed.classify(classifier, table.to_pandas())) == answers(expected)
    curves.to_parquet(tmp_path / "curves.parquet")
    summary = lcembed.classify(classifier, tmp_path / "curves.parquet", tmp_path / "classes.parquet", model=bolt)
    assert summary.classes == expected.summary.classes
    assert answers(pq.read_table(tmp_path / "classes.parquet").to_pandas(types_mapper=pd.ArrowDtype)) == answers(
        expected
    )
    with pytest.raises(ValueError, match="`view`"):
        lcembed.classify(classifier, bolt.embed_batch(curves, features=True, quiet=True))


def test_onnx_runtime_gives_the_same_answers(classifier, table, tmp_path):
    classifier.save(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    described = json.loads(session.get_modelmeta().custom_metadata_map["lcembed.classifier"])
    assert described["bands"] == ["g", "r"] and described["classes"] == classifier.classes

    objects = table.to_pandas().drop_duplicates("id")
    columns = [
        objects[number["column"]] == number["equals"] if "equals" in number else objects[number["column"]]
        for number in described["numbers"]
    ]
    numbers = np.stack([column.astype("Float32").to_numpy(np.float32, na_value=np.nan) for column in columns], axis=1)
    inputs = {"numbers": numbers, "embedding": table.to_numpy().reshape(40, -1)}
    probabilities, novelty = session.run(["probabilities", "novelty"], inputs)
    ours = lcembed.classify(classifier, table)
    np.testing.assert_allclose(novelty[:, 0], ours["novelty"], atol=1e-3)
    is_known = ours["status"] == "ok"
    np.testing.assert_allclose(probabilities[is_known, 0], ours["probability_long"][is_known], atol=1e-5)


def test_dask_and_lsdb_classify_curves_and_embeddings(classifier, bolt, curves, table):
    random, flat = np.random.default_rng(0), curves.drop(columns="kind")
    objects = nested_pandas.NestedFrame.from_flat(flat, base_columns=[], on="id", name="lc").reset_index()
    objects = objects.assign(ra=random.uniform(280, 350, 40), dec=random.uniform(-70, -25, 40))
    catalogue = lsdb.from_dataframe(objects, lowest_order=1, highest_order=1, margin_threshold=None)
    expected = answers(lcembed.classify(classifier, table))
    for data in (catalogue, dask.dataframe.from_pandas(flat, npartitions=3)):
        embedded = lcembed.dask.embed(bolt, data, bands="g,r", **OPTIONS)
        for lazy in (lcembed.dask.classify(classifier, data, model=bolt), lcembed.dask.classify(classifier, embedded)):
            assert type(lazy) is type(data) and lazy.npartitions > 1
            with dask.config.set(scheduler="synchronous"):
                assert answers(lazy.compute()) == expected


def test_a_hats_catalogue_gives_a_hats_catalogue_of_classes(classifier, bolt, curves, table, tmp_path):
    random, flat = np.random.default_rng(0), curves.drop(columns="kind")
    objects = nested_pandas.NestedFrame.from_flat(flat, base_columns=[], on="id", name="lc").reset_index()
    objects = objects.assign(ra=random.uniform(280, 350, 40), dec=random.uniform(-70, -25, 40))
    with dask.config.set(scheduler="synchronous"):
        catalogue = lsdb.from_dataframe(objects, lowest_order=1, highest_order=1, margin_threshold=None)
        catalogue.write_catalog(tmp_path / "survey", as_collection=False)
        lcembed.embed_files(tmp_path / "survey", tmp_path / "embedded", bolt, **OPTIONS)
        lcembed.classify(classifier, tmp_path / "survey", tmp_path / "of-curves", model=bolt)
        lcembed.classify(classifier, tmp_path / "embedded", tmp_path / "of-table")
        for name in ("of-curves", "of-table"):
            assert answers(lsdb.open_catalog(tmp_path / name).compute()) == answers(lcembed.classify(classifier, table))
