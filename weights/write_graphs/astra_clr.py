"""AstraCLR (Majumder et al. 2026). The features are magnitude, time and the logarithm of the wavelength."""

from .blocks import attention, feed_forward, linear, normalise, projections
from .builder import Graph, Weight
from .encodings import add_waves
from .parts import Dense, Norm

WIDTH, HIDDEN, BLOCKS = 512, 2048, 4


def astra_clr() -> Graph:
    graph = Graph(3, WIDTH)
    x = linear(graph, graph.columns("features", 0, 1), Dense("input", 1, WIDTH))
    x = add_waves(graph, x, graph.columns("features", 1, 2), Weight("time.rates", (WIDTH,)))
    up, down = Dense("band.up", 1, 32), Dense("band.down", 32, WIDTH)
    x = graph.op("Add", x, feed_forward(graph, graph.columns("features", 2, 3), up, "relu", down, skip=False))
    for block in range(BLOCKS):
        layer = f"block.{block}"
        dense = projections(f"{layer}.attention", WIDTH, WIDTH, bias=True)
        x = attention(graph, x, dense, 8, scale=1 / 8, skip=True, last=block == BLOCKS - 1)
        x = normalise(graph, x, Norm(f"{layer}.norm1", WIDTH, "layer"))
        up, down = Dense(f"{layer}.up", WIDTH, HIDDEN), Dense(f"{layer}.down", HIDDEN, WIDTH)
        x = feed_forward(graph, x, up, "relu", down, skip=True)
        x = normalise(graph, x, Norm(f"{layer}.norm2", WIDTH, "layer"))
    return graph


def graphs() -> dict[str, Graph]:
    return {"astra-clr": astra_clr()}
