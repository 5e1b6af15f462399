"""MOMENT-1 (Goswami et al. 2024). The features are a patch of 8 values, then 1 if the patch is not valid."""

from .blocks import linear
from .builder import Graph, Weight
from .encodings import add_positions, token
from .parts import Dense, Origin
from .t5 import Size, encoder

SIZES = {"small": Size(512, 8, 6, 1024), "base": Size(768, 12, 12, 2048), "large": Size(1024, 24, 16, 2816)}
PATCHES = 64


def moment(size: Size) -> Graph:
    width = size.dimension
    graph = Graph(9, width)
    values, invalid = graph.columns("features", 0, 8), graph.columns("features", 8, 9)
    origin = Origin(
        Dense("patch_embedding.value_embedding", 8, width, bias=False),
        Weight("patch_embedding.mask_embedding", (width,)),
        Weight("patch_embedding.position_embedding.pe", (1, 5000, width)),
        PATCHES,
    )
    x = linear(graph, values, origin.dense)
    stand_in = token(graph, x, origin.token, row=0)
    x = graph.op("Add", x, graph.op("Mul", invalid, stand_in))
    x = add_positions(graph, x, origin.positions, PATCHES)
    encoder(graph, x, size, PATCHES, gated=True, origin=origin)
    return graph


def graphs() -> dict[str, Graph]:
    return {f"moment1-{name}": moment(size) for name, size in SIZES.items()}
