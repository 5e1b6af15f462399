"""The peers' runtimes, and the loops that time them. These run in worker processes."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import onnxruntime
from light_curve import embed

from compare.common import Feeds
from compare.models import Model
from compare.workloads import Curve, Key

ORT = "ORT"
OPENVINO = "OpenVINO"
OPENVINO_BFLOAT16 = "OpenVINO's bfloat16"
# In a round of `light_curve.embed`, however slow, as parity rests on them.
FEWEST_CURVES = 4

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Engine:
    runtime: str
    path: Path
    output: str
    threads: int = 1
    # OpenVINO only: compile the model anew for each shape of input.
    static: bool = False


@dataclass(frozen=True)
class Windows:
    """Inputs of one length."""

    feeds: Feeds
    tokens: int

    def batch(self, tokens: int) -> tuple[Feeds, int]:
        """About that many tokens, and how many exactly. Windows repeat, so a batch is as full as in a large survey."""
        rows = max(1, round(tokens / self.tokens))
        feeds = {name: np.resize(array, (rows, *array.shape[1:])) for name, array in self.feeds.items()}
        return feeds, rows * self.tokens


def ort_session(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def load(engine: Engine, shapes: Shapes) -> Callable[[Feeds], Any]:
    if engine.runtime == ORT:
        session = ort_session(engine.path, engine.threads)
        return lambda feeds: session.run([engine.output], feeds)[0]

    import openvino

    core = openvino.Core()
    whole = core.read_model(engine.path)
    needed = openvino.Model([whole.output(engine.output).get_node()], whole.get_parameters())
    if shapes:
        needed.reshape({name: list(shape) for name, shape in shapes})
    # Left alone, it computes in bfloat16 where the processor has that.
    precision = "bf16" if engine.runtime == OPENVINO_BFLOAT16 else "f32"
    config = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": engine.threads, "NUM_STREAMS": 1}
    request = core.compile_model(needed, "CPU", {**config, "ENABLE_CPU_PINNING": False}).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True)[0]


def ready_to_run(engine: Engine, feeds: Feeds) -> Callable[[], Any]:
    shapes = tuple((name, array.shape) for name, array in feeds.items()) if engine.static else ()
    return partial(load(engine, shapes), feeds)


def result(engine: Engine, feeds: Feeds) -> np.ndarray:
    return np.asarray(ready_to_run(engine, feeds)())


def preload(engine: Engine, batches: list[Feeds]) -> None:
    for feeds in batches:
        ready_to_run(engine, feeds)


def call_seconds(call: Callable[[], object], seconds: float) -> list[float]:
    """The durations of calls for that long. The first is a warm-up, unless there was no time for a second."""
    durations: list[float] = []
    start = before = time.perf_counter()
    while not durations or before - start < seconds:
        call()
        now = time.perf_counter()
        durations.append(now - before)
        before = now
    return durations[1:] or durations


def tokens_per_second(engine: Engine, lengths: list[Windows], batch_tokens: int, seconds: float) -> float:
    """The model alone, on as many of those lengths as there is time for. Each stands for an equal share of tokens."""
    costs: list[float] = []
    start = time.perf_counter()
    for windows in lengths:
        feeds, tokens = windows.batch(batch_tokens)
        costs.append(fmean(call_seconds(ready_to_run(engine, feeds), seconds / len(lengths))) / tokens)
        if time.perf_counter() - start > seconds:
            break
    return 1 / fmean(costs)


def light_curve_on(session: Any, model: Model) -> Callable[[Curve], Any]:
    """`light_curve.embed` as shipped."""
    options = {"reduction": model.reduction, **({"size": model.size} if model.size else {})}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It calls itself experimental.
        peer = getattr(embed, model.family)(session, **options)
    if model.is_astromer:
        return lambda curve: peer(curve.time, curve.value)
    if model.family == "ATAT":
        return lambda curve: peer(curve.time, curve.value, curve.band)
    if model.family == "AstraCLR":
        return lambda curve: peer(curve.time, curve.value, curve.error, curve.band)
    return lambda curve: peer(curve.value)


@cache
def load_light_curve(model: Model, path: Path, threads: int) -> Callable[[Curve], Any]:
    return light_curve_on(ort_session(path, threads), model)


def embed_one_by_one(
    model: Model, path: Path, threads: int, curves: list[Curve], seconds: float
) -> tuple[dict[Key, np.ndarray], float]:
    """The embeddings of as many of those curves as there is time for, and the time taken."""
    peer = load_light_curve(model, path, threads)
    peer(min(curves, key=lambda curve: len(curve.time)))
    embeddings = {}
    start = time.perf_counter()
    for curve in curves:
        embeddings[curve.key] = peer(curve).ravel()
        if len(embeddings) >= FEWEST_CURVES and time.perf_counter() - start > seconds:
            break
    return embeddings, time.perf_counter() - start
