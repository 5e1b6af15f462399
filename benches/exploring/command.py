"""Running the command, and what it cost."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("LCEMBED_BIN", str(ROOT / "target/release/lcembed"))


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_megabytes: float


def lcembed(*arguments: object) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen([BINARY, "--quiet", *map(str, arguments)])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("lcembed failed")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)
