"""One query, and `outliers`, from Python on a table in memory, beside FAISS's exact search."""

import time
from collections.abc import Callable
from pathlib import Path

import faiss
import lcembed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .simulated import FIRST_ID, WIDTH, write_table

K, OUTLIER_K, OUTLIER_SAMPLE, ROUNDS = 10, 50, 10_000, 15


def fastest(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The least wall time of each call, in seconds. The calls take turns, so they share any noise."""
    times = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name] = min(times[name], time.perf_counter() - start)
    return times


def show(times: dict[str, float]) -> None:
    for name, seconds in times.items():
        print(f"{name:44} {1e3 * seconds:10.2f} ms {seconds / times['FAISS']:6.2f} times FAISS's", flush=True)


def as_plain_table(rows: pa.Table, folder: Path) -> pa.Table:
    """The rows with the recipe of a plain table, so that the trend with the number of points is fitted and removed."""
    curve = {"id": [1] * 20, "time": np.arange(20.0), "mag": np.sin(np.arange(20.0))}
    pq.write_table(pa.table(curve), folder / "curve.parquet")
    lcembed.embed_files(folder / "curve.parquet", folder / "one.parquet", quiet=True)
    points = pa.array(np.random.default_rng(0).integers(20, 500, len(rows), np.int32))
    rows = rows.set_column(rows.schema.get_field_index("n_used"), "n_used", points)
    return rows.replace_schema_metadata(lcembed.read_embeddings(folder / "one.parquet").metadata)


def report(folder: Path, objects: int, threads: int) -> None:
    write_table(folder / "table.parquet", objects, 0)
    rows = pq.read_table(folder / "table.parquet").combine_chunks()
    vectors = rows["embedding"].chunk(0).values.to_numpy().reshape(-1, WIDTH)
    own, plain = rows.select(["id", "embedding"]), as_plain_table(rows, folder)
    faiss.omp_set_num_threads(threads)
    flat, sampled = faiss.IndexFlatL2(WIDTH), faiss.IndexFlatL2(WIDTH)
    flat.add(vectors)
    sampled.add(vectors[:OUTLIER_SAMPLE])
    index = lcembed.Index(own, threads=threads, quiet=True)
    if list(index.similar(FIRST_ID + 7, quiet=True)["neighbour"] - FIRST_ID) != list(
        flat.search(vectors[7:8], K + 1)[1][0, 1:]
    ):
        raise SystemExit("the neighbours are not FAISS's")

    print(f"One query on {objects} rows, on {threads} thread(s)")
    queries: dict[str, Callable[[], object]] = {
        "FAISS": lambda: flat.search(vectors[7:8], K + 1),
        "an open Index": lambda: index.similar(FIRST_ID + 7, quiet=True),
        "one call, on your own vectors": lambda: lcembed.similar(own, FIRST_ID + 7, threads=threads, quiet=True),
        "one call, on a plain table of lcembed's": lambda: lcembed.similar(
            plain, FIRST_ID + 7, threads=threads, quiet=True
        ),
    }
    show(fastest(queries, ROUNDS))
    print(f"Each row's neighbour {OUTLIER_K} among {OUTLIER_SAMPLE}")
    outliers: dict[str, Callable[[], object]] = {
        "FAISS": lambda: sampled.search(vectors, OUTLIER_K + 1),
        "outliers": lambda: lcembed.outliers(own, threads=threads, quiet=True),
    }
    show(fastest(outliers, 1))
