"""The lcembed command, timed from start to exit."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from compare import workloads
from compare.common import Failure, Settings, run
from compare.models import HEADLINE, Model

HEADLINE_OBJECTS = 10 * workloads.RRLYRAE_STARS
# A run lasts at least this many start-ups, so that start-up is a fifth of it at most.
STARTUPS_PER_RUN = 5
MOST_OBJECTS = 200_000
# A child's peak starts from its parent's size, so a bare interpreter stands between this process and the command.
PEAK_KIB = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def run_on_cores(command: Sequence[str | Path], cores: int) -> tuple[float, subprocess.CompletedProcess[str]]:
    """Wall time on that many cores, so that threads for reading and writing bring no core that the peers lack."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        start = time.perf_counter()
        done = run(command)
        return time.perf_counter() - start, done
    finally:
        os.sched_setaffinity(0, allowed)


@dataclass(frozen=True)
class Command:
    settings: Settings
    model: Model
    weights: Path | None

    @property
    def input(self) -> Path:
        return self.settings.scratch / "curves.parquet"

    @property
    def output(self) -> Path:
        return self.settings.scratch / "embeddings.parquet"

    def set_input(self, table: pa.Table) -> None:
        pq.write_table(table, self.input)

    def set_one_curve(self) -> None:
        self.set_input(workloads.catalogue("sparse", self.model, 1, self.settings.data))

    def fresh_run(self, threads: int) -> list[str | Path]:
        """The command line. The last output is removed, so that nothing can be resumed or reused."""
        self.output.unlink(missing_ok=True)
        model = self.model
        line: list[str | Path] = [self.settings.binary, "embed", self.input, "-o", self.output, "--model", model.name]
        line += ["--pooling", model.pooling, "--reduction", model.reduction, "--threads", str(threads)]
        if model.takes_flux:
            line += ["--zero-point", str(workloads.NANOJANSKY_ZERO_POINT)]
        return line + (["--weights", self.weights] if self.weights else [])

    def seconds(self, threads: int, precision: str = "float32") -> float:
        return run_on_cores([*self.fresh_run(threads), "--precision", precision], threads)[0]

    def offers(self, precision: str) -> bool:
        """False only if this processor lacks its instructions."""
        done = subprocess.run([*self.fresh_run(1), "--precision", precision], capture_output=True, text=True)
        return f"{precision} needs the device cpu" not in done.stderr

    def startup_seconds(self) -> float:
        """One curve. The first of the two runs may download the weights and check them."""
        self.set_one_curve()
        return min(self.seconds(1) for _ in range(2))

    def objects(self, workload: str, startup: float) -> int:
        """Enough for one run on one thread to take the time allowed."""
        if (self.model, workload) == (HEADLINE, "rrlyrae"):
            return HEADLINE_OBJECTS
        wanted = max(self.settings.seconds - startup, (STARTUPS_PER_RUN - 1) * startup)
        objects = 4
        while True:
            self.set_input(workloads.catalogue(workload, self.model, objects, self.settings.data))
            # A virtual machine can take as long again to hand out memory that is new to it.
            spent = min(self.seconds(1) for _ in range(2)) - startup
            if spent > wanted / 6 or objects >= MOST_OBJECTS:
                return min(MOST_OBJECTS, max(4, ceil(objects * wanted / max(spent, wanted / 6))))
            objects = ceil(objects * wanted / 3 / max(spent, wanted / 48))

    def peak_bytes(self, threads: int) -> int:
        return 1024 * int(run([sys.executable, "-I", "-S", "-c", PEAK_KIB, *self.fresh_run(threads)]).stdout)

    def flops(self, threads: int) -> float:
        trace = self.settings.scratch / "trace.json"
        run([*self.fresh_run(threads), "--profile", trace])
        try:
            return float(json.loads(trace.read_text())["otherData"]["flops"])
        except KeyError as error:
            raise Failure("the profile has no otherData.flops") from error

    def embeddings(self, curves: int) -> dict[workloads.Key, np.ndarray]:
        """The last run's output, which must have embedded every curve."""
        table = pq.read_table(self.output)
        embedded = table["status"].to_pylist().count("ok")
        if (len(table), embedded) != (curves, curves):
            raise Failure(f"lcembed wrote {len(table)} rows, {embedded} of them ok, for {curves} curves")
        bands = [None] * curves if self.model.bands else table["band"].to_pylist()
        values = table["embedding"].combine_chunks().flatten().to_numpy().reshape(curves, -1)
        return dict(zip(zip(table["id"].to_pylist(), bands, strict=True), values, strict=True))
