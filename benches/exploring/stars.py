"""What neighbours and outliers are worth on the labelled variable stars."""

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
SMALLEST_CLASS = 20
SHORT_PERIOD = 1
SPACES = {
    "default": "",
    "time view alone": "time=1,phase=0,period=0,amplitude=0",
    "phase view alone": "period=0,amplitude=0",
    "period and amplitude alone": "phase=0,period=1",
}
# The neighbour whose distance ranks the outliers: the tenth, and the command's own choice.
KS = (10, 50)
# A space and a k.
Setting = tuple[str, int]
DEFAULT: Setting = ("default", KS[-1])


def neighbour_scores(table: Path, classes: pd.Series, weigh: str) -> tuple[float, float]:
    """The share of neighbours in a star's own class, and the leak."""
    lcembed("similar", table, "--all", "-k", NEIGHBOURS, f"--weigh={weigh}", "-o", table.with_name("found.parquet"))
    found = pd.read_parquet(table.with_name("found.parquet"))
    points = pd.read_parquet(table, columns=["id", "n_used"]).groupby("id")["n_used"].sum()
    theirs = found["neighbour"].map(points).groupby(found["id"]).median()
    same = found["id"].map(classes) == found["neighbour"].map(classes)
    return same.mean(), theirs.rank().corr(points[theirs.index].rank())


def planted_counts(
    table: Path, classes: pd.Series, absent: list[str] | None, settings: list[Setting]
) -> dict[Setting, str]:
    """For each setting, how many stars of the absent classes reach the top. With None, each trial draws them."""
    mixed, found, rows = table.with_name("mixed.parquet"), table.with_name("found.parquet"), pq.read_table(table)
    counts: dict[Setting, list[int]] = {setting: [] for setting in settings}
    for trial in range(TRIALS):
        random = np.random.default_rng(trial)
        is_absent = classes.isin(absent or random.choice(sorted(set(classes)), len(RARE_CLASSES), replace=False))
        planted = random.choice(classes.index[is_absent], PLANTED, replace=False)
        pq.write_table(rows.filter(pc.field("id").isin([*classes.index[~is_absent], *planted])), mixed)
        for (name, k), each in counts.items():
            lcembed("outliers", mixed, f"--weigh={SPACES[name]}", "-k", k, "-o", found)
            each.append(pd.read_parquet(found)["id"][:TOP].isin(planted).sum())
    return {key: f"{np.mean(each):.1f} ({min(each)} to {max(each)})" for key, each in counts.items()}


def planted_scores(table: Path, classes: pd.Series, absent: list[str] | None) -> dict[str, str]:
    shown = planted_counts(table, classes, absent, [(name, k) for name in SPACES for k in KS])
    return {name: ", ".join(shown[name, k] for k in KS) for name in SPACES}


def report_each_class(table: Path, classes: pd.Series) -> None:
    """Each class planted alone: in the whole table, and among the stars of short period."""
    short = table.with_name("short.parquet")
    pq.write_table(pq.read_table(table).filter(pc.field("period") < SHORT_PERIOD), short)
    of_short = classes[classes.index.isin(pd.read_parquet(short, columns=["id"])["id"])]
    print(f"{'planted alone':36} {'all stars':>18} {f'under {SHORT_PERIOD} day':>18}")
    for name in sorted(set(classes)):
        counts = [
            planted_counts(rows, labels, [name], [DEFAULT])[DEFAULT] if (labels == name).sum() >= PLANTED else "too few"
            for rows, labels in ((table, classes), (short, of_short))
        ]
        print(f"{name:36} {counts[0]:>18} {counts[1]:>18}", flush=True)


def report_sample(table: Path, sample: str, absent: dict[str, list[str] | None]) -> None:
    classes = pd.read_csv(DATA / f"{sample}-labels.csv", index_col="id")["class"]
    classes = classes[classes.groupby(classes).transform("size") >= SMALLEST_CLASS]
    lcembed("embed", DATA / f"{sample}.parquet", "--period=auto", "--view=time,phase", "--features", "-o", table)
    pq.write_table(pq.read_table(table).filter(pc.field("id").isin(list(classes.index))), table)
    planted = [planted_scores(table, classes, names) for names in absent.values()]
    title = f"{sample}, {classes.nunique()} classes"
    print(f"{title:28} {'same class':>10} {'leak':>6}" + "".join(f"{name:>34}" for name in absent))
    for name, weigh in SPACES.items():
        same, leak = neighbour_scores(table, classes, weigh)
        print(f"{name:28} {same:10.3f} {leak:6.2f}" + "".join(f"{scores[name]:>34}" for scores in planted), flush=True)
    report_each_class(table, classes)


def report(folder: Path) -> None:
    print(f"Of {PLANTED} planted stars, those in the top {TOP} for k in {KS}: the mean and range of {TRIALS} trials")
    report_sample(folder / "table.parquet", "catalina", {"rare classes": RARE_CLASSES, "random classes": None})
    report_sample(folder / "table.parquet", "debosscher", {"random classes": None})
