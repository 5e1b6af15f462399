"""Times `lcembed.OnnxRuntime` on ordinary models beside ONNX Runtime and OpenVINO, on one thread, in float32.

It needs the wheel, onnx, onnxruntime, openvino, skl2onnx, light-curve and huggingface-hub. Each time is the least
processor time of several rounds, which the runtimes take in turn.
"""

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lcembed
import numpy as np
import onnx
import onnxruntime.datasets
import ordinary_models as models
from huggingface_hub import hf_hub_download
from light_curve import embed

Feeds = dict[str, np.ndarray]
Run = Callable[[Feeds], Sequence[Any]]


@dataclass(frozen=True)
class Case:
    model: str
    label: str
    calls: list[Feeds]
    # OpenVINO has no operators of ai.onnx.ml, and is not the peer for a model that was quantised for ONNX Runtime.
    has_openvino: bool = True


def normal(*shape: int, name: str = "x") -> Feeds:
    return {name: np.random.default_rng(0).standard_normal(shape, np.float32)}


def minilm(file: str) -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))


MODELS: dict[str, Callable[[], onnx.ModelProto | Path]] = {
    "ResNet-18": models.resnet18,
    "MobileNetV2": models.mobilenet_v2,
    "1-D CNN": models.cnn_1d,
    "MLP": partial(models.mlp, [48, 512, 256, 128, 12], "Elu"),
    "tiny MLP": partial(models.mlp, [8, 32, 32, 2], "Tanh"),
    "LSTM": partial(models.recurrent, "LSTM"),
    "GRU": partial(models.recurrent, "GRU"),
    "logreg_iris": lambda: Path(onnxruntime.datasets.get_example("logreg_iris.onnx")),
    "NonZero": models.selected_rows,
    "forest": models.forest,
    "MiniLM": partial(minilm, "model"),
    "quantised MiniLM": partial(minilm, "model_quantized"),
    "ATCAT stand-in": models.atcat_stand_in,
}


def cases() -> list[Case]:
    ids = np.random.default_rng(0).integers(1000, 30000, (8, 64))
    tokens = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return [
        *(Case("ResNet-18", f"batch {n}", [normal(n, 3, 224, 224)]) for n in (1, 16)),
        Case("MobileNetV2", "batch 1", [normal(1, 3, 224, 224)]),
        *(Case("1-D CNN", f"batch {n}", [normal(n, 2, 1024)]) for n in (1, 32)),
        Case("MLP", "batch 4,096", [normal(4096, 48)]),
        *(Case(name, "100 lengths", [normal(1, n, 8) for n in range(100, 300, 2)]) for name in ("LSTM", "GRU")),
        # More lengths than plans are kept, so that each call meets a new one.
        *(Case(name, "new lengths", [normal(1, n, 8) for n in range(50, 350)]) for name in ("LSTM", "GRU")),
        *(Case(name, "batch 64", [normal(64, 200, 8)]) for name in ("LSTM", "GRU")),
        Case("logreg_iris", "batch 3", [normal(3, 2, name="float_input")], False),
        Case("tiny MLP", "batch 1", [normal(1, 8)]),
        Case("NonZero", "16 rows", [normal(16, 8)]),
        *(Case("forest", f"batch {n:,}", [normal(n, 20, name="X")], False) for n in (1, 10000)),
        Case("MiniLM", "8 x 64", [tokens]),
        Case("quantised MiniLM", "8 x 64", [tokens], False),
    ]


