"""Compare the command with `light_curve.embed` on each export in a folder, for every pooling.

Run in tests/: python -m exports.check DIR [MODEL...]. It needs the packages of requirements/bench.txt.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from light_curve import embed

from exports.seeded import PARITY_LIMIT, worst_error

WINDOWS = "non-overlapping-windows"
Curve = dict[str, np.ndarray]


@dataclass(frozen=True)
class Family:
    peer: str
    columns: tuple[str, ...]
    poolings: tuple[str, ...]
    reductions: tuple[str, ...]
    # For each curve, the observations in each band: short, padded, exactly full and over-long.
    counts: list[tuple[int, ...]]
    bands: str = "r"


def single_band(*lengths: int) -> list[tuple[int, ...]]:
    return [(length,) for length in lengths]


SERIES = (("mag",), ("mean", "sequence"), ("end",))
ASTROMER = (("time", "mag"), ("mean", "max", "sequence"), (WINDOWS, "middle"), single_band(2, 55, 199, 200, 431))
FAMILIES = {
    "chronos-bolt": Family("ChronosBolt", *SERIES, single_band(2, 16, 55, 2048, 2100)),
    "chronos2": Family("Chronos2", *SERIES, single_band(2, 16, 55, 8300)),
    "moment1": Family("Moment1", *SERIES, single_band(8, 55, 512, 600)),
    "astromer1": Family("Astromer1", *ASTROMER),
    "astromer2": Family("Astromer2", *ASTROMER),
    "atat": Family(
        "ATAT",
        ("time", "flux", "band"),
        ("token", "mean", "sequence"),
        (WINDOWS, "middle"),
        [(1,) * 6, (3, 20, 64, 9, 1, 30), (65,) * 6, (66, 130, 70, 99, 80, 101)],
        "ugrizy",
    ),
    "astra-clr": Family(
        "AstraCLR",
        ("time", "mag", "magerr", "band"),
        ("mean",),
        ("beginning",),
        [(2, 2, 2), (40, 0, 7), (300, 350, 50), (320, 400, 90)],
        "gri",
    ),
}


def simulate(counts: tuple[int, ...]) -> Curve:
    random = np.random.default_rng(counts)
    band = random.permutation(np.repeat(np.arange(len(counts)), counts))
    time = np.sort(random.uniform(58200, 59900, len(band)))
    error = random.uniform(0.02, 0.2, len(band))
    mag = 21 + np.sin(time / 1.7) + random.normal(0, error)
    return {"time": time, "mag": mag, "magerr": error, "flux": 10 ** (0.4 * (31.4 - mag)), "band": band}


def write_catalogue(curves: list[Curve], family: Family, path: Path) -> None:
    names = ["time", "flux"] if "flux" in family.columns else ["time", "mag", "magerr"]
    table: dict[str, Any] = {name: np.concatenate([curve[name] for curve in curves]) for name in names}
    table["id"] = np.repeat(np.arange(len(curves)), [len(curve["time"]) for curve in curves])
    table["band"] = [family.bands[band] for curve in curves for band in curve["band"]]
    pq.write_table(pa.table(table), path)


def peer_for(model: str, family: Family, session: Any, pooling: str, reduction: str) -> Any:
    options = {"reduction": reduction}
    if len(family.poolings) > 1:
        options["output"] = pooling
    if family.peer in ("ChronosBolt", "Moment1"):
        options["size"] = model.rsplit("-", 1)[1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It calls itself experimental.
        return getattr(embed, family.peer)(session, **options)


def error_of(found: list[Any] | None, expected: np.ndarray) -> float:
    if found is None or np.size(found) != expected.size:
        return float("inf")
    return float(np.nan_to_num(worst_error(np.reshape(found, (1, -1)), expected.reshape(1, -1)), nan=np.inf))


def check(model: str, family: Family, export: Path, binary: Path, scratch: Path) -> bool:
    """Print a line for each pooling and reduction, and say whether all are at parity."""
    catalogue, output = scratch / "curves.parquet", scratch / f"{model}.parquet"
    curves = [simulate(counts) for counts in family.counts]
    write_catalogue(curves, family, catalogue)
    command: list[str | Path] = [binary, "embed", catalogue, "-o", output, "--model", model, "-v"]
    if "flux" in family.columns:
        command += ["--zero-point", "31.4"]
    if family.columns != ("mag",):
        command += ["--weights", export]
    elif export.with_suffix(".safetensors").is_file():
        command += ["--weights", export.with_suffix(".safetensors")]

    session = onnxruntime.InferenceSession(export)
    errors = []
    for pooling, reduction in product(family.poolings, family.reductions):
        if (family.peer, pooling, reduction) == ("ATAT", "sequence", WINDOWS):
            continue  # The peer masks these rows in the wrong order, and lcembed differs on purpose.
        done = subprocess.run(
            [*command, "--pooling", pooling, "--reduction", reduction], capture_output=True, text=True
        )
        if done.returncode:
            print(f"{model} {pooling} {reduction}: FAILS: {done.stderr.strip()}")
            return False
        peer = peer_for(model, family, session, pooling, reduction)
        expected = [peer(*(curve[column] for column in family.columns)) for curve in curves]
        found = pq.read_table(output)["embedding"].to_pylist()
        errors.append(max(error_of(*pair) for pair in zip(found, expected, strict=True)))
        path = "run-time executor" if "run-time executor" in done.stderr else "generated module"
        verdict = "" if errors[-1] <= PARITY_LIMIT else "  FAILS"
        print(f"{model:<20}{pooling:<10}{reduction:<25}{path:<19}{errors[-1]:.1e}{verdict}", flush=True)
    return max(errors) <= PARITY_LIMIT


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m exports.check", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds MODEL.onnx")
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: every one in the folder")
    arguments = parser.parse_args()
    binary = Path(os.environ.get("LCEMBED_BIN", Path(__file__).resolve().parents[2] / "target/release/lcembed"))
    if not binary.is_file():
        parser.error(f"{binary} is missing: build it, or set LCEMBED_BIN")
    models = arguments.models or sorted(path.stem for path in arguments.folder.glob("*.onnx"))
    if not models:
        parser.error(f"{arguments.folder} holds no .onnx file")

    passed = []
    for model in models:
        export = arguments.folder / f"{model}.onnx"
        family = next((family for prefix, family in FAMILIES.items() if model.startswith(prefix)), None)
        if family is None or not export.is_file():
            parser.error(f"{export} is missing, or is of none of the families {', '.join(FAMILIES)}")
        with tempfile.TemporaryDirectory() as scratch:
            passed.append(check(model, family, export, binary, Path(scratch)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
