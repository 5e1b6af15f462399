"""Large tables and their curves, and the peer's search of them."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

# As Chronos-Bolt tiny's embeddings, and as a row group of `lcembed embed`.
WIDTH, GROUP_ROWS = 256, 8192
KINDS, FACTORS, POINTS = 12, 16, 200
FIRST_ID = 10**17


def _period(ids: NDArray[np.int64]) -> NDArray[np.float64]:
    return 0.3 * (1 + ids % KINDS) + ids % 1009 / 1009


def _write(path: Path, blocks: Iterator[pa.Table]) -> None:
    first = next(blocks)
    with pq.ParquetWriter(path, first.schema, compression="none", use_dictionary=False) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block)


def _id_blocks(objects: int) -> Iterator[NDArray[np.int64]]:
    return (FIRST_ID + np.arange(first, min(first + GROUP_ROWS, objects)) for first in range(0, objects, GROUP_ROWS))


def write_table(path: Path, objects: int, seed: int, with_scalars: bool = False) -> None:
    """Overlapping kinds that vary along a few directions, with noise in all."""
    shared, own = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = shared.standard_normal((KINDS, FACTORS), np.float32)
    directions = shared.standard_normal((FACTORS, WIDTH), np.float32)

    def block(ids: NDArray[np.int64]) -> pa.Table:
        factors = centres[ids % KINDS] + own.standard_normal((len(ids), FACTORS), np.float32)
        vectors = factors @ directions + own.random((len(ids), WIDTH), np.float32)
        columns = {"id": ids, "band": pa.repeat("V", len(ids)), "status": pa.repeat("ok", len(ids))}
        columns["n_used"] = np.full(len(ids), POINTS, np.int32)
        columns["embedding"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), WIDTH)
        if with_scalars:
            columns |= {"period": _period(ids), "f_amplitude": own.uniform(0.1, 1, len(ids)), "kind": ids % KINDS}
        return pa.table(columns)

    _write(path, map(block, _id_blocks(objects)))


def write_curves(path: Path, objects: int) -> None:
    random = np.random.default_rng(2)

    def block(ids: NDArray[np.int64]) -> pa.Table:
        ids = np.repeat(ids, POINTS)
        mjd = random.uniform(58_000, 60_000, len(ids))
        mag = 17 + 0.3 * np.sin(2 * np.pi * mjd / _period(ids)) + random.normal(0, 0.05, len(ids))
        return pa.table({"id": ids, "mjd": mjd, "band": pa.repeat("V", len(ids)), "mag": mag})

    _write(path, map(block, _id_blocks(objects)))


def search_with_faiss(
    table: Path, queries: Path, found: Path, k: int, threads: int
) -> tuple[dict[str, Any], float, float]:
    """Its wall and processor times, the share of the neighbours in `found` that it finds, and the largest error."""
    import faiss

    def vectors(path: Path) -> Iterator[NDArray[np.float32]]:
        for batch in pq.ParquetFile(path).iter_batches(GROUP_ROWS, columns=["embedding"], use_threads=False):
            yield batch["embedding"].values.to_numpy().reshape(-1, WIDTH)

    def now() -> NDArray[np.float64]:
        return np.array([time.perf_counter(), time.process_time()])

    faiss.omp_set_num_threads(threads)
    start, index = now(), faiss.IndexFlatL2(WIDTH)
    for block in vectors(table):
        index.add(block)
    asked = np.concatenate(list(vectors(queries)))
    loaded = now()
    squares, rows = index.search(asked, k)
    end = now()

    ours = pq.read_table(found)
    our_rows = ours["neighbour"].to_numpy().reshape(-1, k) - FIRST_ID
    same = np.mean([np.isin(mine, theirs) for mine, theirs in zip(our_rows, rows, strict=True)])
    error = np.abs(ours["distance"].to_numpy().reshape(-1, k) / np.sqrt(squares) - 1).max()
    return {"FAISS, from the file": end - start, "FAISS, its search alone": end - loaded}, float(same), float(error)
