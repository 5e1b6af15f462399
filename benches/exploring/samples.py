"""The labelled samples, embedded by the README's recipe."""

import os
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .command import ROOT, lcembed

DATA = Path(os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data")) / "labelled"
SMALLEST_CLASS = 13
RECIPE = ("--view=shape", "--features")
OF_SAMPLE = {"mallorn": ("--zero-point=23.9", "--bands=u,g,r,i,z,y"), "ztf-transients": ("--zero-point=23.9",)}


def labels(sample: str) -> pd.Series:
    """The class of each object, but for the classes that are too small to score and for MALLORN's SLSN."""
    classes = pd.read_csv(DATA / f"{sample}-labels.csv", index_col="id")["class"]
    classes = classes[classes != "SLSN"] if sample == "mallorn" else classes
    return classes[classes.groupby(classes).transform("size") >= SMALLEST_CLASS]


def embedded(sample: str, folder: Path, *options: str, recipe: tuple[str, ...] = RECIPE) -> Path:
    """The table of a sample's labelled objects. One that is in `folder` already is used again."""
    table = folder / f"{sample}{''.join((*recipe, *options))}.parquet"
    if not table.exists():
        lcembed("embed", DATA / f"{sample}.parquet", *recipe, *options, *OF_SAMPLE.get(sample, ()), "-o", table)
        pq.write_table(pq.read_table(table).filter(pc.field("id").isin(list(labels(sample).index))), table)
    return table
