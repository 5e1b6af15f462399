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
from typing import NamedTuple

BINARY = os.environ.get("LCEMBED_BIN", str(Path(__file__).parents[1] / "target/release/lcembed"))
BANDS = list("ugriz")
# About as many as the median RR Lyrae curve of SDSS Stripe 82 has.
POINTS = 50
BLOCK_OBJECTS = 4000
FILE_OBJECTS = 500


def simulate(path: Path, curves: int, form: str) -> None:
    """A long table by object, as `parquet`, `csv` or a `folder` of Parquet files; or `scattered`, in time order."""
    # Imported in a process of its own: a child's peak memory starts from its parent's.
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    objects, visits, draw = curves // len(BANDS), POINTS * len(BANDS), np.random.default_rng(0)

    def blocks(size: int = BLOCK_OBJECTS) -> Iterator[pa.Table]:
        for first in range(0, objects * visits, size * visits):
            rows = np.arange(first, min(first + size * visits, objects * visits))
            star, visit = (rows % objects, rows // objects) if form == "scattered" else divmod(rows, visits)
            mjd = np.round(59000 + visit + draw.random(len(rows)), 6)
            mag = np.round(17 + 0.4 * np.sin(mjd * (9 + star % 7)) + draw.normal(0, 0.02, len(rows)), 3)
            band = pa.array(BANDS).take(visit % len(BANDS))
            yield pa.table(
                {"id": star * 7919, "mjd": mjd, "band": band, "mag": mag, "magerr": np.full(len(rows), 0.02)}
            )

    if form == "folder":
        path.mkdir()
        for number, block in enumerate(blocks(FILE_OBJECTS)):
            pyarrow.parquet.write_table(block, path / f"{number:05}.parquet")
        return
    opener = pyarrow.csv.CSVWriter if form == "csv" else pyarrow.parquet.ParquetWriter
    with opener(path, next(blocks()).schema) as writer:
        for block in blocks():
            writer.write_table(block)


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_megabytes: float


def measure(*command: str | Path) -> Usage:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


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
    parser.add_argument("--forms", default="parquet", help="any of parquet, csv, folder and scattered")
    parser.add_argument("--memory", default="256M")
    arguments = parser.parse_args()
    print(f"{'input':10} {'curves':>9} {'seconds':>8} {'peak MB':>8} {'growth':>7} {'I/O share':>10}")
    for form in arguments.forms.split(","):
        smaller_peak = None
        for curves in (arguments.curves, 10 * arguments.curves):
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as simulator:
                path = Path(folder) / "curves"
                simulator.submit(simulate, path, curves, form).result()
                options = ["-q", "--threads", arguments.threads, "--memory", arguments.memory]
                seconds, _, peak = measure(BINARY, "embed", path, "-o", path.with_name("out.parquet"), *options)
                growth = f"{peak / smaller_peak - 1:.1%}" if smaller_peak else ""
                share = "" if smaller_peak else f"{io_share(path):.1%}"
            print(f"{form:10} {curves:9} {seconds:8.1f} {peak:8.0f} {growth:>7} {share:>10}", flush=True)
            smaller_peak = peak


if __name__ == "__main__":
    main()
