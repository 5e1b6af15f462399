"""What the wheel's tests share."""

import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path
from typing import Any

import lcembed
import light_curve.embed
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from parity.models import MODELS
from parity.simulation import simulate

ROOT = Path(__file__).resolve().parents[3]
DATA = Path(os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data"))
COLUMNS = ["id", "band", "status", "n_used", "n_dropped", "embedding"]


def class_name(model: str) -> str:
    return "Astromer1ZTF" if model == "astromer1-ztf" else MODELS[model].family.peer


def sized(model: str, options: dict[str, Any]) -> dict[str, Any]:
    is_sized = class_name(model) in ("ChronosBolt", "Moment1")
    return {"size": model.rsplit("-", 1)[1], **options} if is_sized else options


def our_model(model: str, path: Path | None, **options: Any) -> Any:
    return getattr(lcembed, class_name(model))(path, **sized(model, {"threads": 1, **options}))


def peer_model(model: str, session: Any, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return getattr(light_curve.embed, class_name(model))(session, **sized(model, options))


def arguments(model: str, counts: tuple[int, ...], seed: int = 1) -> list[NDArray[Any]]:
    """The arrays of a call, for a simulated curve with this many points in each of the model's windows."""
    family = MODELS[model].family
    curve = simulate(family, counts, seed)
    return [curve[name] for name in family.arguments]


def period_of(star: Any) -> Any:
    """In days, for the id of a simulated star."""
    return 0.41 + 0.0137 * (star % 100)


def simulated_stars(count: int, bands: str, points: int) -> pd.DataFrame:
    """One row per observation, with ids from 1000, `points` in each band, and one placeholder magnitude."""
    random, rows = np.random.default_rng(0), count * len(bands) * points
    ids = np.repeat(1000 + np.arange(count), len(bands) * points)
    band = np.tile(np.repeat(np.arange(len(bands)), points), count)
    time = 58_000 + np.sort(random.uniform(0, 60, (rows // points, points))).ravel()
    phase = 2 * np.pi * time / period_of(ids)
    mag = 17 - 0.2 * band + 0.4 * np.sin(phase) + 0.12 * np.sin(2 * phase + ids) + random.normal(0, 0.01, rows)
    mag[7] = 99.99
    error = random.uniform(0.005, 0.025, rows)
    return pd.DataFrame({"id": ids, "time": time, "mag": mag, "magerr": error, "band": np.array(list(bands))[band]})


def rows(table: Any) -> list[dict[str, Any]]:
    return pa.table(table).select(COLUMNS).to_pylist()


def assert_same(ours: NDArray[Any], theirs: NDArray[Any], limit: float = 1e-4) -> None:
    """Equal shapes and types, and each embedding within `limit` by relative L2 error."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    axes = (-2, -1) if ours.ndim > 2 else -1
    error = np.linalg.norm(ours - theirs, axis=axes) / np.linalg.norm(theirs, axis=axes)
    assert error.max() <= limit, f"relative error {error.max():.2e}"


def run_command(*words: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([sys.executable, "-m", "lcembed", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def run_script(code: str, *words: Any, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """In a fresh interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done
