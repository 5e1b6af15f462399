"""The results of a run, as Markdown and as JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from math import isfinite
from typing import Any

from compare.common import PARITY_LIMIT
from compare.executor import Execution
from compare.loading import Memory, Startup
from compare.precision import Precision
from compare.throughput import LIGHT_CURVE, ORT_EXPORT, PEERS, Row

FORMAT_VERSION = 2
METHOD = """\
lcembed is the whole command, from start to exit, on the number of curves shown, held to as many cores as threads.
The peers are timed on an evenly drawn sample, scaled by tokens: `light_curve.embed` with one call per curve, the
others on the model alone, in full batches of equal length. Each figure is the best of its rounds. Parity is the
largest relative L2 error against ONNX Runtime, on the curves that `light_curve.embed` ran (counted in brackets)."""


@dataclass
class Results:
    conditions: dict[str, str]
    version: int = FORMAT_VERSION
    peak_gflops: float | None = None
    kernels: str = ""
    throughput: list[Row] = field(default_factory=list)
    startup: list[Startup] = field(default_factory=list)
    memory: list[Memory] = field(default_factory=list)
    executor: list[Execution] = field(default_factory=list)
    precision: list[Precision] = field(default_factory=list)
    # A peer that is missing or handicapped.
    notes: list[str] = field(default_factory=list)
    # A measurement that is missing.
    failures: list[str] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        """Everything asked for was measured, at parity."""
        parities = [row.parity for row in self.throughput] + [row.parity for row in self.executor]
        return not self.failures and all(parity <= PARITY_LIMIT for parity in parities)


def as_json(results: Results) -> str:
    def strict(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: None if isinstance(value, float) and not isfinite(value) else value for name, value in fields}

    return json.dumps(asdict(results, dict_factory=strict), indent=1) + "\n"


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return (
        [f"## {title}", "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])] if lines else []
    )


def rate(value: float | None) -> str:
    if value is None:
        return "missing"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(value: float) -> str:
    return f"{value:.2f}"


def parity(error: float) -> str:
    return f"{error:.1e}" if error <= PARITY_LIMIT else f"{error:.1e} FAILS"


def place(row: Row) -> list[str]:
    return [row.model, row.workload, str(row.threads)]


def rates_line(row: Row, peak_gflops: float | None) -> list[str]:
    share = f"{row.flops / row.seconds / row.threads / peak_gflops / 1e9:.0%}" if row.flops and peak_gflops else None
    run = [f"{row.curves:,}", f"{row.seconds:.2f}", f"{row.startup_seconds:.2f}"]
    return [*place(row), *run, rate(row.rate), *(rate(row.peers.get(peer)) for peer in PEERS), share or "not measured"]


def ratios_line(row: Row) -> list[str]:
    fastest = max(row.peers, key=lambda peer: row.peers[peer])
    ratios = [
        ratio(row.rate / row.peers[peer]) if peer in row.peers else "missing"
        for peer in (LIGHT_CURVE, ORT_EXPORT, fastest)
    ]
    working = row.seconds - row.startup_seconds
    apart = ratio(row.curves / working / row.peers[fastest]) if working > 0 else "too short a run"
    return [*place(row), *ratios, apart, fastest, f"{parity(row.parity)} ({row.parity_curves:,})"]


def scaling_lines(rows: list[Row]) -> Iterable[list[str]]:
    single = {(row.model, row.workload): row for row in rows if row.threads == 1}
    for row in rows:
        if row.threads > 1 and (one := single.get((row.model, row.workload))):
            peers = max(row.peers.values()) / max(one.peers.values())
            yield [*place(row), ratio(row.rate / one.rate), ratio(peers)]


def throughput_tables(results: Results) -> list[str]:
    rows, where = results.throughput, ["Model", "Workload", "Threads"]
    tuned = [peer for peer in PEERS if peer != LIGHT_CURVE]
    return [
        *table(
            "Curves per second",
            [*where, "Curves", "Run, s", "Start-up, s", "lcembed", *PEERS, "Share of FMA peak"],
            (rates_line(row, results.peak_gflops) for row in rows),
        ),
        *([METHOD] if rows else []),
        *table(
            "lcembed's rate over each peer's",
            [*where, LIGHT_CURVE, ORT_EXPORT, "Fastest peer", "The same, start-up apart", "Which peer", "Parity"],
            map(ratios_line, rows),
        ),
        *table("Rate over that of one thread", [*where, "lcembed", "Fastest peer"], scaling_lines(rows)),
        *table(
            "The peers' best settings",
            [*where, *tuned],
            ([*place(row), *(row.setups.get(peer, "missing") for peer in tuned)] for row in rows),
        ),
    ]


def startup_line(row: Startup) -> list[str]:
    return [row.model, f"{row.seconds:.3f}", f"{row.ort_seconds:.3f}", ratio(row.ort_seconds / row.seconds)]


def memory_line(row: Memory) -> list[str]:
    sizes = [f"{size / 1e6:,.0f}" for size in (row.weight_bytes, row.peak_bytes, row.limit_bytes)]
    return [row.model, *sizes, "meets" if row.peak_bytes <= row.limit_bytes else "MISSES"]


def executor_line(row: Execution) -> list[str]:
    times = [f"{1e3 * seconds:.1f}" for seconds in (row.seconds, row.ort_seconds)]
    return [row.file, row.batch, *times, ratio(row.ort_seconds / row.seconds), parity(row.parity)]


def precision_line(row: Precision) -> list[str]:
    if row.median_error is None:
        return [row.model, row.name, ratio(row.speedup), "", "", "", ""]
    shares = ["too few stars" if share is None else f"{share:.4f}" for share in (row.overlap, row.accuracy)]
    return [row.model, row.name, ratio(row.speedup), f"{row.median_error:.1e}", f"{row.worst_error:.1e}", *shares]


def bullets(title: str, items: list[str]) -> list[str]:
    return [title, "\n".join(f"- {item}" for item in items)] if items else []


def as_markdown(results: Results) -> str:
    blocks = [
        *bullets("# lcembed and its peers", [f"{name}: {value}" for name, value in results.conditions.items()]),
        *throughput_tables(results),
        *table(
            "One curve, from start to exit",
            ["Model", "lcembed, s", "Importing ORT and opening the model, s", "Ratio"],
            map(startup_line, results.startup),
        ),
        *table(
            "Peak memory for one curve",
            ["Model", "Weights in use, MB", "Peak, MB", "1.5 x weights + 100 MB", "Target"],
            map(memory_line, results.memory),
        ),
        *table(
            "The run-time executor, on one thread",
            ["File", "Batch", "lcembed, ms", "ORT, ms", "Ratio", "Parity"],
            map(executor_line, results.executor),
        ),
        *table(
            "Lower precisions against float32, on the RR Lyrae stars",
            ["Model", "Precision", "Speed", "Median error", "Worst error", "Neighbours kept", "Accuracy"],
            map(precision_line, results.precision),
        ),
        *(["## Kernels", f"```\n{results.kernels}\n```"] if results.kernels else []),
        *bullets("## Notes", results.notes),
        *bullets("## FAILED", results.failures),
    ]
    return "\n\n".join(blocks)
