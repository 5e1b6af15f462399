"""Two builds of the command on one GPU and the RR Lyrae curves: their rates, and how far their embeddings differ.

    python benches/gpu.py BASELINE BINARY

A rate is the difference between a large run and a small one, so start-up and compiling are left out. The builds take
turns, and each run's best round counts.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from compare import workloads
from compare.common import PARITY_LIMIT, ROOT, Settings, run, worst_error
from compare.models import MODELS
from compare.ours import Command

SMALL_STARS = 2
# A file in the data folder, or None for the published weights.
WEIGHTS = {"chronos-bolt-tiny": None, "astromer1": "models/astromer1-macho.onnx"}


def compare(commands: list[Command], device: str, stars: int, rounds: int) -> tuple[list[float], float]:
    """The curves per second of each command, and the largest error between them."""
    model, data = commands[0].model, commands[0].settings.data
    curves, best = [], []
    for count in (SMALL_STARS, stars):
        table = workloads.catalogue("rrlyrae", model, count, data)
        curves.append(len(workloads.clean_curves(table, model)))
        commands[0].set_input(table)
        seconds, embeddings = np.empty((rounds, len(commands))), []
        for turn, build in np.ndindex(seconds.shape):
            line = [*commands[build].fresh_run(threads=1), "--device", device]
            start = time.perf_counter()
            run(line)
            seconds[turn, build] = time.perf_counter() - start
            embeddings.append(np.stack(list(commands[build].embeddings(curves[-1]).values())))
        best.append(seconds.min(axis=0))
    return list((curves[1] - curves[0]) / (best[1] - best[0])), worst_error(embeddings[-1], embeddings[-2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("builds", nargs=2, type=lambda path: Path(path).resolve(), metavar="BINARY")
    parser.add_argument("--models", nargs="+", choices=WEIGHTS, default=list(WEIGHTS))
    parser.add_argument("--device", default="wgpu")
    parser.add_argument("--data", type=Path, default=os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data"))
    parser.add_argument("--stars", type=int, default=24, help="of five curves each; a card needs thousands")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.stars <= SMALL_STARS or options.rounds < 1:
        parser.error(f"it takes more than {SMALL_STARS} stars, and at least one round")

    print("| Model | Baseline, curves/s | Curves/s | Ratio | Largest difference |\n|---|---|---|---|---|")
    agree = True
    with tempfile.TemporaryDirectory(prefix="lcembed-bench-") as scratch:
        settings = Settings(options.builds[0], options.data, None, Path(scratch), Path(scratch), [1], 0, options.rounds)
        for name in options.models:
            weights = None if (file := WEIGHTS[name]) is None else options.data / file
            commands = [Command(replace(settings, binary=build), MODELS[name], weights) for build in options.builds]
            (before, after), error = compare(commands, options.device, options.stars, options.rounds)
            print(f"| {name} | {before:.1f} | {after:.1f} | {after / before:.2f} | {error:.1e} |", flush=True)
            agree &= error <= PARITY_LIMIT
    return 0 if agree else 1


if __name__ == "__main__":
    raise SystemExit(main())
