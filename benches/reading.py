"""Reading alone, as curves of 50 points a second: `lcembed inspect` on one and two threads, beside pyarrow.

python benches/reading.py [--curves N] [--forms parquet,csv,folder,scattered] [--baseline OTHER_LCEMBED]

pyarrow only decodes the same five columns, on one thread. It neither groups, cleans nor counts.
"2 apart" is two one-thread processes at once over one alone: the most that the machine gives a second thread.
Each figure is the best of a few runs, which take turns, with the files in the page cache.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from catalog import BINARY, Usage, measure, simulate


def bare_read(path: Path, form: str) -> Usage:
    import pyarrow.csv
    import pyarrow.parquet

    pyarrow.set_cpu_count(1)
    start, processor_start = time.perf_counter(), time.process_time()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if form == "csv":
            batches = pyarrow.csv.open_csv(file, pyarrow.csv.ReadOptions(use_threads=False))
        else:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(use_threads=False)
        for _ in batches:
            pass
    return Usage(time.perf_counter() - start, time.process_time() - processor_start, 0.0)


def side_by_side(command: list[str]) -> Usage:
    """The means of two copies of a command that run at once."""
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: measure(*command), range(2))
    return Usage(*((own + other) / 2 for own, other in zip(first, second, strict=True)))


def best_runs(form: str, curves: int, runs: int, baseline: str | None) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as python:
        path = Path(folder) / "curves"
        python.submit(simulate, path, curves, form).result()
        commands = {f"{threads}": [BINARY, "inspect", str(path), "--threads", f"{threads}"] for threads in (1, 2)}
        if baseline:
            commands["baseline"] = [baseline, "inspect", str(path)]
        rounds = []
        for _ in range(runs):
            usages = {name: measure(*command) for name, command in commands.items()}
            usages["apart"] = side_by_side(commands["1"])
            rounds.append(usages | {"pyarrow": python.submit(bare_read, path, form).result()})
    return {name: Usage(*map(min, zip(*(usages[name] for usages in rounds), strict=True))) for name in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--curves", type=int, default=600_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--forms", default="parquet,csv,folder,scattered", help="scattered is Parquet in time order")
    parser.add_argument("--baseline", help="another build, which is run without --threads")
    parser.add_argument("--processor-time", action="store_true", help="not the clock's, for a busy machine")
    arguments = parser.parse_args()
    curves, runs = arguments.curves, arguments.runs
    titles = ["1 thread", "2 threads", "2 / 1", "2 apart", "peak MB", "pyarrow"] + ["baseline", "1 / base"] * bool(
        arguments.baseline
    )
    print(f"{'input':10}" + "".join(f"{title:>11}" for title in titles))
    for form in arguments.forms.split(","):
        best = best_runs(form, curves, runs, arguments.baseline)
        rate = {
            name: curves / (usage.processor_seconds if arguments.processor_time else usage.seconds)
            for name, usage in best.items()
        }
        cells = [f"{rate['1']:,.0f}", f"{rate['2']:,.0f}", f"{rate['2'] / rate['1']:.2f}"]
        cells += [f"{2 * rate['apart'] / rate['1']:.2f}", f"{best['2'].peak_megabytes:.0f}", f"{rate['pyarrow']:,.0f}"]
        if arguments.baseline:
            cells += [f"{rate['baseline']:,.0f}", f"{rate['1'] / rate['baseline']:.2f}"]
        print(f"{form:10}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
