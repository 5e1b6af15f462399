"""Where a model's weights come from, and loading them once per process."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from . import _ort
from ._lcembed import Engine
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

    def load(self) -> Engine:
        return Engine(self.model, self.pooling, self.path, self.device, self.threads)


_loaded: weakref.WeakValueDictionary[Weights, Engine] = weakref.WeakValueDictionary()
# A worker unpickles a model for each task and then drops it, so the last few that it loaded are held here.
_held: deque[Engine] = deque(maxlen=4)
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def first_load(
    model: str, pooling: str, session: Any, device: str | None, threads: int | None, session_kwargs: Mapping[str, Any]
) -> tuple[Weights, Engine]:
    """Loads what a constructor's `session` stands for."""
    if isinstance(session, Weights | OnnxRuntime):
        device, threads = device or session.device, session.threads if threads is None else threads
        session = session.path
    elif hasattr(session, "get_session_options"):
        session_kwargs = {"providers": session.get_providers(), "sess_options": session.get_session_options()}
        session = getattr(session, "_model_path", None) or session
    if session is not None and not isinstance(session, str | os.PathLike):
        raise TypeError(f"`session` is a {type(session).__name__} that names no file; use from_file(path) or from_hf()")
    path = None if session is None else os.path.abspath(os.path.expanduser(session))
    weights = Weights(model, pooling, path, *_ort.translate(session_kwargs, device, threads))
    engine = weights.load()
    weights = replace(weights, sha256=engine.weights_sha256)
    _loaded[weights] = engine
    return weights, engine


def shared(weights: Weights) -> Engine:
    """The engine of an unpickled model."""
    with _lock:
        if (engine := _loaded.get(weights)) is None:
            engine = weights.load()
            if engine.weights_sha256 != weights.sha256:
                raise ValueError(
                    f"{weights.path or weights.model} has the SHA-256 {engine.weights_sha256}, but the model was "
                    f"pickled with {weights.sha256}; restore those weights, or build the model again"
                )
            _loaded[weights] = engine
            _held.append(engine)
        return engine
