"""Periods and classes of real objects, beside `light-curve` and nifty-ls. Exits with 1 if a target is missed.

PYTHONPATH=benches OMP_NUM_THREADS=1 python -m science DATA [--parts catalina,mallorn,...] [--previous BINARY]

It needs the command, the wheel, `tests/requirements/{ci,ci-python,science}.txt`, and the files named in `stars.py`.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from . import baseline, periods, simulated, transients
from .forests import Forests, columns
from .ours import embed
from .report import missed, report
from .stars import FILES, Floats, Sample

# The least shares of right periods, and of right or half.
LEAST_HITS = {"catalina": (0.80, 0.92), "rrlyrae": (0.94, 0.94)}
SHARES = "{:.1%}; {:.1%}; {:.1%}; {:.1%}"


def hand_made(sample: Sample, cache: Path | None) -> tuple[Floats, float]:
    """The baseline's features, and their processor seconds."""
    if cache and (file := cache / f"{sample.name}.npz").exists():
        return np.load(file)["features"], float(np.load(file)["seconds"])
    stars = list(sample.stars())
    start = time.process_time()
    features = np.array([baseline.features(star) for star in stars])
    seconds = time.process_time() - start
    if cache:
        np.savez(file, features=features, seconds=seconds)
    return features, seconds


def compare_periods(sample: Sample, table: Any, theirs: Floats) -> None:
    if sample.name in LEAST_HITS:
        published, (least_right, least_with_halves) = sample.labels["period"], LEAST_HITS[sample.name]
        ours = periods.hits(table["period"], published)
        is_met = ours[0] >= least_right and ours[0] + ours[1] >= least_with_halves
        report("Periods to 1%: right; half; twice; wrong", SHARES.format(*ours), is_met)
        report("  the baseline's", SHARES.format(*periods.hits(theirs, published)))
    report("No period", f"{table['period'].isna().mean():.1%}")
    error = periods.largest_power_error(sample, table)
    report("Largest error of the power", f"{error:.1e}", error < 1e-3)
    is_same = periods.is_repeatable(sample, table)
    report("Same in another batch, on two threads", str(is_same), is_same)


def compare_stars(sample: Sample, forests: Forests, cache: Path | None, previous: str | None) -> None:
    features, their_seconds = hand_made(sample, cache)
    options = ["--features", "--view=time,phase", "--wide", f"--bands={','.join(next(sample.stars()))}"]
    (table, seconds), labels = embed(sample.curves, *options), sample.labels["class"].to_numpy(str)
    ours, theirs = 1000 * seconds / len(table), 1000 * their_seconds / len(features)
    table = table.loc[sample.labels.index]
    compare_periods(sample, table, features[:, 0])
    report("ms a star, for `embed` and for the baseline", f"{ours:.1f} against {theirs:.1f}")
    if previous:
        old_table, old_seconds = embed(sample.curves, *options, binary=previous)
        ratio = seconds / old_seconds
        report("  over the previous release's", f"{ratio:.2f}", ratio <= 1.25 if sample.name == "catalina" else None)
    if not forests.seeds:
        return

    (hand_made_score, _), (score, _) = forests.score(features, labels), forests.score(columns(table), labels)
    report("Balanced accuracy of the baseline", f"{hand_made_score:.1f}")
    report("  of a forest on the columns", f"{score:.1f}", score >= hand_made_score - 1)
    if previous:
        old_score, _ = forests.score(columns(old_table.loc[sample.labels.index]), labels)
        report("  of one on the previous release's", f"{old_score:.1f}", score >= old_score)
    report("The columns; with the embedding; the embedding", forests.with_network(table, labels))


def compare_eclipses(sample: Sample) -> None:
    found = embed(sample.curves, "--model=none", "--period=auto")[0].loc[sample.labels.index, "period"]
    right, half, twice, wrong = periods.hits(found, sample.labels["period"], 0.002)
    is_met = right >= 0.6 and right + half + twice >= 0.8 and wrong <= 0.12
    report("Periods to 0.2%: right; half; twice; wrong", SHARES.format(right, half, twice, wrong), is_met)


def compare_periodograms(sample: Sample) -> None:
    times = periods.milliseconds(sample, 100)
    ours = times.pop("lcembed")
    for peer, theirs in times.items():
        report(f"ms for {periods.STEPS:,} frequencies: {peer}", f"{theirs:.1f}")
    ratio = min(times.values()) / ours
    report("  lcembed, the whole search", f"{ours:.2f}: {ratio:.1f} times the fastest", ratio >= 4)
    simulated.dense_curves()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default=",".join([*FILES, "simulated", "speed"]))
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3, help="repeats of the cross-validation; 0 skips it")
    parser.add_argument("--previous", metavar="BINARY", help="an earlier release's command, to compare with")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results, for a quick second run")
    options = parser.parse_args()
    forests = Forests(options.trees, options.seeds)
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)

    for part in options.parts.split(","):
        print(part)
        if part == "simulated":
            simulated.false_periods()
            simulated.sparse_curves()
        elif part == "speed":
            compare_periodograms(Sample.open(options.data, "catalina"))
        elif part == "eclipsing":
            compare_eclipses(Sample.open(options.data, part))
        elif part in transients.LEAST_GAIN:
            transients.compare(Sample.open(options.data, part), forests, options.cache)
        else:
            compare_stars(Sample.open(options.data, part), forests, options.cache, options.previous)
    sys.exit(bool(missed))


main()
