"""The run-time executor against ONNX Runtime: the same file and the same batch, on one thread."""

import re
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from compare import engines, files, sampling, workloads
from compare.common import Failure, Feeds, Settings, last_line, worst_error
from compare.models import MODELS
from compare.ours import run_on_cores

MINILM = "all-MiniLM-L6-v2"
FILES = [MINILM, "chronos-bolt-tiny", "astromer1"]
BEST_SECONDS = re.compile(r"best ([0-9.e+-]+) s")


@dataclass(frozen=True)
class Execution:
    file: str
    batch: str
    seconds: float
    ort_seconds: float
    parity: float


def minilm() -> tuple[Path, Feeds]:
    try:
        path = hf_hub_download(f"Xenova/{MINILM}", "onnx/model.onnx")
    except Exception as error:
        raise Failure(f"cannot download Xenova/{MINILM}: {last_line(error)}") from error
    ids = np.random.default_rng(0).integers(1000, 30000, (8, 64))
    return Path(path), {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def rrlyrae_batch(name: str, settings: Settings) -> tuple[Path, Feeds]:
    """Curves of 49 to 64 points, the commonest lengths, which Bolt pads alike."""
    model = MODELS[name]
    curves = workloads.clean_curves(workloads.catalogue("rrlyrae", model, 100, settings.data), model)
    curves = [curve for curve in curves if 49 <= len(curve.time) <= 64][: 8 if model.is_astromer else 64]
    feeds = [sampling.feeds_of(curve, model) for curve in curves]
    return files.export(model, settings), {key: np.concatenate([one[key] for one in feeds]) for key in feeds[0]}


def measure(name: str, settings: Settings) -> Execution:
    path, feeds = minilm() if name == MINILM else rrlyrae_batch(name, settings)
    outputs = settings.scratch / name
    command: list[str | Path] = [settings.binary, "onnx", "run", path, "-o", outputs, "--threads", "1"]
    for key, array in feeds.items():
        np.save(settings.scratch / f"{key}.npy", array)
        command += ["--input", f"{key}={settings.scratch / key}.npy"]

    session = engines.ort_session(path, threads=1)
    expected = dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))
    ours, theirs = [], []
    for _ in range(settings.rounds):
        theirs += engines.call_seconds(lambda: session.run(None, feeds), settings.peer_seconds)
        repeats = 1 + ceil(settings.peer_seconds / min(theirs))
        _, done = run_on_cores([*command, "--repeat", str(repeats)], cores=1)
        timing = BEST_SECONDS.search(done.stdout + done.stderr)
        if not timing:
            raise Failure(f"`lcembed onnx run` printed no time: {last_line(done.stdout + done.stderr)}")
        ours.append(float(timing[1]))

    parity = max(worst_error(np.load(outputs / f"{key}.npy"), array) for key, array in expected.items())
    batch = " x ".join(map(str, next(iter(feeds.values())).shape[:2]))
    return Execution(name, batch, min(ours), min(theirs), parity)
