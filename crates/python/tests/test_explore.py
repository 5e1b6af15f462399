"""Neighbours, outliers and the map from Python, against scikit-learn's neighbours and the command."""

import io

import lcembed
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.neighbors import NearestNeighbors
from wheel_support import run_command, simulated_stars

VECTORS = np.random.default_rng(0).normal(size=(400, 21)).astype(np.float32)


@pytest.fixture(scope="module")
def curves():
    return simulated_stars(8, "gr", 30)


@pytest.fixture(scope="module")
def table(bolt, curves):
    return bolt.embed_batch(curves, period="auto", view="time,phase", features=True, quiet=True)


def test_neighbours_of_an_array_are_those_of_scikit_learn():
    found = lcembed.similar(VECTORS, k=5)
    distances, rows = NearestNeighbors(n_neighbors=5).fit(VECTORS).kneighbors()
    assert found.column_names == ["id", "neighbour", "rank", "distance"]
    np.testing.assert_array_equal(found["neighbour"].reshape(-1, 5), rows)
    np.testing.assert_allclose(found["distance"].reshape(-1, 5), distances, rtol=1e-5)
    np.testing.assert_array_equal(lcembed.similar(VECTORS, np.array([3, 7]), k=5)["neighbour"], rows[[3, 7]].ravel())
    np.testing.assert_array_equal(lcembed.similar(VECTORS, query=VECTORS[9], k=3)["neighbour"], [9, *rows[9, :2]])


def test_outliers_of_an_array_are_furthest_from_their_neighbours():
    distances, _ = NearestNeighbors(n_neighbors=50).fit(VECTORS).kneighbors()
    found = lcembed.outliers(VECTORS.astype(np.float64))
    np.testing.assert_allclose(found["distance"], distances[found["id"], -1], rtol=1e-5)
    np.testing.assert_array_equal(found["id"][:20], np.argsort(-distances[:, -1])[:20])


def test_an_index_answers_as_a_single_call_does(bolt, table, curves):
    index = lcembed.Index(VECTORS)
    assert len(index) == 400
    for question in ({"id": 3}, {"id": [7, 3], "k": 2}, {"query": VECTORS[:5]}, {}):
        assert index.similar(**question).to_arrow() == lcembed.similar(VECTORS, **question).to_arrow()
    found = lcembed.Index(table).similar(query=curves[curves["id"] == 1003], model=bolt, k=1)
    assert (found["neighbour"][0], found["distance"][0]) == (1003, 0)


def test_arrays_take_ids_periods_and_labels_and_rows_of_nan_count_by_their_period():
    vectors, periods = VECTORS[:30].copy(), np.arange(1.0, 31)
    vectors[4], periods[20] = np.nan, periods[3]
    given = {"id": [f"star {row}" for row in range(30)], "embedding": vectors, "period": periods}
    assert lcembed.similar(given, "star 3", k=1, weigh={"time": 0})["neighbour"][0] == "star 20"
    assert sorted(lcembed.outliers(given)["id"]) == sorted(given["id"])
    assert "star 4" not in lcembed.outliers(given, weigh={"period": 0})["id"]
    found = lcembed.outliers(given | {"class": np.arange(30)})
    assert [f"star {label}" for label in found["class"]] == list(found["id"])


def test_a_table_in_memory_its_file_and_the_command_agree(table, tmp_path):
    table.to_parquet(tmp_path / "table.parquet")
    for name, arguments in {"similar": ["--all"], "outliers": []}.items():
        function = getattr(lcembed, name)
        run_command(name, tmp_path / "table.parquet", *arguments, "-k", 3, "-o", tmp_path / "out.parquet")
        expected = pq.read_table(tmp_path / "out.parquet").to_pylist()
        assert function(table, k=3).to_arrow().to_pylist() == expected
        assert function(tmp_path / "table.parquet", k=3).to_arrow().to_pylist() == expected


