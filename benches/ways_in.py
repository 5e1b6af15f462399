"""Every way into lcembed that is not one large table, on one thread, beside the fastest peer.

python benches/ways_in.py [--only PATTERN] [--files N] [--rows N]

The readers are timed as the whole command `lcembed inspect`, which also groups, cleans and counts. Their peers only
decode, in a process that has started already. Each figure is the best of a few runs, which take turns, with the files
in the page cache. It needs the package, fastavro, astropy, Polars and `light-curve`, and the weights of Chronos-Bolt.
"""

import argparse
import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from catalog import BINARY

POINTS = 60
# As many as a ZTF alert has for each detection.
ALERT_FIELDS = 100
OUR_FIRST_CURVE = """
import lcembed, numpy
lcembed.ChronosBolt.from_hf(size="base", threads=1)(numpy.sin(numpy.arange(200.0)))
"""
PEERS_FIRST_CURVE = """
import light_curve.embed, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
model = light_curve.embed.ChronosBolt(onnxruntime.InferenceSession({file!r}, options), size="base")
model(numpy.sin(numpy.arange(200.0)))
"""


class Case(NamedTuple):
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]


def curves(count: int) -> dict[str, Any]:
    """Rows in the order of their objects."""
    random, rows = np.random.default_rng(7), count * POINTS
    times = 58000 + np.sort(random.uniform(0, 900, (count, POINTS)), axis=1).ravel()
    values = {"mjd": times, "mag": random.normal(17, 0.3, rows), "magerr": random.uniform(0.01, 0.1, rows)}
    return {"id": np.repeat(np.arange(count), POINTS)} | {name: column.round(5) for name, column in values.items()}


def each_curve(count: int) -> Iterator[Any]:
    yield from np.column_stack(list(curves(count).values())[1:]).reshape(count, POINTS, 3)


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def reading(path: Path, peer_name: str, decode: Callable[[Path], object]) -> Case:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return Case(partial(run, BINARY, "inspect", path, "--threads", 1), peer_name, lambda: list(map(decode, files)))


def text_files(suffix: str, folder: Path, arguments: argparse.Namespace) -> Case:
    header, delimiter = ("mjd,mag,magerr", ",") if suffix == "csv" else ("", " ")
    for index, curve in enumerate(each_curve(arguments.files)):
        np.savetxt(folder / f"star{index}.{suffix}", curve, "%.5f", delimiter, header=header, comments="")
    decode = partial(np.loadtxt, delimiter=",", skiprows=1) if header else np.loadtxt
    return reading(folder, "NumPy", decode)


def alerts(folder: Path, arguments: argparse.Namespace) -> Case:
    import fastavro

    kinds = {"jd": "double", "fid": "int", "magpsf": "float", "sigmapsf": "float"}
    kinds |= {f"other{index}": "float" for index in range(ALERT_FIELDS - len(kinds))}
    about = "What the field means, and in which unit, as each of ZTF's says"
    fields = [{"name": name, "type": ["null", kind], "doc": about} for name, kind in kinds.items()]
    now, before = ({"type": "record", "name": name, "fields": fields} for name in ("candidate", "prv_candidate"))
    types = {"objectId": "string", "candidate": now, "prv_candidates": ["null", {"type": "array", "items": before}]}
    schema = {"type": "record", "name": "alert", "fields": [{"name": k, "type": v} for k, v in types.items()]}
    for index, curve in enumerate(each_curve(arguments.files // 10)):
        known = ({"jd": day + 2400000.5, "fid": 1, "magpsf": mag, "sigmapsf": error} for day, mag, error in curve[:12])
        *earlier, last = (dict.fromkeys(kinds, 0.5) | detection for detection in known)
        with (folder / f"{index}.avro").open("wb") as file:
            fastavro.writer(file, schema, [{"objectId": f"ZTF{index}", "candidate": last, "prv_candidates": earlier}])

    def decode(path: Path) -> object:
        with path.open("rb") as file:
            return list(fastavro.reader(file))

    return reading(folder, "fastavro", decode)


def one_file(suffix: str, folder: Path, arguments: argparse.Namespace) -> Case:
    import polars
    from astropy.table import Table

    path, columns = folder / f"curves.{suffix}", curves(arguments.rows // POINTS)
    if suffix == "fits":
        Table(columns).write(path)
        return reading(path, "astropy", lambda path: [np.asarray(c, float) for c in Table.read(path).itercols()])
    if suffix == "parquet":
        polars.DataFrame(columns).write_parquet(path)
        return reading(path, "Polars", polars.read_parquet)
    path.write_bytes(gzip.compress(polars.DataFrame(columns).write_csv().encode()))
    return reading(path, "Polars", polars.read_csv)


def batch_of_one(_folder: Path, _arguments: argparse.Namespace) -> Case:
    """A thousand calls, each with a curve of 200 points."""
    import lcembed

    model, values = lcembed.ChronosBolt.from_hf(size="tiny", threads=1), np.sin(np.arange(200.0)) + 17
    ours, single = partial(model.embed_batch, mag=[values], quiet=True), partial(model, values)
    return Case(lambda: [ours() for _ in range(1000)], "our single call", lambda: [single() for _ in range(1000)])


def first_curve(folder: Path, _arguments: argparse.Namespace) -> Case:
    """From the interpreter's start. The peer runs our graph in the published signature."""
    file = str(folder / "base.onnx")
    export = [sys.executable, "-m", "parity.runnable", "chronos-bolt-base", file]
    subprocess.run(export, check=True, cwd=Path(__file__).resolve().parents[1] / "tests")
    ours, peer = (
        partial(run, sys.executable, "-c", code) for code in (OUR_FIRST_CURVE, PEERS_FIRST_CURVE.format(file=file))
    )
    return Case(ours, "light-curve", peer)


CASES: dict[str, Callable[[Path, argparse.Namespace], Case]] = {
    "folder of Avro alerts": alerts,
    "folder of CSV files": partial(text_files, "csv"),
    "folder of .dat files": partial(text_files, "dat"),
    "one FITS file": partial(one_file, "fits"),
    "one Parquet file": partial(one_file, "parquet"),
    "one gzipped CSV file": partial(one_file, "csv.gz"),
    "embed_batch of one curve": batch_of_one,
    "Bolt-base to the first curve": first_curve,
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument("--files", type=int, default=10_000, help="a tenth as many are alerts")
    parser.add_argument("--rows", type=int, default=600_000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1")
    print(f"{'':30}{'ours, ms':>10}{'peer, ms':>10}{'speed-up':>10}")
    for name in filter(re.compile(arguments.only).search, CASES):
        with tempfile.TemporaryDirectory() as folder:
            case = CASES[name](Path(folder), arguments)
            ours, peer = np.min([(seconds(case.ours), seconds(case.peer)) for _ in range(arguments.runs)], axis=0)
        print(f"{name:30}{1e3 * ours:10.0f}{1e3 * peer:10.0f}{peer / ours:10.2f}  {case.peer_name}", flush=True)


if __name__ == "__main__":
    main()
