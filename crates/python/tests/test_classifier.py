"""The stacked classifier and `evaluate`."""

import pickle

import dask
import dask.dataframe
import lcembed.dask
import lsdb
import nested_pandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lcembed.sklearn import StackedClassifier, evaluate
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from wheel_support import period_of, simulated_stars


def small(**parameters):
    return StackedClassifier(forest=RandomForestClassifier(20, random_state=0), **parameters)


def made_up(count=120, seed=0):
    """Four classes: the period tells a from b, and only the embedding tells 0 from 1."""
    random = np.random.default_rng(seed)
    is_slow, is_odd = np.arange(count) % 2, np.arange(count) // 2 % 2
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "embedding": list((random.normal(size=(count, 40)) + is_odd[:, None]).astype(np.float32)),
            "period": 1 + is_slow + random.normal(0, 0.05, count),
            "f_std": random.normal(size=count),
            "class": ["ab"[slow] + str(odd) for slow, odd in zip(is_slow, is_odd, strict=True)],
        }
    )


def test_evaluate_shows_what_the_network_adds(capsys):
    steps = []
    result = evaluate(made_up(), "class", small(), progress=lambda fraction, count: steps.append(fraction))
    assert result.with_network > 0.95 and 0.3 < result.without_network < 0.7 and 0.3 < result.network_alone < 0.7
    assert 0.02 < result.gain_error < 0.08 and (result.objects, result.classes) == (120, 4)
    assert f"without the network  {result.without_network:.3f}" in capsys.readouterr().out
    assert steps == [0.2, 0.4, 0.6, 0.8, 1.0]


def test_a_useless_embedding_does_not_drown_the_period():
    table = made_up().assign(embedding=list(np.random.default_rng(1).normal(size=(120, 500))))
    assert evaluate(table, table["class"].str[0], small(), folds=3, quiet=True).with_network > 0.95


def test_an_objects_bands_do_not_give_each_other_away():
    table = made_up(90).assign(**{"class": np.random.default_rng(2).choice(["x", "y"], 90)})
    bands = pd.concat([table] * 3)
    assert evaluate(bands, "class", small(), quiet=True).with_network < 0.65
    assert evaluate(bands.drop(columns="id"), "class", small(), quiet=True).with_network > 0.75


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.to_pandas(),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame,
    ],
)
def test_nulls_in_any_library(convert):
    frame = made_up().astype({"class": object})
    frame.loc[[0, 1], "embedding"] = None
    frame.loc[[1, 2], "period"] = frame.loc[1, "f_std"] = np.nan
    frame.loc[3, "class"] = None
    table = pa.Table.from_pandas(frame)
    table = convert(table.set_column(1, "embedding", table["embedding"].cast(pa.list_(pa.float32(), 40))))
    classifier = pickle.loads(pickle.dumps(small().fit(table, "class")))
    assert classifier.classes_.tolist() == ["a0", "a1", "b0", "b1"] and classifier.scalars_ == ["period", "f_std"]
    classified = classifier.classify(table)
    assert classified["predicted_class"][0][0] == "a" and classified["predicted_class"][2][1] == "1"
    assert np.flatnonzero(classified["predicted_class"].isna()).tolist() == [1] and "embedding" not in classified
    assert classifier.score(made_up(seed=1), made_up()["class"]) > 0.95
    assert evaluate(table, "class", small(), folds=2, quiet=True).rows_left_out == 2
    with pytest.raises(ValueError, match="row 1 has no embedding and no scalar"):
        classifier.predict(table)


def test_scikit_learns_tools_whole_numbers_and_rare_classes():
    table = made_up()
    labels = np.arange(120) % 4
    assert cross_val_score(small(), table, labels, cv=2).min() > 0.9
    labels[0] = 9
    classifier = small().fit(table, labels)
    assert classifier.predict(table).dtype.kind == "i" and classifier.predict_proba(table).shape == (120, 5)
    assert evaluate(table, labels, small(), folds=2, quiet=True).classes == 5


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_what_cannot_be_learnt_or_classed_is_refused():
    table = made_up()
    fitted = small().fit(table, "class")
    wider = table.assign(embedding=[np.tile(row, 2) for row in table["embedding"]])
    for call, words in [
        (lambda: small().fit(table[["embedding", "class"]], "class"), "features=True"),
        (lambda: small().fit(table, "kind"), "no column 'kind'"),
        (lambda: small().fit(table, ["a", "b"]), "120 rows"),
        (lambda: small().fit(table, ["a"] * 120), "fewer than two classes"),
        (lambda: small().fit(table, np.arange(120)), "no class has two objects"),
        (lambda: small(scalars=["class"]).fit(table, table["class"]), "does not hold numbers"),
        (lambda: fitted.predict(table.drop(columns="f_std")), "lacks f_std"),
        (lambda: fitted.predict(wider), "80 values, not 40"),
        (lambda: fitted.classify(table.assign(probability=1)), "'probability' already"),
        (lambda: evaluate(table, "class", folds=1), "2 or more"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(TypeError, match="no named columns"):
        fitted.predict(np.zeros((3, 42)))


def test_a_table_of_another_recipe_is_refused(bolt, stars):
    options = {"features": True, "bands": ["g", "r"], "wide": True, "reduction": "end"}
    table = bolt.embed_batch(stars, **options)
    classifier, plain = (small(network=network).fit(table, table["id"] % 2) for network in (True, False))
    fluxes = stars.rename(columns={"mag": "flux", "magerr": "fluxerr"})
    for other, words in [
        ({"view": "phase"}, "`view`"),
        ({"data": fluxes}, "made from flux, not magnitudes"),
        ({"bands": ["r", "g"]}, "`bands`"),
        ({"reduction": "middle"}, 'embed it with `reduction`="end"'),
    ]:
        unlike = bolt.embed_batch(other.pop("data", stars), **options | other)
        for held in (unlike, unlike.to_arrow()):
            with pytest.raises(ValueError, match=words):
                classifier.classify(held)
    assert len(plain.classify(unlike)) == len(table)


def test_a_dataframe_and_a_catalogue_are_classified_lazily(bolt):
    flat, random = simulated_stars(24, "gr", 25), np.random.default_rng(1)
    options = {"view": ["time", "phase"], "features": True, "bands": ["g", "r"], "wide": True}
    table = bolt.embed_batch(flat, **options)
    # A few of these shapes are those of half a binary's orbit.
    assert set(np.round(table["period"] / period_of(table["id"]), 2)) == {1, 2}
    classifier = small().fit(table, np.where(table["id"] < 1012, "fast", "slow"))
    expected = classifier.classify(table).set_index("id")[["predicted_class", "probability"]]
    assert expected["predicted_class"].tolist() == ["fast"] * 12 + ["slow"] * 12

    objects = nested_pandas.NestedFrame.from_flat(flat, base_columns=[], on="id", name="lc").reset_index()
    objects = objects.assign(ra=random.uniform(280, 350, 24), dec=random.uniform(-70, -25, 24))
    catalogue = lsdb.from_dataframe(objects, lowest_order=1, highest_order=1, margin_threshold=None)
    for data in (catalogue, dask.dataframe.from_pandas(flat, npartitions=3)):
        classified = classifier.classify(lcembed.dask.embed(bolt, data, **options))
        assert type(classified) is type(data) and classified.npartitions > 1
        with dask.config.set(scheduler="synchronous"):
            found = pd.DataFrame(classified.compute()).set_index("id").sort_index()
        assert found[expected.columns].to_numpy().tolist() == expected.to_numpy().tolist()
