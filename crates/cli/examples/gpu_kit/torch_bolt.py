"""Chronos-Bolt's encoder in PyTorch, timed at its best batch size, with and without fused attention.

Usage: torch_bolt.py WEIGHTS CURVES DEVICE MODE, where MODE is float32, tf32 or float16, perhaps with -compiled.
It needs no other package. A rate counts only the device's work: the batches are there already, sorted by length so that
they have little padding, and the embeddings stay there.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

try:
    import torch
    from torch.nn import functional
except ImportError as missing:
    print(json.dumps({"skipped": f"PyTorch cannot be imported: {missing}"}))
    sys.exit()

PATCH, HEAD_WIDTH, ROUNDS = 16, 64, 2
TOLERANCES = {"float32": 1e-4, "tf32": 1e-2, "float16": 1e-2}
BATCH_SIZES, COMPILED_BATCH_SIZES = (1024, 4096, 16384, 65536), (4096, 16384)
# The least distance in each of T5's buckets after the first.
BUCKET_EDGES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)


def read_safetensors(path: str, device: str) -> dict[str, torch.Tensor]:
    """For files of float32. A GPU host may lack the safetensors package."""
    contents = bytearray(Path(path).read_bytes())
    start = 8 + int.from_bytes(contents[:8], "little")
    floats = torch.frombuffer(contents, dtype=torch.float32, offset=start)
    return {
        name: floats[entry["data_offsets"][0] // 4 : entry["data_offsets"][1] // 4].reshape(entry["shape"]).to(device)
        for name, entry in json.loads(contents[8:start]).items()
    }


class Encoder:
    def __init__(self, weights: dict[str, torch.Tensor], dtype: torch.dtype, fuses_attention: bool) -> None:
        """The linear maps are in `dtype`. The residual stream stays in float32, as it can overflow float16."""
        is_linear = ("input_patch_embedding", "SelfAttention", "DenseReluDense")
        self.weights = {
            name: weight.to(dtype) if any(part in name for part in is_linear) else weight
            for name, weight in weights.items()
        }
        self.dtype, self.fuses_attention = dtype, fuses_attention
        self.blocks = sum(name.endswith("SelfAttention.q.weight") for name in weights)
        self.edges = torch.tensor(BUCKET_EDGES, device=weights["shared.weight"].device)

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x.to(self.dtype), self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * self.weights[f"{name}.weight"]

    def score_bias(self, seen: torch.Tensor) -> torch.Tensor:
        places = torch.arange(seen.shape[1], device=seen.device)
        offsets = places - places[:, None]
        buckets = torch.bucketize(offsets.abs(), self.edges, right=True) + (len(BUCKET_EDGES) + 1) * (offsets > 0)
        table = self.weights["encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        hidden = torch.where(seen, 0.0, -torch.inf).to(self.dtype)
        return (table[buckets].permute(2, 0, 1) + hidden[:, None, None]).contiguous()

    def attend(self, name: str, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        q, k, v = (self.linear(f"{name}.{role}", x).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for role in "qkv")
        if self.fuses_attention:
            mixed = functional.scaled_dot_product_attention(q, k, v, bias, scale=1.0)
        else:
            mixed = torch.softmax(q @ k.transpose(2, 3) + bias, -1) @ v
        return self.linear(f"{name}.o", mixed.transpose(1, 2).flatten(2))

    def __call__(self, context: torch.Tensor) -> torch.Tensor:
        """The mean embeddings of `[curves, points]`, in which NaN is a gap."""
        centred = context - context.nanmean(1, keepdim=True)
        patches = (centred / centred.square().nanmean(1, keepdim=True).sqrt()).unflatten(1, (-1, PATCH))
        present = ~patches.isnan()
        features, valid = torch.cat([patches.nan_to_num(), present.float()], -1), present.any(-1)
        hidden = self.linear("input_patch_embedding.hidden_layer", features).relu_()
        x = self.linear("input_patch_embedding.output_layer", hidden).float()
        x += self.linear("input_patch_embedding.residual_layer", features)
        x = torch.cat([x, self.weights["shared.weight"][1].expand(len(x), 1, -1)], 1)
        bias = self.score_bias(functional.pad(valid, (0, 1), value=True))
        for block in range(self.blocks):
            layer = f"encoder.block.{block}.layer"
            x += self.attend(f"{layer}.0.SelfAttention", self.norm(f"{layer}.0.layer_norm", x), bias)
            hidden = self.linear(f"{layer}.1.DenseReluDense.wi", self.norm(f"{layer}.1.layer_norm", x)).relu_()
            x += self.linear(f"{layer}.1.DenseReluDense.wo", hidden)
        x = self.norm("encoder.final_layer_norm", x[:, :-1])
        return (x * valid[..., None]).sum(1) / valid.sum(1, keepdim=True)


def in_whole_patches(values: torch.Tensor) -> torch.Tensor:
    """With no more gaps in front than the longest curve needs."""
    longest = int((~values.isnan()).sum(1).max())
    return functional.pad(values[:, -longest:], (-longest % PATCH, 0), value=float("nan"))


def rate(encoder: Callable[[torch.Tensor], torch.Tensor], values: torch.Tensor, batch_size: int) -> int:
    batches = [in_whole_patches(batch) for batch in values.split(batch_size)]
    seconds = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for batch in batches:
            last = encoder(batch)
        # Reading a value waits for the device.
        last[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return round(len(values) / min(seconds[1:]))


def measure(weights: str, curves: str, device: str, mode: str) -> dict[str, object]:
    if device.startswith("cuda") and not torch.cuda.is_available():
        return {"skipped": f"PyTorch {torch.__version__} sees no GPU"}
    precision, _, compiled = mode.partition("-")
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    tensors, given = read_safetensors(weights, device), read_safetensors(curves, device)
    values, expected = given["values"], given["embeddings"]
    by_length = values[values.isnan().sum(1).argsort()]
    errors, rates = [], {}
    # The compiler fuses attention by itself.
    for attention in ["plain"] if compiled else ["plain", "fused"]:
        eager = Encoder(tensors, torch.float16 if precision == "float16" else torch.float32, attention == "fused")
        encoder = torch.compile(eager, dynamic=True) if compiled else eager
        try:
            found = encoder(in_whole_patches(values[: len(expected)]))
        except RuntimeError as cause:
            if not compiled:
                raise
            return {"skipped": f"PyTorch cannot compile here: {str(cause)[:300]}"}
        errors.append(float(((found - expected).norm(dim=1) / expected.norm(dim=1)).nan_to_num(1.0).max()))
        for size in COMPILED_BATCH_SIZES if compiled else BATCH_SIZES:
            try:
                rates[f"{attention} {size}"] = rate(encoder, by_length, size)
            except torch.cuda.OutOfMemoryError:
                break
    return {
        "passed": max(errors) <= TOLERANCES[precision],
        "largest_error": max(errors),
        "torch": torch.__version__,
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
        "curves": len(values),
        "curves_per_second": max(rates.values()),
        "by_attention_and_batch_size": rates,
    }


if __name__ == "__main__":
    with torch.inference_mode():
        print(json.dumps(measure(*sys.argv[1:])))
