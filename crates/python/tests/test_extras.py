"""Dask, LSDB and scikit-learn."""

import os
import pickle
import signal
import threading

import dask.dataframe
import distributed
import lcembed.dask
import lsdb
import nested_pandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn.base
from lcembed.sklearn import EmbeddingTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from wheel_support import COLUMNS, arguments, run_command, simulated_stars


def rows(table):
    return sorted(pa.table(table).select(COLUMNS).to_pylist(), key=lambda row: (row["id"], row["band"]))


@pytest.fixture(scope="module")
def hats(tmp_path_factory):
    """131 stars with nested curves, in enough pixels that each of two workers gets several."""
    flat, random = simulated_stars(131, "gr", 8), np.random.default_rng(1)
    objects = nested_pandas.NestedFrame.from_flat(flat, base_columns=[], on="id", name="lc").reset_index()
    objects = objects.assign(ra=random.uniform(280, 350, 131), dec=random.uniform(-70, -25, 131))
    path = tmp_path_factory.mktemp("catalogue") / "sky"
    lsdb.from_dataframe(objects, lowest_order=2, highest_order=2, margin_threshold=None).write_catalog(path)
    return path


@pytest.fixture(scope="module")
def hats_rows(bolt_file, hats, tmp_path_factory):
    path = tmp_path_factory.mktemp("hats") / "out.parquet"
    run_command("embed", hats, "-o", path, "--threads", 1, "--weights", bolt_file)
    return rows(pq.read_table(path))


def test_a_cluster_that_loses_a_worker_gives_the_commands_embeddings(bolt_file, hats, hats_rows, tmp_path):
    def die_once(partition, marker=tmp_path / "killed"):
        """Kills the first worker that is to embed a partition after it has embedded one."""
        import lcembed._weights

        if lcembed._weights._held:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return partition
            os.kill(os.getpid(), signal.SIGKILL)
        return partition

    def loads_and_threads():
        import lcembed._weights

        return [weights.threads for weights in lcembed._weights._loaded]

    model = lcembed.ChronosBolt.from_file(bolt_file, size="tiny", threads=8)
    catalogue = lsdb.open_catalog(hats)
    embedded = lcembed.dask.embed(model, catalogue.map_partitions(die_once, meta=catalogue.meta))
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        frame = embedded.compute()
        loads = list(client.run(loads_and_threads).values())
    assert (tmp_path / "killed").exists()
    assert rows(pd.DataFrame(frame)) == hats_rows and frame["id"].nunique() == 131
    assert [1] in loads and all(load in ([], [1]) for load in loads)
    assert frame.dtypes.to_dict() == embedded.dtypes.to_dict()


def test_a_catalogue_stays_a_catalogue(bolt, hats, hats_rows, tmp_path):
    catalogue = lsdb.open_catalog(hats)
    embedded = lcembed.dask.embed(bolt, catalogue, bands=["g", "r"], wide=True)
    assert embedded.get_healpix_pixels() == catalogue.get_healpix_pixels()
    cone = {"ra": 300, "dec": -40, "radius_arcsec": 8 * 3600}
    with dask.config.set(scheduler="synchronous"):
        near, expected = embedded.cone_search(**cone).compute(), catalogue.cone_search(**cone).compute()
    assert near["id"].tolist() == expected["id"].tolist() and 0 < len(near) < 131
    assert near.index.tolist() == expected.index.tolist()
    first = {row["band"]: row["embedding"] for row in hats_rows if row["id"] == near["id"].iloc[0]}
    assert list(near["embedding"].iloc[0]) == first["g"] + first["r"]


def test_a_dataframe_is_lazy_and_its_objects_are_gathered(bolt, stars):
    read = threading.Event()

    def note(partition):
        read.set()
        return partition

    note.__dask_tokenize__ = lambda: "note"
    # A list that is no light curve does not make the table nested.
    tags = pd.array([[1]] * len(stars), pd.ArrowDtype(pa.list_(pa.int64())))
    frame = dask.dataframe.from_pandas(stars.assign(tags=tags), npartitions=5)
    embedded = lcembed.dask.embed(bolt, frame.map_partitions(note, meta=frame._meta))
    assert not read.is_set()
    result = embedded.compute(scheduler="threads", num_workers=2)
    assert rows(result) == rows(bolt.embed_batch(stars))
    assert result.dtypes.to_dict() == embedded.dtypes.to_dict()
    assert embedded.dtypes["embedding"] == pd.ArrowDtype(pa.list_(pa.float32(), 256))


def test_a_dataframe_indexed_by_text_ids(bolt, stars):
    named = stars.assign(id=stars["id"].astype(str)).set_index("id")
    embedded = lcembed.dask.embed(bolt, dask.dataframe.from_pandas(named, npartitions=3))
    assert rows(embedded.compute(scheduler="synchronous")) == rows(bolt.embed_batch(named))


def test_what_partitions_cannot_settle_is_refused(bolt, stars):
    frame = dask.dataframe.from_pandas(stars, npartitions=2)
    with pytest.raises(ValueError, match="name one with `id`"):
        lcembed.dask.embed(bolt, frame.drop(columns="id"))
    with pytest.raises(ValueError, match="needs the list of `bands`"):
        lcembed.dask.embed(bolt, frame, wide=True)
    with pytest.raises(TypeError, match="embed_batch"):
        lcembed.dask.embed(bolt, stars)


def test_the_transformer_takes_lists_and_nested_tables(astromer, bolt):
    curves = [tuple(arguments("astromer1", (30,), seed)) for seed in range(4)]
    expected = [astromer(*curve)[0, 0, 0] for curve in curves]
    mappings = [{"time": time, "mag": mag} for time, mag in curves]
    # Rows stay apart even where their ids repeat, as in a bootstrap sample.
    table = pd.DataFrame(mappings).assign(id=7)
    for given in (curves, mappings, table, pa.table(table)):
        np.testing.assert_array_equal(EmbeddingTransformer(astromer).transform(given), expected)
    mags = np.array([mag for _, mag in curves])
    np.testing.assert_array_equal(EmbeddingTransformer(bolt).transform(mags), [bolt(mag)[0, 0, 0] for mag in mags])


def test_the_transformer_in_a_pipeline(bolt, stars):
    objects = stars.groupby("id").agg(list)
    transformer = EmbeddingTransformer(bolt, bands=["g", "r"])
    pipeline = sklearn.base.clone(make_pipeline(transformer, LogisticRegression())).fit(objects, np.arange(12) % 2)
    assert pickle.loads(pickle.dumps(pipeline)).score(objects, np.arange(12) % 2) == 1
    features = transformer.set_output(transform="pandas").fit_transform(objects)
    assert features.shape == (12, 512) and features.index.equals(objects.index)
    with pytest.raises(ValueError, match="12 curves gave 60 embeddings"):
        EmbeddingTransformer(bolt).transform(objects)


def test_the_transformer_never_hides_a_failure(bolt):
    curves = [[1.0, 2.0, 4.0], [3.0, 3.0]]
    with pytest.raises(ValueError, match="curve 1 has the status constant"):
        EmbeddingTransformer(bolt).transform(curves)
    assert np.isnan(EmbeddingTransformer(bolt, failures="nan").transform(curves)).all(axis=1).tolist() == [False, True]
