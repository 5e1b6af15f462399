"""What neighbours and outliers are worth on the labelled variable stars of the Catalina Surveys."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .command import ROOT, lcembed

DATA = Path(os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data")) / "labelled"
NEIGHBOURS, PLANTED, TOP, TRIALS = 10, 20, 50, 10
# What is left is RR Lyrae, eclipsing and rotating stars.
RARE_CLASSES = ["ACEP", "CepII", "DSCT", "LPV"]
SPACES = {
    "default": "",
    "time view alone": "time=1,phase=0,period=0,amplitude=0",
    "phase view alone": "period=0,amplitude=0",
    "period and amplitude alone": "phase=0",
    "all four alike": "time=1,period=1",
}


def neighbour_scores(table: Path, classes: pd.Series, weigh: str) -> tuple[float, float]:
    """The share of neighbours in a star's own class, and the leak."""
    lcembed("similar", table, "--all", "-k", NEIGHBOURS, f"--weigh={weigh}", "-o", table.with_name("found.parquet"))
    found = pd.read_parquet(table.with_name("found.parquet"))
    points = pd.read_parquet(table, columns=["id", "n_used"]).groupby("id")["n_used"].sum()
    theirs = found["neighbour"].map(points).groupby(found["id"]).median()
    same = found["id"].map(classes) == found["neighbour"].map(classes)
    return same.mean(), theirs.rank().corr(points[theirs.index].rank())


def planted_scores(table: Path, classes: pd.Series, absent: list[str] | None) -> dict[str, str]:
    """For each space, how many stars of the absent classes reach the top. With None, each trial draws its classes."""
    mixed, found, rows = table.with_name("mixed.parquet"), table.with_name("found.parquet"), pq.read_table(table)
    counts: dict[str, list[int]] = {name: [] for name in SPACES}
    for trial in range(TRIALS):
        random = np.random.default_rng(trial)
        is_absent = classes.isin(absent or random.choice(sorted(set(classes)), len(RARE_CLASSES), replace=False))
        planted = random.choice(classes.index[is_absent], PLANTED, replace=False)
        pq.write_table(rows.filter(pc.field("id").isin([*classes.index[~is_absent], *planted])), mixed)
        for name, weigh in SPACES.items():
            lcembed("outliers", mixed, f"--weigh={weigh}", "-o", found)
            counts[name].append(pd.read_parquet(found)["id"][:TOP].isin(planted).sum())
    return {name: f"{np.mean(each):.1f} ({min(each)} to {max(each)})" for name, each in counts.items()}


def report(folder: Path) -> None:
    table = folder / "table.parquet"
    lcembed("embed", DATA / "catalina.parquet", "--period=auto", "--view=time,phase", "--features", "-o", table)
    classes = pd.read_csv(DATA / "catalina-labels.csv", index_col="id")["class"]
    rare, drawn = planted_scores(table, classes, RARE_CLASSES), planted_scores(table, classes, None)
    print(f"Of {PLANTED} planted stars, those in the top {TOP}: the mean of {TRIALS} trials, and their range")
    print(f"{'space':28} {'same class':>10} {'leak':>6} {'rare classes':>18} {'random classes':>18}")
    for name, weigh in SPACES.items():
        same, leak = neighbour_scores(table, classes, weigh)
        print(f"{name:28} {same:10.3f} {leak:6.2f} {rare[name]:>18} {drawn[name]:>18}")
