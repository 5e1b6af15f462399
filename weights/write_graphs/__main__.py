"""Rewrites weights/graphs/*.onnx. Run `python -m write_graphs` in weights/, or use tests/parity/run."""

from pathlib import Path

from . import astra_clr, astromer, atat, chronos, moment

FOLDER = Path(__file__).parent.parent / "graphs"

for family in (chronos, moment, astromer, atat, astra_clr):
    for name, graph in family.graphs().items():
        (FOLDER / f"{name}.onnx").write_bytes(graph.model(name).SerializeToString(deterministic=True))
