"""Peak memory and the share of reading and writing, for simulated catalogues of two sizes.

python benches/catalog.py [--curves 100000] [--threads 1] [--forms parquet,csv,scattered]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

BINARY = os.environ.get("LCEMBED_BIN", str(Path(__file__).parents[1] / "target/release/lcembed"))
BANDS = list("ugriz")
# As many as the median RR Lyrae curve of SDSS Stripe 82 has.
POINTS = 55
BLOCK_OBJECTS = 4000


def simulate(path: Path, curves: int, form: str) -> None:
    """A long table: grouped by object, or for `scattered`, with each night's observations of all objects together."""
    # Imported in a process of its own: a child's peak memory starts from its parent's.
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    objects, visits, draw = curves // len(BANDS), POINTS * len(BANDS), np.random.default_rng(0)

    def blocks() -> Iterator[pa.Table]:
        for first in range(0, objects * visits, BLOCK_OBJECTS * visits):
            rows = np.arange(first, min(first + BLOCK_OBJECTS * visits, objects * visits))
            star, visit = (rows % objects, rows // objects) if form == "scattered" else divmod(rows, visits)
            mjd = np.round(59000 + visit + draw.random(len(rows)), 6)
            mag = np.round(17 + 0.4 * np.sin(mjd * (9 + star % 7)) + draw.normal(0, 0.02, len(rows)), 3)
            band = pa.array(BANDS).take(visit % len(BANDS))
            yield pa.table(
                {"id": star * 7919, "mjd": mjd, "band": band, "mag": mag, "magerr": np.full(len(rows), 0.02)}
            )

    opener = pyarrow.csv.CSVWriter if form == "csv" else pyarrow.parquet.ParquetWriter
    with opener(path, next(blocks()).schema) as writer:
        for block in blocks():
            writer.write_table(block)


def embed(path: Path, *options: str) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen([BINARY, "embed", path, "-o", path.with_name("out.parquet"), "-q", *options])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("lcembed failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def io_share(path: Path) -> float:
    """The share of one thread's time that goes to grouping, reading and writing."""
    profile = ["--threads", "1", "--profile", str(path.with_name("trace.json"))]
    command = [BINARY, "embed", str(path), "-o", str(path.with_name("out.parquet")), *profile]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    rows = re.findall(r"^(load the model|group|read|embed|write) +\d+ +([\d.]+)", said, re.MULTILINE)
    stages = {name: float(milliseconds) for name, milliseconds in rows}
    return (stages["group"] + stages["read"] + stages["write"]) / sum(stages.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=100_000, help="the smaller size; the larger is ten times that")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--forms", default="parquet", help="any of parquet, csv and scattered")
    parser.add_argument("--memory", default="1G")
    arguments = parser.parse_args()
    print(f"{'input':10} {'curves':>9} {'seconds':>8} {'peak MB':>8} {'growth':>7} {'I/O share':>10}")
    for form in arguments.forms.split(","):
        smaller_peak = None
        for curves in (arguments.curves, 10 * arguments.curves):
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as simulator:
                path = Path(folder) / "curves"
                simulator.submit(simulate, path, curves, form).result()
                seconds, peak = embed(path, "--threads", arguments.threads, "--memory", arguments.memory)
                growth = f"{peak / smaller_peak - 1:.1%}" if smaller_peak else ""
                share = "" if smaller_peak else f"{io_share(path):.1%}"
            print(f"{form:10} {curves:9} {seconds:8.1f} {peak:8.0f} {growth:>7} {share:>10}", flush=True)
            smaller_peak = peak


if __name__ == "__main__":
    main()
