"""What `--precision int8` gains in speed, and costs on a real task: telling RR Lyrae of type ab from type c."""

import csv
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq

from compare import files, workloads
from compare.common import Failure, Settings
from compare.models import Model
from compare.ours import Command, run_on_cores

NEIGHBOURS = 10
VOTERS = 5


@dataclass(frozen=True)
class Precision:
    model: str
    speedup: float
    median_error: float
    # The share of a star's nearest neighbours under float32 that int8 finds too.
    overlap: float
    float32_accuracy: float
    int8_accuracy: float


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


def measure(model: Model, settings: Settings) -> Precision:
    command = Command(settings, model, files.weights(model, files.export(model, settings)))
    table = workloads.catalogue("rrlyrae", model, workloads.RRLYRAE_STARS, settings.data)
    keys = [curve.key for curve in workloads.clean_curves(table, model)]
    command.set_input(table)
    seconds, curves = {"float32": np.inf, "int8": np.inf}, {}
    for name in list(seconds) * settings.rounds:
        seconds[name] = min(seconds[name], run_on_cores([*command.fresh_run(1), "--precision", name], 1)[0])
        embeddings = command.embeddings(len(keys))
        curves[name] = np.array([embeddings[key] for key in keys], dtype=np.float64)

    errors = np.linalg.norm(curves["int8"] - curves["float32"], axis=1) / np.linalg.norm(curves["float32"], axis=1)
    # A star is its bands' embeddings, joined.
    exact, rounded = (curves[name].reshape(workloads.RRLYRAE_STARS, -1) for name in ("float32", "int8"))
    pairs = zip(nearest(exact, NEIGHBOURS), nearest(rounded, NEIGHBOURS), strict=True)
    overlap = float(np.mean([len(set(ours) & set(theirs)) for ours, theirs in pairs])) / NEIGHBOURS
    accuracies = (balanced_accuracy(stars, types(settings)) for stars in (exact, rounded))
    return Precision(model.name, seconds["float32"] / seconds["int8"], float(np.median(errors)), overlap, *accuracies)
