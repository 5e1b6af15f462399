"""PYTHONPATH=benches python -m exploring PART. `docs/exploring.md` and `classification.md` give the figures."""

import argparse
import tempfile
from pathlib import Path

from . import scale


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m exploring", description=__doc__)
    parser.add_argument("part", choices=["stars", "classes", "queries", "search", "map"])
    parser.add_argument("--objects", type=int, help="[default: 100000 for queries, 1000000 for search, 50000 for map]")
    parser.add_argument("--threads", type=int, help="[default: 2 for map, else 1]")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "stars":
            from . import stars

            stars.report(Path(folder))
        elif arguments.part == "classes":
            from . import classes

            classes.report(Path(folder))
        elif arguments.part == "queries":
            from . import queries

            queries.report(Path(folder), arguments.objects or 100_000, arguments.threads or 1)
        elif arguments.part == "search":
            scale.report_search(Path(folder), arguments.objects or 1_000_000, arguments.threads or 1)
        else:
            scale.report_map(Path(folder), arguments.objects or 50_000, arguments.threads or 2)


if __name__ == "__main__":
    main()
