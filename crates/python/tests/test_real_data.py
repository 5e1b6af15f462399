"""Real stars and real weights: `pytest -m real_data`."""

import pickle

import lcembed
import numpy as np
import onnx
import pandas as pd
import pytest
from parity.models import MODELS
from parity.oracle import Session
from parity.runnable import published_weights, runnable
from wheel_support import DATA, arguments, assert_same, our_model, peer_model

pytestmark = pytest.mark.real_data


@pytest.fixture(scope="module", params=["chronos-bolt-tiny", "astromer1"])
def both(request, tmp_path_factory):
    """Our model, the peer's, and the columns that they take."""
    name = request.param
    if name == "astromer1":
        path = DATA / "models/astromer1-macho.onnx"
        return our_model(name, path), peer_model(name, Session(str(path))), ["time", "mag"]
    path = tmp_path_factory.mktemp("published") / "bolt.onnx"
    onnx.save(runnable(MODELS[name], published_weights(MODELS[name])), path)
    return our_model(name, None), peer_model(name, Session(str(path))), ["mag"]


def assert_curves_agree(both, frame):
    ours, theirs, columns = both
    curves = frame.groupby(["id", "band"])
    assert len(curves) >= 9
    for _, curve in curves:
        arrays = curve.sort_values("time", kind="stable")[columns].to_numpy().T
        assert_same(ours(*arrays), theirs(*arrays))


def test_rr_lyrae_stars_give_the_peers_numbers(both):
    stars = pd.read_parquet(DATA / "curves/rrlyrae.parquet")
    is_picked = stars["id"].isin(stars["id"].unique()[:12]) & stars["band"].isin(["g", "z"])
    assert_curves_agree(both, stars[is_picked & (stars["mag"] < 90)])


def test_the_reported_curves_give_the_peers_numbers(both):
    assert_curves_agree(both, pd.read_csv(DATA / "curves/reported.csv"))


def test_a_model_without_a_session_loads_the_published_weights_on_its_first_call(published_bolt):
    (mag,) = arguments("chronos-bolt-tiny", (37,))
    model = lcembed.ChronosBolt(None, size="tiny", threads=1)
    copy = pickle.loads(pickle.dumps(model))
    assert model.session.sha256 == ""
    np.testing.assert_array_equal(model(mag), published_bolt(mag))
    assert model.session.sha256 == copy.weights_sha256 == MODELS["chronos-bolt-tiny"].sha256


def test_the_main_job(tmp_path):
    summary = lcembed.embed_files(DATA / "curves/rrlyrae.parquet", tmp_path / "out.parquet")
    assert summary.statuses == {"ok": 2415}
    assert np.isfinite(lcembed.read_embeddings(tmp_path / "out.parquet").to_numpy()).all()
