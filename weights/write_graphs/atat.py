"""ATAT's light-curve branch (Cabrera-Vives et al. 2024). The features are flux, time and the band, one-hot."""

from .blocks import attention, feed_forward, linear, projections
from .builder import Graph, Weight
from .encodings import time_film, token
from .parts import Dense, Norm

WIDTH, HIDDEN, BLOCKS, BANDS = 192, 384, 3, 6


def atat() -> Graph:
    graph = Graph(2 + BANDS, WIDTH)
    first = token(graph, "features", Weight("class_token", (WIDTH,)), row=0)
    x = linear(graph, graph.columns("features", 0, 1), Dense("input", 1, WIDTH))
    times, bands = graph.columns("features", 1, 2), graph.columns("features", 2, 2 + BANDS)
    x = graph.op("Concat", first, time_film(graph, x, times, bands, BANDS, harmonics=64, period=1500.0), axis=1)
    for block in range(BLOCKS):
        layer = f"block.{block}"
        norms = [Norm(f"{layer}.norm{index}", WIDTH, "layer", 1e-5) for index in (1, 2)]
        dense = projections(f"{layer}.attention", WIDTH, WIDTH, bias=True)
        x = attention(graph, x, dense, 4, scale=48**-0.5, skip=True, last=block == BLOCKS - 1, norm=norms[0])
        up, down = Dense(f"{layer}.up", WIDTH, HIDDEN), Dense(f"{layer}.down", HIDDEN, WIDTH)
        x = feed_forward(graph, x, up, "gelu", down, skip=True, norm=norms[1])
    return graph


def graphs() -> dict[str, Graph]:
    return {"atat": atat()}
