"""Where a model's weights come from, and loading them once per process."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from . import _ort
from ._lcembed import Engine, check_names
from ._runtime import OnnxRuntime


@dataclass(frozen=True)
class Weights:
    """All that another process needs to load the same model."""

    model: str
    pooling: str
    path: str | None
    """None for the published weights."""
    device: str
    threads: int
    sha256: str = ""
    """Empty until they have been loaded."""
    precision: str = "float32"


_loaded: weakref.WeakValueDictionary[Weights, Engine] = weakref.WeakValueDictionary()
# A worker unpickles a model for each task and then drops it, so the last few that it loaded are held here.
_held: deque[Engine] = deque(maxlen=4)
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def describe(
    model: str,
    pooling: str,
    session: Any,
    device: str | None,
    threads: int | None,
    precision: str | None,
    session_kwargs: Mapping[str, Any],
) -> Weights:
    """What a constructor's `session` stands for. Nothing is read yet."""
    if isinstance(session, Weights):
        precision = precision or session.precision
    if isinstance(session, Weights | OnnxRuntime):
        device, threads = device or session.device, session.threads if threads is None else threads
        session = session.path
    elif hasattr(session, "get_session_options"):
        session_kwargs = {"providers": session.get_providers(), "sess_options": session.get_session_options()}
        session = getattr(session, "_model_path", None) or session
    if session is not None and not isinstance(session, str | os.PathLike):
        raise TypeError(f"`session` is a {type(session).__name__} that names no file; use from_file(path) or from_hf()")
    path = None if session is None else os.path.abspath(os.path.expanduser(session))
    device, threads = _ort.translate(session_kwargs, device, threads)
    precision = str(precision or Weights.precision).lower()
    check_names(device, precision)
    return Weights(model, pooling, path, device, threads, precision=precision)


def load(weights: Weights) -> tuple[Weights, Engine]:
    """The same weights with their checksum, and their engine."""
    engine = Engine(weights.model, weights.pooling, weights.path, weights.device, weights.threads, weights.precision)
    if weights.sha256 and engine.weights_sha256 != weights.sha256:
        raise ValueError(
            f"{weights.path or weights.model} has the SHA-256 {engine.weights_sha256}, but the model was "
            f"pickled with {weights.sha256}; restore those weights, or build the model again"
        )
    weights = replace(weights, sha256=engine.weights_sha256)
    _loaded[weights] = engine
    return weights, engine


def shared(weights: Weights) -> tuple[Weights, Engine]:
    """As `load`, but once for all the copies of a model that a process unpickles."""
    with _lock:
        if (engine := _loaded.get(weights)) is None:
            _, engine = load(weights)
            # Also without the checksum, for the other copies of a model that was pickled before it had loaded.
            _loaded[weights] = engine
            _held.append(engine)
        return replace(weights, sha256=engine.weights_sha256), engine
