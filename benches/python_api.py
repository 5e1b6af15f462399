"""The wheel's single call beside `light_curve.embed`, and its batch call beside the command, in one run.

    python benches/python_api.py [--threads N] [--command target/release/lcembed]

Needs the installed wheel, tests/requirements/ci.txt and the real data. Rounds alternate, and the best of each counts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lcembed
import light_curve.embed
import numpy as np
import onnxruntime
import pandas
import pyarrow.parquet
from compare.common import write_runnable

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data"))
CALL_TARGET, BATCH_TARGET, PARITY = 1.5, 0.9, 1e-4


def best_seconds(contenders: list[Callable[[], object]], rounds: int) -> list[float]:
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for index, contender in enumerate(contenders):
            start = time.perf_counter()
            contender()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def call_each(model: Any, curves: list[list[np.ndarray]]) -> np.ndarray:
    return np.array([model(*curve).ravel() for curve in curves])


def check_parity(found: np.ndarray, expected: np.ndarray) -> None:
    error = (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
    if not error <= PARITY:
        sys.exit(f"the results differ by {error:.1e}, so their times say nothing")


def report(what: str, curves: int, ours: float, theirs: float, target: float) -> bool:
    is_met = theirs / ours >= target
    verdict = "met" if is_met else "MISSED"
    print(f"| {what} | {curves / ours:,.0f} | {curves / theirs:,.0f} | {theirs / ours:.2f} | {target} | {verdict} |")
    return is_met


def single_calls(ours: Any, file: Path, curves: list[list[np.ndarray]], settings: argparse.Namespace) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    sized = {"size": ours.size} if hasattr(ours, "size") else {}
    with warnings.catch_warnings(action="ignore"):
        peer = getattr(light_curve.embed, type(ours).__name__)(onnxruntime.InferenceSession(file, options), **sized)
    check_parity(call_each(ours, curves[:20]), call_each(peer, curves[:20]))
    own, other = best_seconds([partial(call_each, model, curves) for model in (ours, peer)], settings.rounds)
    return report(f"{ours.name}: a call, to `light_curve.embed`", len(curves), own, other, CALL_TARGET)


def batch(load: Callable[[], Any], stars: pandas.DataFrame, folder: Path, settings: argparse.Namespace) -> bool:
    """Both sides load the model in every round."""
    table, model = pyarrow.table(stars), load()
    pyarrow.parquet.write_table(table, folder / "in.parquet")
    weights = [f"--weights={model.session.path}"] if model.session.path else []
    command = [settings.command, "embed", folder / "in.parquet", "-o", folder / "out.npy", "-q", *weights]
    command += [f"--model={model.name}", f"--threads={settings.threads}"]
    results = {}

    def call() -> None:
        results["batch"] = load().embed_batch(table, quiet=True).to_numpy()

    own, other = best_seconds([call, partial(subprocess.run, command, check=True)], settings.rounds)
    check_parity(results["batch"], np.load(folder / "out.npy"))
    return report(f"{model.name}: a batch, to the command", len(results["batch"]), own, other, BATCH_TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--copies", type=int, default=4, help="of the 2,415 curves in Bolt's batch")
    parser.add_argument("--command", type=Path, default=ROOT / "target/release/lcembed")
    parser.add_argument(
        "--bolt", type=Path, help="an ONNX export of Chronos-Bolt tiny for the peer [default: our graph]"
    )
    settings = parser.parse_args()

    stars = pandas.read_parquet(DATA / "curves/rrlyrae.parquet")
    clean = stars[stars["mag"] < 90].sort_values("time", kind="stable").groupby(["id", "band"])
    curves = [[curve["time"].to_numpy(), curve["mag"].to_numpy()] for _, curve in clean]
    copies = pandas.concat([stars.assign(id=stars["id"] * settings.copies + copy) for copy in range(settings.copies)])
    astromer_file = DATA / "models/astromer1-macho.onnx"
    bolt = partial(lcembed.ChronosBolt.from_hf, "tiny", threads=settings.threads)
    astromer = partial(lcembed.Astromer1.from_file, astromer_file, threads=settings.threads)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bolt_file = settings.bolt or folder / "bolt.onnx"
        if settings.bolt is None:
            write_runnable("chronos-bolt-tiny", bolt_file)
        print(f"| {settings.threads} thread(s) | Ours, curves/s | Theirs | Ratio | Target | |\n" + "|---" * 6 + "|")
        met = [
            single_calls(bolt(), bolt_file, [curve[1:] for curve in curves[::5]], settings),
            single_calls(astromer(), astromer_file, curves[::30], settings),
            batch(bolt, copies, folder, settings),
            batch(astromer, stars, folder, settings),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
