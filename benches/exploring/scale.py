"""Speed and memory on large simulated tables."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from .command import lcembed

QUERIES = 1000
K = 10
# Measuring a million objects against the default sample takes minutes, and the sample's size does not depend on theirs.
OUTLIER_SAMPLE = 1000


def _call(name: str, *arguments: object) -> Any:
    from . import simulated

    return getattr(simulated, name)(*arguments)


def apart(name: str, *arguments: object) -> Any:
    """Calls a function of `simulated` in a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_call, name, *arguments).result()


def report_search(folder: Path, objects: int, threads: int) -> None:
    table, queries, found = folder / "table.parquet", folder / "queries.parquet", folder / "found.parquet"
    apart("write_table", queries, QUERIES, 1)
    print(f"{'':28} {'rows':>9} {'seconds':>8} {'processor':>10} {'peak MB':>8}")
    for rows in (objects // 10, objects):
        apart("write_table", table, rows, 0)
        costs = {
            "outliers": lcembed("outliers", table, "--sample", OUTLIER_SAMPLE, "--threads", threads, "-o", found),
            "similar": lcembed("similar", table, "--query", queries, "-k", K, "--threads", threads, "-o", found),
        }
        for name, cost in costs.items():
            print(f"{name:28} {rows:9} {cost[0]:8.2f} {cost[1]:10.2f} {cost[2]:8.0f}", flush=True)

    times, same, error = apart("search_with_faiss", table, queries, found, K, threads)
    for name, (seconds, processor) in times.items():
        speed = processor / costs["similar"].processor_seconds
        print(
            f"{name:28} {objects:9} {seconds:8.2f} {processor:10.2f}   {speed:.2f} times the processor time of similar"
        )
    print(f"{same:.2%} of the neighbours are FAISS's; the distances differ by at most {error:.1e}")


def report_map(folder: Path, objects: int, threads: int) -> None:
    table, curves, page = folder / "table.parquet", folder / "curves.parquet", folder / "map.html"
    apart("write_table", table, objects, 0, True)
    apart("write_curves", curves, objects)
    cost = lcembed("map", table, "--curves", curves, "--colour", "kind", "--threads", threads, "-o", page)
    print(
        f"the map of {objects} objects has {page.stat().st_size / 1e6:.1f} MB, and took {cost.seconds:.0f} s on "
        f"{threads} threads, {cost.processor_seconds:.0f} s of processor time and {cost.peak_megabytes:.0f} MB"
    )