def test_a_table_that_pandas_saved_is_searched_but_cannot_embed_a_query(bolt, curves, tmp_path):
    plain = bolt.embed_batch(curves, quiet=True)
    pd.DataFrame(plain.to_arrow().to_pydict()).to_parquet(tmp_path / "copy.parquet")
    assert lcembed.similar(tmp_path / "copy.parquet", k=2).to_arrow() == lcembed.similar(plain, k=2).to_arrow()
    with pytest.raises(ValueError, match="does not record how it was made"):
        lcembed.similar(tmp_path / "copy.parquet", query=curves)


def test_new_curves_are_embedded_by_the_tables_recipe(table, curves, bolt, bolt_file, tmp_path):
    new = curves[curves["id"] == 1005].assign(id=1)
    new.rename(columns={"id": "which", "mag": "brightness"}).to_csv(tmp_path / "new.csv", index=False)
    columns = {"id_column": "which", "mag": "brightness", "error": "magerr"}
    from_file = {"query": tmp_path / "new.csv", "weights": bolt_file, **columns}
    for arguments in ({"query": new, "model": bolt}, from_file):
        found = lcembed.similar(table, k=2, **arguments)
        assert (found["id"][0], found["neighbour"][0]) == (1, 1005)
        assert found["distance"][0] < 1e-3 * found["distance"][1]


def test_flux_is_not_compared_with_magnitudes(table, curves, bolt):
    flux = curves.assign(flux=10 ** (-0.4 * curves["mag"])).drop(columns=["mag", "magerr"])
    with pytest.raises(ValueError, match="made from flux, not magnitudes"):
        lcembed.similar(table, query=flux, model=bolt, quiet=True)


def test_a_leak_is_a_warning():
    with pytest.warns(UserWarning, match='follow the number of points.*`view`="shape"'):
        lcembed.similar({"embedding": VECTORS[:, :2], "n_used": (100 + 20 * VECTORS[:, 0]).astype(int)}, 0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lcembed.similar(VECTORS, 400), ValueError, 'no object "400"'),
        (lambda: lcembed.similar(VECTORS, k=-1), ValueError, "`k` must be at least 1"),
        (lambda: lcembed.similar(VECTORS, 1, query=VECTORS), ValueError, "either"),
        (lambda: lcembed.similar(VECTORS, query=VECTORS[:, :3]), ValueError, "3 numbers, not 21"),
        (lambda: lcembed.similar(VECTORS, n=3), TypeError, "`n` is an option only"),
        (lambda: lcembed.similar(VECTORS[0]), TypeError, r"\(n, D\) array"),
        (lambda: lcembed.outliers(VECTORS[:0]), ValueError, "no embeddings"),
        (lambda: lcembed.outliers(VECTORS, weigh={"period": -1}), ValueError, "`weigh`.*NAME=WEIGHT"),
        (lambda: lcembed.outliers({"id": [1, 2]}), ValueError, 'no column "embedding"'),
        (lambda: lcembed.outliers("no such file.parquet"), FileNotFoundError, "no such file"),
        (lambda: lcembed.map(VECTORS, colour="class"), ValueError, 'no column "class"'),
        (lambda: lcembed.map(VECTORS, VECTORS), TypeError, "paths or a table"),
    ],
)
def test_bad_calls_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_progress_is_reported_and_can_stop_the_work():
    def stop(fraction, rows):
        assert 0 <= fraction <= 1 and rows == len(VECTORS)
        raise io.UnsupportedOperation

    with pytest.raises(io.UnsupportedOperation):
        lcembed.outliers(VECTORS, progress=stop)


def test_the_map_is_saved_as_the_command_writes_it(table, curves, tmp_path):
    table.to_parquet(tmp_path / "table.parquet")
    curves.to_csv(tmp_path / "curves.csv", index=False)
    paths = [tmp_path / "table.parquet", "--curves", tmp_path / "curves.csv", "-o", tmp_path / "command.html"]
    run_command("map", *paths, "--threads", 1)
    drawn = lcembed.map(tmp_path / "table.parquet", curves, threads=1)
    drawn.save(tmp_path / "python.html")
    assert (tmp_path / "python.html").read_bytes() == (tmp_path / "command.html").read_bytes()
    assert list(drawn.places["id"]) == list(range(1000, 1008)) and np.ptp(drawn.places["x"]) > 0.1
