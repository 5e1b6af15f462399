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
from numpy.typing import NDArray
from parity.models import MODELS
from parity.simulation import simulate

ROOT = Path(__file__).resolve().parents[3]
DATA = Path(os.environ.get("LCEMBED_DATA", ROOT.parent / "shared/data"))
ASTROMER1 = DATA / "models/astromer1-macho.onnx"
HATS = DATA / "surveys/hats/small_sky_nested"
COMMAND = Path(sys.executable).with_name("lcembed")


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


def assert_same(ours: NDArray[Any], theirs: NDArray[Any], limit: float = 1e-4) -> None:
    """Equal shapes and types, and each embedding within `limit` by relative L2 error."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    axes = (-2, -1) if ours.ndim > 2 else -1
    error = np.linalg.norm(ours - theirs, axis=axes) / np.linalg.norm(theirs, axis=axes)
    assert error.max() <= limit, f"relative error {error.max():.2e}"


def run_command(*words: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def run_script(code: str, *words: Any, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """In a fresh interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done
