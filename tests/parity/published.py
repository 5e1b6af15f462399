"""Our graphs inside the signatures of the published files.

These compute every padded slot, as the published files do, so the goldens also test the library's shortcuts.
"""

from collections.abc import Callable
from pathlib import Path
from string import Template

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, parser

from .models import ROOT, Model

Weights = Callable[[str, tuple[int, ...]], NDArray[np.float32]]
"""Gives the values of a tensor from its name and shape."""


def _text(name: str) -> str:
    return (Path(__file__).parent / "signatures" / f"{name}.txt").read_text()


def _signature(model: Model) -> onnx.GraphProto:
    file, settings = {
        "chronos-bolt": ("chronos", {"OWN": "1", "FEATURES": _text("bolt_features")}),
        "chronos2": ("chronos", {"OWN": "2", "FEATURES": _text("chronos2_features")}),
        "astromer1": ("astromer", {"MASK": "0"}),
        "astromer2": ("astromer", {"MASK": "-1e9"}),
    }.get(model.family_name, (model.family_name, {}))
    return parser.parse_graph(Template(_text(file)).substitute(settings, D=model.dimension, MEAN=_text("mean")))


def load_core(model: Model) -> onnx.ModelProto:
    """The committed graph, as build.rs gets it."""
    if model.graph:
        return onnx.load(ROOT / "weights/graphs" / f"{model.graph}.onnx", load_external_data=False)
    shapes = {"mixing": (3, model.dimension), "band_table": (model.family.bands, model.dimension)}
    weights = [
        onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT, data_location="EXTERNAL")
        for name, shape in shapes.items()
    ]
    graph = helper.make_graph([], "weights", [], [], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def wrap(model: Model, core: onnx.ModelProto) -> onnx.ModelProto:
    """`core`, still without weights, in place of the signature's `Core` node."""
    graph, nodes = _signature(model), []
    for node in graph.node:
        if node.op_type != "Core":
            nodes.append(node)
            continue
        names = dict(zip(("features", "mask", "rows", "sequence"), (*node.input, *node.output), strict=True))
        for inner in core.graph.node:
            inner.input[:] = [names.get(name, name) for name in inner.input]
            inner.output[:] = [names.get(name, name) for name in inner.output]
            nodes.append(inner)
    whole = helper.make_graph(
        nodes, model.name, graph.input, graph.output, [*graph.initializer, *core.graph.initializer]
    )
    return helper.make_model(whole, opset_imports=core.opset_import, functions=core.functions, ir_version=9)


def external(graph: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in graph.graph.initializer if tensor.data_location == onnx.TensorProto.EXTERNAL]


def fill(graph: onnx.ModelProto, weights: Weights) -> onnx.ModelProto:
    """Puts the weights into the graph itself."""
    for tensor in external(graph):
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        tensor.raw_data = weights(tensor.name, tuple(tensor.dims)).tobytes()
    return graph
