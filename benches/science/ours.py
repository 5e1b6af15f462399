"""Running the command."""

import os
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

BINARY = os.environ.get("LCEMBED_BIN", str(Path(__file__).parents[2] / "target/release/lcembed"))


def embed(curves: Path, *options: str, threads: int = 1) -> tuple[Any, float]:
    """The table, with a row for each object in the order of ids, and the processor seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.parquet")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([BINARY, "embed", curves, "-o", output, "-q", f"--threads={threads}", *options], check=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return pd.read_parquet(output).drop_duplicates("id").set_index("id").sort_index(), seconds
