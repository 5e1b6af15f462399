"""The T5 encoder (Raffel et al. 2020), under the tensor names of Hugging Face checkpoints."""

from dataclasses import dataclass

from .blocks import attention, feed_forward, normalise, projections
from .builder import Graph, Weight
from .encodings import relative_bias
from .parts import Dense, Norm, Origin

HEAD_WIDTH = 64


@dataclass(frozen=True)
class Size:
    dimension: int
    blocks: int
    heads: int
    hidden: int


def encoder(graph: Graph, x: str, size: Size, max_tokens: int, *, gated: bool, origin: Origin | None = None) -> str:
    width = size.dimension
    table = Weight("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", (32, size.heads))
    bias = relative_bias(graph, x, table, max_tokens)
    for block in range(size.blocks):
        layer = f"encoder.block.{block}.layer"
        norms = [Norm(f"{layer}.{index}.layer_norm", width, "rms") for index in range(2)]
        dense = projections(f"{layer}.0.SelfAttention", width, HEAD_WIDTH * size.heads, bias=False)
        last = block == size.blocks - 1
        x = attention(
            graph, x, dense, size.heads, scale=1, skip=True, last=last, norm=norms[0], origin=origin, pair_bias=bias
        )
        origin = None

        prefix = f"{layer}.1.DenseReluDense"
        up = Dense(f"{prefix}.{'wi_0' if gated else 'wi'}", width, size.hidden, bias=False)
        gate = Dense(f"{prefix}.wi_1", width, size.hidden, bias=False) if gated else None
        down = Dense(f"{prefix}.wo", size.hidden, width, bias=False)
        activation = "gelu_tanh" if gated else "relu"
        x = feed_forward(graph, x, up, activation, down, skip=True, norm=norms[1], gate=gate, screen=not gated)
    return normalise(graph, x, Norm("encoder.final_layer_norm", width, "rms"))
