"""Settings, failures and measures that every part of the benchmark shares."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PARITY_LIMIT = 1e-4

Feeds = dict[str, np.ndarray]


class Failure(Exception):
    """A measurement that could not be made. It is reported, and the run goes on."""


@dataclass(frozen=True)
class Settings:
    binary: Path
    data: Path
    # None: make the exports that are missing, under `work`.
    exports: Path | None
    work: Path
    scratch: Path
    threads: list[int]
    seconds: float
    rounds: int

    @property
    def peer_seconds(self) -> float:
        """A peer has no start-up to amortise, so a shorter round gives its rate."""
        return self.seconds / 3


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def last_line(text: object) -> str:
    lines = str(text).strip().splitlines()
    return lines[-1][:300] if lines else "no message"


def run(command: Sequence[str | Path], cwd: Path = ROOT) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        progress(done.stderr.rstrip())
        name = " ".join([Path(command[0]).name, *map(str, command[1:3])])
        raise Failure(f"`{name}` ended with status {done.returncode}: {last_line(done.stderr)}")
    return done


def write_runnable(model: str, path: Path) -> Path:
    """Our graph in the published signature, which the peers can run."""
    run([sys.executable, "-m", "parity.runnable", model, path], cwd=ROOT / "tests")
    return path


def worst_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest relative L2 error over the first axis; infinite for NaN or another shape."""
    if found.shape != expected.shape:
        return float("inf")
    rows = expected.reshape(len(expected), -1).astype(np.float64)
    errors = np.linalg.norm(found.reshape(rows.shape) - rows, axis=1) / np.linalg.norm(rows, axis=1)
    return float(np.where(np.isnan(errors), np.inf, errors).max())
