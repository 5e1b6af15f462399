"""What neighbours and outliers are worth on the labelled stars and transients."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .command import lcembed
from .samples import DATA, RECIPE, embedded, labels

NEIGHBOURS, PLANTED, TOP, TRIALS = 10, 20, 50, 10
# What is left is RR Lyrae, eclipsing and rotating stars.
RARE_CLASSES = ["ACEP", "CepII", "DSCT", "LPV"]
NUMBERS = (
    "period amplitude variability f_rainbow_temperature f_rainbow_cooling f_rainbow_fall f_rainbow_chi2 f_fall_fifth"
)
SPACES = {
    "default": "",
    "the view alone": ",".join(f"{name}=0" for name in NUMBERS.split()),
    "the numbers alone": "shape=0",
}
NOVA_HOSTS = 600


def neighbour_scores(table: Path, classes: pd.Series, weigh: str) -> tuple[float, float]:
    """The share of neighbours in an object's own class, as the mean over the classes, and the leak."""
    lcembed("similar", table, "--all", "-k", NEIGHBOURS, f"--weigh={weigh}", "-o", table.with_name("found.parquet"))
    found = pd.read_parquet(table.with_name("found.parquet"))
    points = pd.read_parquet(table, columns=["id", "n_used"]).groupby("id")["n_used"].sum()
    theirs = found["neighbour"].map(points).groupby(found["id"]).median()
    same = found["id"].map(classes) == found["neighbour"].map(classes)
    return same.groupby(found["id"].map(classes)).mean().mean(), theirs.rank().corr(points[theirs.index].rank())


def planted_counts(table: Path, classes: pd.Series, absent: list[str] | None) -> str:
    """How many stars of the absent classes reach the top. With None, each trial draws the classes."""
    mixed, found, rows = table.with_name("mixed.parquet"), table.with_name("found.parquet"), pq.read_table(table)
    counts = []
    for trial in range(TRIALS):
        random = np.random.default_rng(trial)
        is_absent = classes.isin(absent or random.choice(sorted(set(classes)), len(RARE_CLASSES), replace=False))
        planted = random.choice(classes.index[is_absent], PLANTED, replace=False)
        pq.write_table(rows.filter(pc.field("id").isin([*classes.index[~is_absent], *planted])), mixed)
        lcembed("outliers", mixed, "-o", found)
        counts.append(pd.read_parquet(found)["id"][:TOP].isin(planted).sum())
    return f"{np.mean(counts):.1f} ({min(counts)} to {max(counts)})"


def rank_of_a_nova(folder: Path) -> int:
    """One of Catalina's stars gets an outburst of 5 magnitudes in place of its own variations."""
    stars = pd.read_parquet(DATA / "catalina.parquet")
    chosen = stars["id"].drop_duplicates().sample(NOVA_HOSTS + 1, random_state=0)
    stars = stars[stars["id"].isin(chosen)].astype({"mag": float})
    nova = stars[stars["id"] == chosen.iloc[0]]
    days = (nova["time"] - nova["time"].median()).clip(lower=-100)
    outburst = 100 * np.exp(-days / 40) / (1 + np.exp(-days / 2))
    stars.loc[nova.index, "mag"] = np.random.default_rng(0).normal(17 - 2.5 * np.log10(1 + outburst), 0.08)
    stars.to_parquet(folder / "hosts.parquet")
    lcembed("embed", folder / "hosts.parquet", *RECIPE, "-o", folder / "nova.parquet")
    lcembed("outliers", folder / "nova.parquet", "-o", folder / "found.parquet")
    return int(pd.read_parquet(folder / "found.parquet").set_index("id")["rank"][chosen.iloc[0]])


def report(folder: Path) -> None:
    print(f"{'':44} {'same class':>10} {'leak':>6}")
    rows = [(name, embedded(name, folder), SPACES) for name in ("catalina", "debosscher", "mallorn", "ztf-transients")]
    rows.append(("catalina", embedded("catalina", folder, recipe=()), {"plain": "", "plain, as stored": "embedding=1"}))
    for sample, table, spaces in rows:
        for name, weigh in spaces.items():
            same, leak = neighbour_scores(table, labels(sample), weigh)
            print(f"{f'{sample}, {name}':44} {same:10.3f} {leak:6.2f}", flush=True)
    print(f"Of {PLANTED} stars planted in Catalina, those in the top {TOP}: the mean and range of {TRIALS} trials")
    for name, absent in (("rare classes", RARE_CLASSES), ("random classes", None)):
        print(f"{name:44} {planted_counts(embedded('catalina', folder), labels('catalina'), absent)}", flush=True)
    print(f"A nova among {NOVA_HOSTS} stars has the rank {rank_of_a_nova(folder)}")
