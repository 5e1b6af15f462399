"""`train` beside `StackedClassifier`, the speed of `classify`, and what it leaves unknown."""

import time
from pathlib import Path

import lcembed
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from lcembed.sklearn import StackedClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

from .samples import DATA, embedded, labels

FOLDS, TIMED_OBJECTS, NOISE_CURVES = 5, 50_000, 300
# Of the transients' flux, in µJy.
ZERO_POINT = 23.9


def compare(table: pa.Table, sample: str) -> None:
    """Both learn from the same four fifths and are scored on the rest."""
    truth = table["class"].to_numpy()
    predicted = {name: np.empty(len(truth), object) for name in ("train", "stacked")}
    seconds = dict.fromkeys(predicted, 0.0)
    for learnt, held in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(truth, truth):
        start = time.process_time()
        ours = lcembed.train(table.take(learnt), "class", quiet=True)
        middle = time.process_time()
        theirs = StackedClassifier().fit(table.take(learnt), "class")
        seconds["train"] += middle - start
        seconds["stacked"] += time.process_time() - middle
        predicted["train"][held] = lcembed.classify(ours, table.take(held), quiet=True)["predicted_class"]
        predicted["stacked"][held] = theirs.predict(table.take(held))
    is_known = pd.notna(predicted["train"])
    known = {
        name: balanced_accuracy_score(truth[is_known], found[is_known].astype(str)) for name, found in predicted.items()
    }
    print(
        f"{sample:12} {known['train']:8.3f} {known['stacked']:8.3f} {1 - is_known.mean():8.1%} "
        f"{seconds['train'] / FOLDS:8.1f} {seconds['stacked'] / FOLDS:8.1f}",
        flush=True,
    )


def strangers() -> dict[str, pd.DataFrame]:
    """Curves of kinds that Catalina's classes lack, as magnitudes in its band."""
    stars, flux = pd.read_parquet(DATA / "catalina.parquet"), pd.read_parquet(DATA / "ztf-transients.parquet")
    flux = flux[(flux["band"] == "r") & (flux["flux"] > 0)]
    transients = flux[["id", "time"]].assign(
        band=stars["band"].iloc[0],
        mag=ZERO_POINT - 2.5 * np.log10(flux["flux"]),
        error=2.5 / np.log(10) * flux["error"] / flux["flux"],
    )
    noise = stars[stars["id"].isin(stars["id"].drop_duplicates().sample(NOISE_CURVES, random_state=0))]
    level = noise.groupby("id")["mag"].transform("median")
    return {
        "ZTF transients": transients,
        "white noise": noise.assign(mag=np.random.default_rng(0).normal(level, noise["error"])),
    }


def report(folder: Path) -> None:
    print(
        f"Balanced accuracy over {FOLDS} folds on the objects that get a class, and processor seconds for one training"
    )
    print(f"{'':12} {'train':>8} {'stacked':>8} {'unknown':>8} {'train':>8} {'stacked':>8}")
    for sample in ("catalina", "debosscher", "mallorn"):
        table = pq.read_table(embedded(sample, folder, "--wide"))
        compare(table.append_column("class", pa.array(labels(sample)[table["id"].to_numpy()])), sample)

    table = pq.read_table(embedded("catalina", folder, "--wide"))
    classifier = lcembed.train(
        table.append_column("class", pa.array(labels("catalina")[table["id"].to_numpy()])), "class"
    )
    for name, curves in strangers().items():
        found = lcembed.classify(classifier, curves, quiet=True)
        share = pd.isna(found["predicted_class"]).mean()
        print(f"Trained on Catalina, it gives no class to {share:.1%} of {len(found)} curves of {name}")
    many = table.take(np.arange(TIMED_OBJECTS) % len(table)).set_column(0, "id", pa.array(np.arange(TIMED_OBJECTS)))
    start = time.process_time()
    lcembed.classify(classifier, many, threads=1, quiet=True)
    print(f"Classifying a table takes {1e6 * (time.process_time() - start) / TIMED_OBJECTS:.1f} µs an object")
