"""Running the command."""

import os
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

BINARY = os.environ.get("LCEMBED_BIN", str(Path(__file__).parents[2] / "target/release/lcembed"))


def run(*command: str | Path) -> float:
    """Its processor seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def embed(curves: Path, *options: str, threads: int = 1, binary: str = BINARY) -> tuple[Any, float]:
    """The table, with a row for each object in the order of ids, and the processor seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.parquet")
        seconds = run(binary, "embed", curves, "-o", output, "-q", f"--threads={threads}", *options)
        return pd.read_parquet(output).drop_duplicates("id").set_index("id").sort_index(), seconds


@contextmanager
def saved(rows: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(path := Path(folder, "rows.parquet"), index=False)
        yield path


def embed_rows(rows: Any, *options: str, threads: int = 1) -> Any:
    with saved(rows) as path:
        return embed(path, *options, threads=threads)[0]


def seconds_per_object(rows: Any, *options: str) -> float:
    """Of the whole command; the best of three runs."""
    with saved(rows) as path:
        return min(embed(path, *options)[1] for _ in range(3)) / int(rows["id"].nunique())


def seconds_to_read(rows: Any) -> float:
    """The same for `inspect`, which only reads and cleans the curves."""
    with saved(rows) as path:
        return min(run(BINARY, "inspect", path, "--threads=1") for _ in range(3)) / int(rows["id"].nunique())
