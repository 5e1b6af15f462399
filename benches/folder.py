"""A job that writes a folder of parts: the work that no other thread can share, and the peak memory.

python benches/folder.py [--curves 100000,1000000] [--threads 2] [--weights FILE]

The serial work is the time of the stages that run alone, from `--profile`: finding the inputs, preparing, opening and
completing the folder, and all that the scheduler does under its lock. Loading the model is left out, as it does not
grow with the job. These are wall times, so a busy machine makes them longer. The profile adds to the peak memory.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from catalog import BINARY, simulate

SERIAL_STAGES = ["find", "prepare", "open the folder", "schedule", "complete the folder"]


def embed(path: Path, options: list[str]) -> tuple[list[float], float]:
    """The milliseconds of each serial stage, and the peak memory in MB."""
    output, trace = (str(path.with_name(name)) for name in ("out", "trace.json"))
    command = [BINARY, "embed", str(path), "-o", output, "--profile", trace, *options]
    child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert child.stderr is not None
    said = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(said)
    stages = dict(re.findall(r"^([a-z ]+?) +\d+ +([\d.]+) ", said, re.MULTILINE))
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return [float(stages[name]) for name in SERIAL_STAGES], peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--curves", default="100000,1000000")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--weights", help="in place of the published Chronos-Bolt tiny")
    arguments = parser.parse_args()
    options = ["--threads", arguments.threads, *(["--weights", arguments.weights] if arguments.weights else [])]
    print(f"{'curves':>9} {'parts':>6} {'peak MB':>8} {'serial µs a curve':>18}  ms: {', '.join(SERIAL_STAGES)}")
    for curves in map(int, arguments.curves.split(",")):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as simulator:
            path = Path(folder) / "curves"
            simulator.submit(simulate, path, curves, "folder").result()
            stages, peak = embed(path, options)
            parts = len(list(path.iterdir()))
        each = ", ".join(f"{milliseconds:.1f}" for milliseconds in stages)
        print(f"{curves:9} {parts:6} {peak:8.0f} {1e3 * sum(stages) / curves:18.2f}  {each}", flush=True)


if __name__ == "__main__":
    main()
