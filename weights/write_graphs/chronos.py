"""Chronos-Bolt (Ansari et al. 2024) and Chronos-2 (Ansari et al. 2025). The features are patches."""

from .blocks import attention, feed_forward, lone_attention, normalise, projections
from .builder import Graph, Weight
from .encodings import blank_token, token
from .parts import Dense, Norm
from .t5 import Size, encoder

BOLT_SIZES = {
    "tiny": Size(256, 4, 4, 1024),
    "mini": Size(384, 4, 8, 1536),
    "small": Size(512, 6, 8, 2048),
    "base": Size(768, 12, 12, 3072),
}


def _tokens(graph: Graph, size: Size, *, future: bool) -> str:
    """The patches, then REG, then Chronos-2's future token."""
    up = Dense("input_patch_embedding.hidden_layer", graph.feature_width, size.hidden)
    down = Dense("input_patch_embedding.output_layer", size.hidden, size.dimension)
    skip = Dense("input_patch_embedding.residual_layer", graph.feature_width, size.dimension)
    patches = feed_forward(graph, "features", up, "relu", down, skip=skip)
    tokens = [patches, token(graph, patches, Weight("shared.weight", (2, size.dimension)), row=1)]
    if future:
        tokens.append(blank_token(graph, patches, up, down, skip))
    return graph.op("Concat", *tokens, axis=1)


def bolt(size: Size) -> Graph:
    graph = Graph(32, size.dimension)
    encoder(graph, _tokens(graph, size, future=False), size, max_tokens=2048 // 16 + 1, gated=False)
    return graph


def chronos2(size: Size) -> Graph:
    width, rotary = size.dimension, (10_000.0, 8192 // 16 + 2)
    graph = Graph(48, width)
    x = _tokens(graph, size, future=True)
    for block in range(size.blocks):
        layer = f"encoder.block.{block}.layer"
        norms = [Norm(f"{layer}.{index}.layer_norm", width, "rms") for index in range(3)]
        time, group = (projections(f"{layer}.{index}.self_attention", width, width, bias=False) for index in range(2))
        last = block == size.blocks - 1
        x = attention(graph, x, time, size.heads, scale=1, skip=True, last=last, norm=norms[0], rotary=rotary)
        x = lone_attention(graph, x, norms[1], group["value"], group["output"])
        up = Dense(f"{layer}.2.mlp.wi", width, size.hidden, bias=False)
        down = Dense(f"{layer}.2.mlp.wo", size.hidden, width, bias=False)
        x = feed_forward(graph, x, up, "relu", down, skip=True, norm=norms[2])
    normalise(graph, x, Norm("encoder.final_layer_norm", width, "rms"))
    return graph


def graphs() -> dict[str, Graph]:
    bolts = {f"chronos-bolt-{name}": bolt(size) for name, size in BOLT_SIZES.items()}
    return bolts | {"chronos2": chronos2(BOLT_SIZES["base"])}
