"""Python's calls. Where no other program does the same, the peer is our own shortest way to that result."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import astropy.table
import lcembed
import numpy as np
import pandas
import polars
import pyarrow
import pyarrow.compute
import pyarrow.parquet
from lcembed.sklearn import EmbeddingTransformer
from ordinary_onnx import ort

from .case import Case, Cases, curves, each_curve, embeddings, model, named, stored

pyarrow.set_cpu_count(1)


def beside_arrow(call: Callable[[], object], count: int) -> Case:
    return Case(
        call, "our call on Arrow", partial(model().embed_batch, pyarrow.table(named(curves(count))), quiet=True)
    )


def batch_of(convert: Callable[[dict[str, Any]], object], _folder: Path, count: int) -> Case:
    return beside_arrow(partial(model().embed_batch, convert(named(curves(count))), quiet=True), count)


def records(columns: dict[str, Any]) -> object:
    return pyarrow.table(columns).to_pylist()


def batch_of_arrays(_folder: Path, count: int) -> Case:
    time, mag, _ = zip(*(curve.T.copy() for curve in each_curve(count)), strict=True)
    bands = [np.full(len(times), "g") for times in time]
    return beside_arrow(partial(model().embed_batch, time=time, mag=mag, band=bands, quiet=True), count)


def transformer(_folder: Path, count: int) -> Case:
    given = [{"time": curve[:, 0], "mag": curve[:, 1]} for curve in each_curve(count)]
    return beside_arrow(partial(EmbeddingTransformer(model(), options={"quiet": True}).transform, given), count)


def vectors(table: Any) -> object:
    return table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)


def reading(folder: Path, count: int) -> Case:
    path = stored(folder, count)
    return Case(
        lambda: lcembed.read_embeddings(path).to_numpy(), "pyarrow", lambda: vectors(pyarrow.parquet.read_table(path))
    )


def writing(folder: Path, count: int) -> Case:
    table, path = embeddings(count), folder / "table.parquet"
    peer = partial(
        pyarrow.parquet.write_table, table.to_arrow(), folder / "peer", use_dictionary=False, compression="none"
    )
    return Case(partial(table.to_parquet, path), "pyarrow", peer)


def on_result(ours: Callable[[Any], object], peer: Callable[[Any], object], _folder: Path, count: int) -> Case:
    return Case(partial(ours, embeddings(count)), "pyarrow", partial(peer, embeddings(count).to_arrow()))


def every_third(table: Any) -> Any:
    return np.arange(len(table)) % 3 == 0


def are_ok(table: Any) -> object:
    return pyarrow.compute.equal(table["status"], "ok").to_numpy()


def pickled(table: Any) -> object:
    return pickle.loads(pickle.dumps(table))


def classifying(folder: Path, count: int) -> Case:
    """The peer gets arrays that are ready, and gives no table."""
    table, classifier = embeddings(count), lcembed.train(embeddings(30), "class", threads=1)
    classifier.save(folder / "model.onnx")
    session = ort(folder / "model.onnx")
    arrays = {given.name: np.zeros((len(table), given.shape[1]), np.float32) for given in session.get_inputs()}
    peer = partial(session.run, None, arrays | {"embedding": table.to_numpy()})
    return Case(partial(lcembed.classify, classifier, table, threads=1, quiet=True), "ORT", peer)


def batch_of_one(_folder: Path, _count: int) -> Case:
    values = np.sin(np.arange(200.0)) + 17
    return Case(partial(model().embed_batch, mag=[values], quiet=True), "our single call", partial(model(), values))


CASES: Cases = {
    "embed_batch of pandas": partial(batch_of, pandas.DataFrame),
    "embed_batch of Polars": partial(batch_of, polars.DataFrame),
    "embed_batch of astropy": partial(batch_of, astropy.table.Table),
    "embed_batch of a dict": partial(batch_of, dict),
    "embed_batch of records": partial(batch_of, records),
    "embed_batch of arrays": batch_of_arrays,
    "EmbeddingTransformer": transformer,
    "read_embeddings": reading,
    "to_parquet": writing,
    "to_numpy": partial(on_result, lcembed.Embeddings.to_numpy, vectors),
    "table['id']": partial(on_result, lambda table: table["id"], lambda table: table["id"].to_numpy()),
    "table.ok": partial(on_result, lambda table: table.ok, are_ok),
    "table[mask]": partial(
        on_result, lambda table: table[every_third(table)], lambda table: table.filter(every_third(table))
    ),
    "table[:10]": partial(on_result, lambda table: table[:10], lambda table: table.take(np.arange(10))),
    "pickling a table": partial(on_result, pickled, pickled),
    "classify a table": classifying,
}
OF_ONE_CURVE: Cases = {"embed_batch of one curve": batch_of_one}
