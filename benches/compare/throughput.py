"""Curves per second: the whole lcembed command against each peer, in interleaved rounds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from compare import engines, files, sampling, workloads
from compare.common import Failure, Settings, worst_error
from compare.engines import OPENVINO, ORT, Windows
from compare.files import Graph
from compare.models import Model
from compare.ours import Command
from compare.peers import Peer, Setup, Workers
from compare.workloads import Curve, Key

LIGHT_CURVE = "light_curve"
ORT_EXPORT = "ORT, export"
ORT_OWN = "ORT, our graph"
PEERS = [LIGHT_CURVE, ORT_EXPORT, ORT_OWN, OPENVINO]

MOST_CURVES_PER_ROUND = 5000


@dataclass
class Row:
    model: str
    workload: str
    threads: int
    curves: int
    startup_seconds: float
    seconds: float = float("inf")
    flops: float | None = None
    # Curves per second. A peer that could not run is absent.
    peers: dict[str, float] = field(default_factory=dict)
    setups: dict[str, str] = field(default_factory=dict)
    parity: float = float("inf")
    parity_curves: int = 0

    @property
    def rate(self) -> float:
        return self.curves / self.seconds

    def keep_best(self, peer: str, rate: float) -> None:
        self.peers[peer] = max(rate, self.peers.get(peer, 0))


def peer_graphs(model: Model, export: Path, settings: Settings, notes: list[str]) -> dict[str, list[Graph]]:
    """What each peer may choose from."""
    sources = {ORT_EXPORT: Graph("export", export)}
    try:
        sources[ORT_OWN] = Graph("our graph", files.own_graph(model, settings))
    except Failure as failure:
        notes.append(f"{model.name}: our graph is MISSING from the comparison: {failure}")
    graphs = {peer: [source] for peer, source in sources.items()}
    for peer, source in sources.items():
        try:
            graphs[peer].append(files.fused(model, source, settings))
        except Failure as failure:
            notes.append(f"{model.name}: the transformer optimiser fails on {source.label}: {failure}")
    return {**graphs, OPENVINO: list(sources.values())}


class Comparison:
    """One model, whose peers stay loaded from one workload to the next."""

    def __init__(self, model: Model, settings: Settings, notes: list[str]) -> None:
        self.model = model
        self.settings = settings
        self.notes = notes
        self.export = files.export(model, settings)
        self.command = Command(settings, model, files.weights(model, self.export))
        self.startup = self.command.startup_seconds()
        self.light_curve = Workers()
        self.peers = {
            name: Peer(OPENVINO if name == OPENVINO else ORT, graphs, model)
            for name, graphs in peer_graphs(model, self.export, settings, notes).items()
        }

    def close(self) -> None:
        self.light_curve.close()
        for name, peer in self.peers.items():
            peer.close()
            self.notes += [
                f"{self.model.name}: {name} cannot use ({graph}): {why}" for graph, why in peer.rejected.items()
            ]

    @contextmanager
    def noting_failure(self, peer: str, workload: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.notes.append(f"{self.model.name}, {workload}: {peer} failed: {failure}")

    def tune(self, workload: str, windows: Windows) -> dict[tuple[str, int], Setup]:
        seconds = self.settings.peer_seconds / 4
        expected: dict[str, np.ndarray] = {}
        setups = {}
        for name, peer in self.peers.items():
            with self.noting_failure(name, workload):
                single = peer.best_batch(peer.choose_graph(windows, expected, seconds), windows, seconds)
                for threads in self.settings.threads:
                    setups[name, threads] = peer.best_on_cores(single, threads, windows, seconds)
        return setups

    def time_light_curve(self, threads: int, curves: list[Curve], reference: dict[Key, np.ndarray]) -> float:
        """Tokens per second. Each round takes up where the last stopped, so that parity covers more curves."""
        start = len(reference) % len(curves)
        drawn = (curves[start:] + curves[:start])[:MOST_CURVES_PER_ROUND]
        arguments = (self.model, self.export, threads, drawn, self.settings.peer_seconds)
        ((embeddings, seconds),) = self.light_curve.each(1, engines.embed_one_by_one, *arguments)
        reference.update(embeddings)
        return sum(sampling.tokens_of(curve, self.model) for curve in drawn[: len(embeddings)]) / seconds

    def measure(self, workload: str, *, count_flops: bool) -> list[Row]:
        model, settings = self.model, self.settings
        table = workloads.catalogue(workload, model, self.command.objects(workload, self.startup), settings.data)
        self.command.set_input(table)
        curves = sampling.evenly_ordered(workloads.clean_curves(table, model))
        tokens_per_curve = sum(sampling.tokens_of(curve, model) for curve in curves) / len(curves)
        lengths = sampling.typical_windows(curves, model)
        setups = self.tune(workload, lengths[0])

        rows = [Row(model.name, workload, threads, len(curves), self.startup) for threads in settings.threads]
        reference: dict[Key, np.ndarray] = {}
        outputs = {}
        for _ in range(settings.rounds):
            for row in rows:
                row.seconds = min(row.seconds, self.command.seconds(row.threads))
                outputs[row.threads] = self.command.embeddings(len(curves))
                row.keep_best(LIGHT_CURVE, self.time_light_curve(row.threads, curves, reference) / tokens_per_curve)
                for name, peer in self.peers.items():
                    if setup := setups.get((name, row.threads)):
                        with self.noting_failure(name, workload):
                            rate = peer.tokens_per_second(setup, lengths, settings.peer_seconds)
                            row.keep_best(name, rate / tokens_per_curve)
                            row.setups[name] = setup.describe(lengths[0])

        flops = None
        if count_flops:
            with self.noting_failure("counting operations", workload):
                flops = self.command.flops(max(settings.threads))
        for row in rows:
            if missing := reference.keys() - outputs[row.threads].keys():
                raise Failure(f"lcembed wrote no row for id and band {min(missing)}")
            found = np.stack([outputs[row.threads][key] for key in reference])
            row.parity = worst_error(found, np.stack(list(reference.values())))
            row.parity_curves = len(reference)
            row.flops = flops
        return rows
