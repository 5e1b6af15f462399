"""Catalogues to embed, as long-form tables, and the clean curves that the peers get from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from compare.common import Failure
from compare.models import Model

SIMULATED_POINTS = {"sparse": (5, 20), "long": (500, 2000), "full": (200, 200)}
WORKLOADS = ["rrlyrae", *SIMULATED_POINTS]
RRLYRAE_STARS = 483
SENTINEL_MAGNITUDE = 90
NANOJANSKY_ZERO_POINT = 31.4

# The id and the band of a row of lcembed's output. A multi-band model has no band there.
Key = tuple[int, str | None]


@dataclass(frozen=True)
class Curve:
    key: Key
    time: np.ndarray
    value: np.ndarray
    error: np.ndarray
    # Indices into the model's bands.
    band: np.ndarray


def applies(workload: str, model: Model) -> bool:
    return workload != "full" or model.is_astromer


def rrlyrae(data: Path, objects: int) -> pa.Table:
    """Evenly drawn stars, or all of them over again under new ids. Sentinel magnitudes stay in."""
    path = data / "curves/rrlyrae.parquet"
    if not path.is_file():
        raise Failure(f"{path} is missing: name the data folder with --data")
    table = pq.read_table(path)
    # lcembed also drops the five points that only their error marks, and the peers' cleaning would not.
    table = table.filter((pc.field("magerr") < SENTINEL_MAGNITUDE) | (pc.field("mag") >= SENTINEL_MAGNITUDE))
    stars, star_of_row = np.unique(table["id"].to_numpy(), return_inverse=True)
    repeats, rest = divmod(objects, len(stars))
    drawn = ((np.arange(rest) + 0.5) * len(stars) / max(rest, 1)).astype(int)
    column = table.schema.get_field_index("id")
    copies = [table.set_column(column, "id", pa.array(star_of_row + n * len(stars))) for n in range(repeats + 1)]
    copies[-1] = copies[-1].filter(np.isin(star_of_row, drawn))
    return pa.concat_tables(copies)


def simulated(workload: str, model: Model, objects: int) -> pa.Table:
    """Noisy periodic stars. Their lengths cover the range evenly, however few they are."""
    random = np.random.default_rng(0)
    fewest, most = SIMULATED_POINTS[workload]
    fewest = max(fewest, model.min_points)
    lengths = fewest + ((np.arange(objects) + 0.5) / objects * (most + 1 - fewest)).astype(int)
    ids = np.repeat(np.arange(objects), random.permutation(lengths))
    time = random.uniform(58200, 59900, len(ids))
    time = time[np.lexsort((time, ids))]
    mean, amplitude, period = random.uniform([15, 0.3, 0.3], [21, 1, 30], (objects, 3))[ids].T
    error = random.uniform(0.02, 0.2, len(ids))
    mag = mean + amplitude * np.sin(2 * np.pi * time / period) + random.normal(0, error)
    band = random.choice(list(model.bands or "r"), len(ids))
    return pa.table({"id": ids, "time": time, "band": band, "mag": mag.round(3), "magerr": error.round(3)})


def catalogue(workload: str, model: Model, objects: int, data: Path) -> pa.Table:
    table = rrlyrae(data, objects) if workload == "rrlyrae" else simulated(workload, model, objects)
    if model.bands:
        table = table.filter(pc.is_in(table["band"], pa.array(list(model.bands))))
    if model.takes_flux:
        table = table.filter(pc.less(table["mag"], SENTINEL_MAGNITUDE))
        flux = 10 ** (0.4 * (NANOJANSKY_ZERO_POINT - table["mag"].to_numpy()))
        table = table.select(["id", "time", "band"]).append_column("flux", pa.array(flux))
    return table


def clean_curves(table: pa.Table, model: Model) -> list[Curve]:
    """One for each row of lcembed's output: without sentinels, and in order of time."""
    if not model.takes_flux:
        table = table.filter(pc.less(table["mag"], SENTINEL_MAGNITUDE))
    groups = ["id"] if model.bands else ["id", "band"]
    table = table.sort_by([(column, "ascending") for column in [*groups, "time"]])
    ids, time = table["id"].to_numpy(), table["time"].to_numpy()
    value = table["flux" if model.takes_flux else "mag"].to_numpy()
    error = np.ones_like(value) if model.takes_flux else table["magerr"].to_numpy()
    labels = list(model.bands) or pc.unique(table["band"]).to_pylist()
    band = pc.index_in(table["band"], pa.array(labels)).to_numpy()

    starts_curve = np.diff(ids) != 0
    if not model.bands:
        starts_curve |= np.diff(band) != 0
    edges = [0, *(np.flatnonzero(starts_curve) + 1), len(ids)]
    return [
        Curve((int(ids[a]), None if model.bands else labels[band[a]]), time[a:b], value[a:b], error[a:b], band[a:b])
        for a, b in zip(edges, edges[1:], strict=False)
    ]
