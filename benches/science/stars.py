"""The labelled samples. `docs/science.md` says where each comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# The times, magnitudes and errors of each band, in time order.
Star = dict[str, tuple[Floats, Floats, Floats]]

FILES = {
    "catalina": ("labelled/catalina.parquet", "labelled/catalina-labels.csv"),
    "debosscher": ("labelled/debosscher.parquet", "labelled/debosscher-labels.csv"),
    "rrlyrae": ("curves/rrlyrae.parquet", "curves/rrlyrae-types.csv"),
    "eclipsing": ("labelled/eclipsing.parquet", "labelled/eclipsing-labels.csv"),
    "mallorn": ("labelled/mallorn.parquet", "labelled/mallorn-labels.csv"),
    "ztf-transients": ("labelled/ztf-transients.parquet", "labelled/ztf-transients-labels.csv"),
}
SMALLEST_CLASS = 13
SENTINEL = 90


@dataclass(frozen=True)
class Sample:
    name: str
    curves: Path
    # By id: `class`, and `period` if published.
    labels: Any

    @classmethod
    def open(cls, folder: Path, name: str) -> "Sample":
        curves, labels = (folder / file for file in FILES[name])
        table = pd.read_csv(labels, index_col="id").rename(columns={"type": "class"}).sort_index()
        if name == "mallorn":
            table = table[table["class"] != "SLSN"]
        elif name == "debosscher":
            table = table[table.groupby("class")["class"].transform("size") >= SMALLEST_CLASS]
        return cls(name, curves, table)

    def stars(self) -> Iterator[Star]:
        """In the order of `labels`, each with every band of the sample."""
        rows = pd.read_parquet(self.curves).rename(columns={"magerr": "error"})
        rows = rows[(rows[["mag", "error"]].abs() < SENTINEL).all(axis=1)].sort_values("time", kind="stable")
        rows = rows.drop_duplicates(["id", "band", "time", "mag"])
        time, mag, error = (rows[column].to_numpy(float) for column in ("time", "mag", "error"))
        bands = sorted(rows["band"].unique(), key="ugriz".find)
        places = rows.groupby(["id", "band"]).indices
        for star in self.labels.index:
            yield {band: (time[at := places[star, band]], mag[at], error[at]) for band in bands}