def file_of(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        made = MODELS[name]()
        if isinstance(made, Path):
            return made
        onnx.save(made, path)
    return path


def ort(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def openvino_on(path: Path, calls: list[Feeds]) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    if len(calls) == 1:
        model.reshape({name: list(array.shape) for name, array in calls[0].items()})
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1}
    request = core.compile_model(model, "CPU", {**config, "ENABLE_CPU_PINNING": False}).create_infer_request()
    return partial(request.infer, share_inputs=True)


def least_seconds(
    runs: Mapping[str, Callable[[Any], object]],
    calls: Sequence[Any],
    rounds: int,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """The time of one call. The first round is a warm-up, and sets how often later ones repeat."""
    least = dict.fromkeys(runs, np.inf)
    for _ in range(rounds + 1):
        for name, run in runs.items():
            repeats = 1 + int(0.02 / len(calls) / least[name])
            start = clock()
            for call in list(calls) * repeats:
                run(call)
            least[name] = min(least[name], (clock() - start) / repeats / len(calls))
    return least


def error(found: np.ndarray, expected: Any) -> float:
    """The relative L2 error. ONNX Runtime gives ZipMap's result as a list of maps."""
    expected = np.array([list(row.values()) for row in expected]) if isinstance(expected, list) else expected
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def report(name: str, seconds: Mapping[str, float], parity: float) -> None:
    times = [
        f"{1e3 * seconds[runtime]:.4g}" if runtime in seconds else "" for runtime in ("lcembed", "ORT", "OpenVINO")
    ]
    ratio = min(own for runtime, own in seconds.items() if runtime != "lcembed") / seconds["lcembed"]
    print(f"| {name} | {' | '.join(times)} | {ratio:.2f} | {parity:.0e} |", flush=True)


def measure(case: Case, path: Path, rounds: int) -> None:
    ours = lcembed.OnnxRuntime(path, device="cpu", threads=1)
    runs: dict[str, Run] = {"lcembed": partial(ours.run, None), "ORT": partial(ort(path).run, None)}
    if case.has_openvino:
        runs["OpenVINO"] = openvino_on(path, case.calls)
    parity = error(runs["lcembed"](case.calls[0])[-1], runs["ORT"](case.calls[0])[-1])
    report(f"{case.model}, {case.label}", least_seconds(runs, case.calls, rounds), parity)


def measure_atcat(path: Path, points: int, rounds: int) -> None:
    """One curve through the class ATCAT, which may skip the padding, beside that of `light_curve.embed`."""
    random = np.random.default_rng(0)
    curve = (
        np.sort(random.uniform(0, 200, points)),
        random.normal(0, 50, points),
        np.full(points, 5.0),
        np.arange(points) % 6,
    )
    runs = {"lcembed": lcembed.ATCAT.from_file(path, device="cpu", threads=1), "ORT": embed.ATCAT(ort(path))}
    seconds = least_seconds(
        {name: partial(lambda own, one: own(*one), model) for name, model in runs.items()}, [curve], rounds
    )
    report(f"ATCAT stand-in, {points} points", seconds, error(runs["lcembed"](*curve), runs["ORT"](*curve)))


def measure_threads(path: Path, rounds: int) -> None:
    """By the wall clock."""
    runs = {str(n): partial(lcembed.OnnxRuntime(path, device="cpu", threads=n).run, None) for n in (1, 2)}
    seconds = least_seconds(runs, [normal(1, 3, 224, 224)] * 10, rounds, time.perf_counter)
    print(f"\nResNet-18, batch 1: two threads give {seconds['1'] / seconds['2']:.2f} times the rate of one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"some of: {', '.join(MODELS)}")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--work", type=Path, default=Path("target/bench/ordinary"), help="where the files are kept")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    print("| Model | lcembed, ms | ORT, ms | OpenVINO, ms | Our rate over the faster | Error against ORT |")
    print("|---|---|---|---|---|---|")
    for case in cases():
        if case.model in options.models:
            measure(case, file_of(case.model, options.work), options.rounds)
    for points in (30, 243) if "ATCAT stand-in" in options.models else ():
        measure_atcat(file_of("ATCAT stand-in", options.work), points, options.rounds)
    if "ResNet-18" in options.models:
        measure_threads(file_of("ResNet-18", options.work), options.rounds)


if __name__ == "__main__":
    main()
