"""The command line."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from compare.common import ROOT
from compare.models import HEADLINE, MODELS
from compare.workloads import WORKLOADS

PARTS = ["kernels", "embed", "startup", "memory", "executor", "precision"]
DESCRIPTION = """\
Time lcembed beside light_curve.embed, ONNX Runtime and OpenVINO on the same curves. Prints Markdown and writes JSON.
Lists are separated by commas, or are `all`. The status is 1 if a measurement fails or parity is worse than 1e-4."""


def some_of(choices: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = choices if text == "all" else list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    return parse


def thread_counts(text: str) -> list[int]:
    cores = len(os.sched_getaffinity(0))
    counts = {cores if count == "all" else int(count) for count in text.split(",")}
    if not all(1 <= count <= cores for count in counts):
        raise argparse.ArgumentTypeError(f"give counts from 1 to {cores}, the cores that this process may use")
    return sorted(counts)


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("it must be above 0")
    return float(text)


def path(text: str) -> Path:
    return Path(text).resolve()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=DESCRIPTION)
    add = parser.add_argument

    def add_list(flag: str, choices: list[str], default: str) -> None:
        add(flag, type=some_of(choices), default=default, help=f"of {', '.join(choices)} (default: {default})")

    add_list("--parts", PARTS, "embed,startup")
    add_list("--models", list(MODELS), HEADLINE.name)
    add_list("--workloads", WORKLOADS, "rrlyrae")
    threads = "1,2" if len(os.sched_getaffinity(0)) > 1 else "1"
    add("--threads", type=thread_counts, default=threads, help=f"counts, or `all` for every core (default: {threads})")
    add("--seconds", type=positive, default=4.0, help="for one run of lcembed; a peer gets a third (default: 4)")
    add("--rounds", type=int, choices=range(1, 100), default=3, metavar="N", help="the best counts (default: 3)")
    add("--binary", type=path, metavar="FILE", help="the lcembed to time (default: build it)")
    add("--data", type=path, default=ROOT.parent / "shared/data", metavar="DIR", help="holds curves/rrlyrae.parquet")
    add("--exports", type=path, metavar="DIR", help="holds MODEL.onnx, the publishers' files (default: export them)")
    add("--work", type=path, default=ROOT / "target/bench", metavar="DIR", help="for the files that are kept")
    add("--json", type=path, metavar="FILE", help="rewritten after each measurement (default: results.json in --work)")
    add("--peak", type=positive, metavar="GFLOPS", help="one core's FMA peak, which the part `kernels` measures")
    add("--prepare", action="store_true", help="make the models' files and time nothing")
    return parser.parse_args()
