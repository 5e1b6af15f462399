"""Astromer 1 (Donoso-Oliva et al. 2023) and 2 (2026). The features are magnitude, time, and 1 for padding.

The authors normalise after each block. Nothing but linear layers reads the result, so here each norm opens the next
block, where its gain and bias fold into the weights.
"""

from onnx import TensorProto

from .blocks import attention, feed_forward, hidden_units, linear, normalise, projections
from .builder import Graph, Weight
from .encodings import add_waves
from .parts import Dense, Norm

WIDTH = 256


def _padding_bonus(graph: Graph) -> str:
    """Astromer 1 adds 1 to a score if its query or its key is padding. Adding it to a whole row changes nothing."""
    padding = graph.op("Unsqueeze", graph.columns("features", 2, 3), graph.ints([1]))
    real_query = graph.op("Cast", graph.op("Not", graph.op("Cast", padding, to=TensorProto.BOOL)), to=TensorProto.FLOAT)
    return graph.op("Mul", real_query, graph.op("Transpose", padding, perm=[0, 1, 3, 2]))


def astromer(version: int, blocks: int, hidden: int) -> Graph:
    def skip(name: str) -> Dense | bool:
        return version == 2 and Dense(name, WIDTH, WIDTH)

    graph = Graph(3, WIDTH)
    of_magnitude, rates = Dense("input", 1, WIDTH), Weight("time.rates", (WIDTH,))
    x = linear(graph, graph.columns("features", 0, 1), of_magnitude)
    x = add_waves(graph, x, graph.columns("features", 1, 2), rates)
    bonus = _padding_bonus(graph) if version == 1 else None
    norm = entry = None
    for block in range(blocks):
        layer, last = f"block.{block}", block == blocks - 1
        dense = projections(f"{layer}.attention", WIDTH, WIDTH, bias=True)
        around, waves = skip(f"{layer}.skip1"), (of_magnitude, rates) if block == 0 else None
        x = attention(
            graph,
            x,
            dense,
            4,
            scale=1 / 8,
            skip=around,
            last=last,
            norm=norm,
            entry=entry,
            waves=waves,
            pair_bias=bonus,
        )
        up, down = Dense(f"{layer}.up", WIDTH, hidden), Dense(f"{layer}.down", hidden, WIDTH)
        norm = Norm(f"{layer}.norm1", WIDTH, "layer")
        if version == 1 and not last:
            # With no skip, all that the next block sees has passed through these few units.
            x, entry = hidden_units(graph, x, norm, up, "tanh"), down
        else:
            x = feed_forward(graph, x, up, "tanh", down, skip=skip(f"{layer}.skip2"), norm=norm)
        norm = Norm(f"{layer}.norm2", WIDTH, "layer")
        if last:
            normalise(graph, x, norm)
    return graph


def graphs() -> dict[str, Graph]:
    return {"astromer1": astromer(1, blocks=2, hidden=128), "astromer2": astromer(2, blocks=6, hidden=512)}
