"""What the Chronos and MOMENT exports share: both read patches of a series in which NaN means missing."""

import warnings
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor

from exports.seeded import worst_error


def centre(series: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Each row less its mean, 0 where missing, and its population standard deviation."""
    count = present.float().sum(1, keepdim=True).clamp(min=1)
    nothing = torch.zeros_like(series)
    mean = torch.where(present, series, nothing).sum(1, keepdim=True) / count
    centred = torch.where(present, series - mean, nothing)
    return centred, ((centred * centred).sum(1, keepdim=True) / count).sqrt()


def mean_of_valid(rows: Tensor, valid: Tensor) -> Tensor:
    """[batch, patches, width] to [batch, width]; `valid` is 1 for the patches that count."""
    weights = valid[:, :, None]
    return (rows * weights).sum(1) / weights.sum(1).clamp(min=1)


def example_series(lengths: list[int], padded: int) -> Tensor:
    """Noisy magnitudes, padded on the left with NaN."""
    generator = torch.Generator().manual_seed(padded)
    series = 17 + 0.4 * torch.randn(len(lengths), padded, generator=generator)
    for row, length in zip(series, lengths, strict=True):
        row[: padded - length] = torch.nan
    return series


def write(encoder: torch.nn.Module, path: Path, *, fixed_length: int | None = None) -> None:
    """Trace `context -> (mean, sequence)` with the TorchScript exporter, at opset 18."""
    axes = {name: {0: "batch"} for name in ("context", "mean", "sequence")}
    if fixed_length is None:
        axes["context"][1] = "seq"
        axes["sequence"][1] = "num_patches"
    with torch.no_grad(), warnings.catch_warnings():
        # The tracer warns of every shape test; the check runs other shapes than the traced one.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            encoder.eval(),
            (example_series([100, 512], fixed_length or 512),),
            str(path),
            input_names=["context"],
            output_names=["mean", "sequence"],
            dynamic_axes=axes,
            opset_version=18,
            dynamo=False,
        )


def sequence_error(path: Path, context: Tensor, expected: Tensor) -> float:
    """How far the file's `sequence` is from the authors' result."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    (found,) = onnxruntime.InferenceSession(path, options).run(["sequence"], {"context": context.numpy()})
    return worst_error(found, expected.numpy())
