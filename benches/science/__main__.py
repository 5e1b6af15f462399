"""Periods and classes of real variable stars, beside `light-curve` and nifty-ls. Exits with 1 if a target is missed.

PYTHONPATH=benches OMP_NUM_THREADS=1 python -m science DATA [--samples catalina,debosscher,rrlyrae]

It needs the command, the wheel, `tests/requirements/{ci,ci-python,science}.txt`, and the files named in `stars.py`.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lcembed.sklearn import StackedClassifier, evaluate
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from . import baseline, periods
from .ours import embed
from .stars import FILES, Floats, Sample

# The least shares of right periods, and of right or half.
LEAST_HITS = {"catalina": (0.65, 0.88), "rrlyrae": (0.90, 0.90)}
missed: list[str] = []


def report(what: str, figure: str, is_met: bool | None = None) -> None:
    print(f"  {what:46}{figure:34}{'' if is_met is None else 'met' if is_met else 'MISSED'}".rstrip(), flush=True)
    if is_met is not None and not is_met:
        missed.append(what)


def hand_made(sample: Sample, cache: Path | None) -> tuple[Floats, float]:
    """The baseline's features, and their processor seconds."""
    if cache and (file := cache / f"{sample.name}.npz").exists():
        return np.load(file)["features"], float(np.load(file)["seconds"])
    stars = list(sample.stars())
    start = time.process_time()
    features = np.array([baseline.features(star) for star in stars])
    seconds = time.process_time() - start
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(file, features=features, seconds=seconds)
    return features, seconds


def compare_periods(sample: Sample, table: Any, theirs: Floats) -> None:
    if sample.name in LEAST_HITS:
        ours, published = periods.hits(table["period"], sample.labels["period"]), sample.labels["period"]
        is_met = all(np.greater_equal(ours, LEAST_HITS[sample.name]))
        report("Periods within 1%; with halves", "{:.1%}; {:.1%}".format(*ours), is_met)
        report("  the baseline's", "{:.1%}; {:.1%}".format(*periods.hits(theirs, published)))
    report("No period", f"{table['period'].isna().mean():.1%}")
    error = periods.largest_power_error(sample, table)
    report("Largest error of the power", f"{error:.1e}", error < 1e-3)
    is_same = periods.is_repeatable(sample, table)
    report("Same in another batch, on two threads", str(is_same), is_same)


def compare_classes(sample: Sample, table: Any, features: Floats, trees: int, seeds: int) -> None:
    labels, scores = sample.labels["class"].to_numpy(str), []
    for seed in range(seeds):
        forest = RandomForestClassifier(trees, class_weight="balanced", random_state=seed)
        ours = evaluate(
            table.reset_index(drop=True), labels, StackedClassifier(forest=forest, random_state=seed), quiet=True
        )
        # The same folds as `evaluate` draws.
        guesses = cross_val_predict(forest, features, labels, cv=StratifiedKFold(5, shuffle=True, random_state=seed))
        theirs = balanced_accuracy_score(labels, guesses)
        scores.append(
            {"theirs": theirs, "stacked": ours.with_network, "plain": ours.without_network, "alone": ours.network_alone}
        )
    mean = 100 * pd.DataFrame(scores).mean()
    report("Balanced accuracy of the baseline", f"{mean['theirs']:.1f}")
    report("  of the stacked classifier", f"{mean['stacked']:.1f}", mean["stacked"] >= mean["theirs"] - 1)
    report("  of a forest on period and f_*", f"{mean['plain']:.1f}", mean["plain"] >= mean["theirs"] - 1)
    report("  of the embedding alone", f"{mean['alone']:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", default=",".join(FILES))
    parser.add_argument("--view", default="time,phase")
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3, help="repeats of the cross-validation; 0 skips it")
    parser.add_argument("--timed-stars", type=int, default=100, help="for the periodograms; 0 skips them")
    parser.add_argument("--cache", type=Path, help="keeps the baseline's features and time, for a quick second run")
    options = parser.parse_args()

    for name in options.samples.split(","):
        sample = Sample.open(options.data, name)
        print(f"{name}: {len(sample.labels):,} stars of {sample.labels['class'].nunique()} classes")
        features, their_seconds = hand_made(sample, options.cache)
        sample_bands = list(next(sample.stars()))
        bands = ",".join(sample_bands)
        table, seconds = embed(sample.curves, "--features", f"--view={options.view}", "--wide", f"--bands={bands}")
        ours, theirs = 1000 * seconds / len(table), 1000 * their_seconds / len(features)
        table = table.loc[sample.labels.index]
        compare_periods(sample, table, features[:, 0])
        figure = f"{ours:.1f} against {theirs:.1f}: {ours / theirs:.2f}"
        # With several bands, the baseline describes one and `embed` all.
        report(
            "ms a star, for `embed` and for the baseline",
            figure,
            ours <= theirs / 3 if len(sample_bands) == 1 else None,
        )
        if options.seeds:
            compare_classes(sample, table, features, options.trees, options.seeds)

    if options.timed_stars:
        print(f"ms for {periods.STEPS:,} frequencies, on one thread")
        times = periods.milliseconds(Sample.open(options.data, "catalina"), options.timed_stars)
        ours = times.pop("lcembed")
        for peer, theirs in times.items():
            report(peer, f"{theirs:.1f}")
        ratio = min(times.values()) / ours
        report("lcembed, the whole search", f"{ours:.2f}: {ratio:.1f} times the fastest", ratio >= 4)
    sys.exit(bool(missed))


main()
