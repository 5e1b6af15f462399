"""PYTHONPATH=benches python -m ways_in [--only PATTERN] [--curves 10,10000]

Every case runs on one thread, at each size. A figure is the best of a few runs, which take turns, with the files in the
page cache. It needs the package, the pins of tests/requirements/ci*.txt, and the weights of Chronos-Bolt.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# A shorter run is repeated for this long, and its mean counts.
LEAST_SECONDS = 0.1


def seconds(work: Callable[[], object]) -> float:
    start, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < LEAST_SECONDS:
        work()
        calls += 1
    return spent / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument("--curves", default="10,10000", help="the sizes; tables of embeddings have ten times as many")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    # The peers read these as they are imported.
    os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    from . import calls, commands, readers

    sizes = [int(size) for size in arguments.curves.split(",")]
    cases = [
        (name, size, make) for name, make in (readers.CASES | calls.CASES | commands.CASES).items() for size in sizes
    ]
    cases += [(name, 1, make) for name, make in (calls.OF_ONE_CURVE | commands.OF_ONE_CURVE).items()]
    print(f"{'':36}{'curves':>8}{'ours, ms':>10}{'peer, ms':>10}{'speed-up':>10}")
    for name, size, make in cases:
        if not re.search(arguments.only, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            case = make(Path(folder), size)
            times = [(seconds(case.ours), seconds(case.peer)) for _ in range(arguments.runs)]
        ours, peer = map(min, zip(*times, strict=True))
        print(f"{name:36}{size:8}{1e3 * ours:10.2f}{1e3 * peer:10.2f}{peer / ours:10.2f}  {case.peer_name}", flush=True)


if __name__ == "__main__":
    main()
