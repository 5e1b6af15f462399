"""Run the chosen parts of the benchmark. Start it with benches/run."""

import os
import platform
import re
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

from compare import arguments, executor, files, loading, precision, report, workloads
from compare.common import ROOT, Failure, Settings, progress, run
from compare.models import MODELS, Model
from compare.report import Results
from compare.throughput import Comparison, peer_graphs


def build() -> Path:
    progress("Building lcembed")
    run(["cargo", "build", "--release"])
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/lcembed"


def conditions(settings: Settings) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = [f"{name} {version(name)}" for name in ("light-curve", "onnxruntime", "openvino")]
    return {
        "Processor": f"{processor[1] if processor else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
        "Versions": ", ".join([run([settings.binary, "--version"]).stdout.strip(), *peers]),
        "Budget": f"--seconds {settings.seconds:g} --rounds {settings.rounds}",
    }


class Benchmark:
    def __init__(self, settings: Settings, options: Namespace) -> None:
        self.settings = settings
        self.options = options
        self.results = Results(conditions(settings), peak_gflops=options.peak)
        self.json: Path = options.json or settings.work / "results.json"
        self.json.parent.mkdir(parents=True, exist_ok=True)
        self.start = time.monotonic()

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """A failure is recorded, and the run goes on."""
        progress(f"[{time.monotonic() - self.start:4.0f} s] {name}")
        try:
            yield
        except Failure as failure:
            progress(f"FAILED: {failure}")
            self.results.failures.append(f"{name}: {failure}")
        self.json.write_text(report.as_json(self.results))

    def kernels(self) -> None:
        self.results.kernels = run(["cargo", "bench", "--bench", "kernels"]).stdout.strip()
        peaks = re.findall(r"^peak \S+ ([0-9.]+)", self.results.kernels, re.MULTILINE)
        if not peaks:
            raise Failure("the kernel benchmark printed no `peak` line")
        self.results.peak_gflops = max(map(float, peaks))

    def embed(self, model: Model) -> None:
        chosen = [workload for workload in self.options.workloads if workloads.applies(workload, model)]
        if not chosen:
            raise Failure("the workload `full` is for the Astromer models only")
        with closing(Comparison(model, self.settings, self.results.notes)) as comparison:
            for workload in chosen:
                with self.step(f"{model.name}, {workload}"):
                    rows = comparison.measure(workload, count_flops=self.results.peak_gflops is not None)
                    self.results.throughput += rows

    def run(self) -> None:
        parts, settings, results = self.options.parts, self.settings, self.results
        if "kernels" in parts:
            with self.step("kernels"):
                self.kernels()
        for model in (MODELS[name] for name in self.options.models):
            if "startup" in parts:
                with self.step(f"{model.name}, start-up"):
                    results.startup.append(loading.startup(model, settings))
            if "memory" in parts:
                with self.step(f"{model.name}, memory"):
                    results.memory.append(loading.memory(model, settings))
            if "precision" in parts:
                with self.step(f"{model.name}, precision"):
                    results.precision += precision.measure(model, settings, results.notes)
            if "embed" in parts:
                with self.step(model.name):
                    self.embed(model)
        for name in executor.FILES if "executor" in parts else []:
            with self.step(f"executor, {name}"):
                results.executor.append(executor.measure(name, settings))

    def prepare(self) -> None:
        for name in self.options.models:
            with self.step(name):
                peer_graphs(MODELS[name], files.export(MODELS[name], self.settings), self.settings, self.results.notes)


def main() -> int:
    options = arguments.parse()
    with tempfile.TemporaryDirectory(prefix="lcembed-bench-") as scratch:
        try:
            settings = Settings(
                binary=options.binary or build(),
                data=options.data,
                exports=options.exports,
                work=options.work,
                scratch=Path(scratch),
                threads=options.threads,
                seconds=options.seconds,
                rounds=options.rounds,
            )
            benchmark = Benchmark(settings, options)
        except Failure as failure:
            progress(f"error: {failure}")
            return 1
        try:
            (benchmark.prepare if options.prepare else benchmark.run)()
        except BaseException as error:
            benchmark.results.failures.append(f"the run was cut short by {error!r}")
            raise
        finally:
            print(report.as_markdown(benchmark.results))
    progress(f"Wrote {benchmark.json}")
    return 0 if benchmark.results.is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
