"""PYTHONPATH=benches python -m exploring stars|search|map. `docs/exploring.md` gives the methods and the figures."""

import argparse
import tempfile
from pathlib import Path

from . import scale


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m exploring", description=__doc__)
    parser.add_argument("part", choices=["stars", "search", "map"])
    parser.add_argument("--objects", type=int, help="[default: 1000000 for search, 50000 for map]")
    parser.add_argument("--threads", type=int, help="[default: 1 for search, 2 for map]")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "stars":
            from . import stars

            stars.report(Path(folder))
        elif arguments.part == "search":
            scale.report_search(Path(folder), arguments.objects or 1_000_000, arguments.threads or 1)
        else:
            scale.report_map(Path(folder), arguments.objects or 50_000, arguments.threads or 2)


if __name__ == "__main__":
    main()
