"""What a lower precision gains in speed, and what it costs on the RR Lyrae stars. The peers' own run beside."""

import csv
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from compare import engines, files, sampling, workloads
from compare.common import Failure, Settings
from compare.files import Graph
from compare.models import Model
from compare.ours import Command
from compare.peers import Peer
from compare.workloads import Curve

NEIGHBOURS = 10
VOTERS = 5
FLOAT32 = "float32"
ORT_INT8 = "ORT's dynamic int8"


@dataclass(frozen=True)
class Precision:
    model: str
    name: str
    # Over lcembed in float32, as are the errors.
    speedup: float
    # None for a peer that is only timed.
    median_error: float | None = None
    worst_error: float | None = None
    # The share of a star's nearest neighbours that stay so, and how well they tell type ab from type c. None if the
    # model is too slow for a run to cover every star.
    overlap: float | None = None
    accuracy: float | None = None


def nearest(stars: np.ndarray, count: int) -> np.ndarray:
    """For each star, the others that are nearest in Euclidean distance."""
    squares = (stars**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * stars @ stars.T
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1)[:, :count]


def balanced_accuracy(stars: np.ndarray, is_ab: np.ndarray) -> float:
    """Each star is classed by a vote of its neighbours."""
    voted_ab = is_ab[nearest(stars, VOTERS)].mean(axis=1) > 0.5
    return float(voted_ab[is_ab].mean() + (~voted_ab[~is_ab]).mean()) / 2


def types(settings: Settings) -> np.ndarray:
    """Whether each star is of type ab, as labelled by Sesar et al. 2010, in the order of the workload's ids."""
    ids = np.unique(pq.read_table(settings.data / "curves/rrlyrae.parquet", columns=["id"])["id"].to_numpy())
    try:
        with (settings.data / "curves/rrlyrae-types.csv").open() as file:
            labels = {row["id"]: row["type"] for row in csv.DictReader(file)}
    except OSError as error:
        raise Failure(f"cannot read {error.filename}: {error.strerror}") from error
    return np.array([labels[str(star)] == "ab" for star in ids])


def compared(
    model: Model, name: str, speedup: float, rows: tuple[np.ndarray, np.ndarray], is_ab: np.ndarray | None
) -> Precision:
    """`rows` are the embeddings in float32, then in that precision."""
    errors = np.linalg.norm(rows[1] - rows[0], axis=1) / np.linalg.norm(rows[0], axis=1)
    overlap = accuracy = None
    if is_ab is not None:
        # A star is its bands' embeddings, joined.
        exact, rounded = (embeddings.reshape(len(is_ab), -1) for embeddings in rows)
        pairs = zip(nearest(exact, NEIGHBOURS), nearest(rounded, NEIGHBOURS), strict=True)
        overlap = float(np.mean([len(set(ours) & set(theirs)) for ours, theirs in pairs])) / NEIGHBOURS
        accuracy = balanced_accuracy(rounded, is_ab)
    return Precision(model.name, name, speedup, float(np.median(errors)), float(errors.max()), overlap, accuracy)


def timer(peer: Peer, model: Model, curves: list[Curve], settings: Settings) -> Callable[[], float]:
    """A timer of the peer's faster graph at its best batch size, in seconds for those curves."""
    lengths, searching = sampling.typical_windows(curves, model), settings.peer_seconds / 4
    setup = peer.best_batch(peer.choose_graph(lengths[0], {}, searching), lengths[0], searching)
    tokens = sum(sampling.tokens_of(curve, model) for curve in curves)
    return lambda: tokens / peer.tokens_per_second(setup, lengths, settings.peer_seconds)


def measure(model: Model, settings: Settings, notes: list[str]) -> list[Precision]:
    export = files.export(model, settings)
    command = Command(settings, model, files.weights(model, export))
    objects = command.objects("rrlyrae", command.startup_seconds())
    names = [FLOAT32]
    command.set_one_curve()
    for name in ("int16", "int8"):
        if command.offers(name):
            names.append(name)
        else:
            notes.append(f"{model.name}: this processor has no {name}")

    table = workloads.catalogue("rrlyrae", model, objects, settings.data)
    command.set_input(table)
    curves = workloads.clean_curves(table, model)
    stars = [curve for curve in curves if curve.key[0] < workloads.RRLYRAE_STARS]
    is_ab = types(settings) if objects >= workloads.RRLYRAE_STARS else None
    timers: dict[str, Callable[[], float]] = {name: partial(command.seconds, 1, name) for name in names}
    seconds: dict[str, float] = {}
    rows = {}

    # The peers run only where neighbours can be compared.
    sources = (
        [Graph("export", export), Graph("our graph", files.own_graph(model, settings))] if is_ab is not None else []
    )
    with (
        closing(Peer(engines.ORT, [files.quantised(model, graph, settings) for graph in sources], model)) as peer,
        closing(Peer(engines.OPENVINO_BFLOAT16, sources, model)) as bfloat16,
    ):
        if sources and "_bf16" in Path("/proc/cpuinfo").read_text():
            timers[engines.OPENVINO_BFLOAT16] = timer(bfloat16, model, curves, settings)
        if sources:
            # Only the export has the same weights as lcembed.
            timers[ORT_INT8], path = timer(peer, model, curves, settings), peer.graphs[0].path
            ((embeddings, _),) = peer.workers.each(1, engines.embed_one_by_one, model, path, 1, stars, np.inf)
            rows[ORT_INT8] = np.array([embeddings[curve.key] for curve in stars], dtype=np.float64)
        for name in list(timers) * settings.rounds:
            seconds[name] = min(seconds.get(name, np.inf), timers[name]())
            if name in names and name not in rows:
                embeddings = command.embeddings(len(curves))
                rows[name] = np.array([embeddings[curve.key] for curve in stars], dtype=np.float64)
    return [
        compared(model, name, seconds[FLOAT32] / seconds[name], (rows[FLOAT32], rows[name]), is_ab)
        if name in rows
        else Precision(model.name, name, seconds[FLOAT32] / seconds[name])
        for name in timers
    ]
