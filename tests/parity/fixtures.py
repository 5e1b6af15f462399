"""Weight-free stand-ins for published ONNX files, some of which differ from our graphs on purpose."""

import math
from collections.abc import Callable, Iterator

import onnx
from onnx import helper, inliner
from write_graphs.astromer import astromer

from .models import MODELS, Model
from .published import external, load_core, wrap


def _as_exported(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Standard operators only, with matrices stored [inputs, outputs], as the exporters write them."""
    graph = inliner.inline_local_functions(graph)
    weights = {tensor.name: tensor for tensor in external(graph)}
    for node in graph.graph.node:
        if node.op_type == "Transpose" and node.input[0] in weights:
            node.op_type = "Identity"
            weights[node.input[0]].dims.reverse()
    return graph


def _scale(core: onnx.ModelProto, op_type: str, position: int, factor: float) -> onnx.ModelProto:
    """Multiplies that input of each call of `op_type`."""
    nodes = [helper.make_node("Constant", [], ["factor"], value_float=factor)]
    for node in core.graph.node:
        if node.op_type.startswith(op_type):
            nodes.append(helper.make_node("Mul", [node.input[position], "factor"], [f"scaled{len(nodes)}"]))
            node.input[position] = nodes[-1].output[0]
        nodes.append(node)
    core.graph.CopyFrom(helper.make_graph(nodes, "scaled", [], [], core.graph.initializer))
    return core


def _rename_rates(core: onnx.ModelProto) -> onnx.ModelProto:
    """Another name seeds another table."""
    names = {"time.rates": "time.other_rates"}
    for node in core.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for tensor in core.graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    return core


CHANGES: dict[str, Callable[[onnx.ModelProto], onnx.ModelProto]] = {
    "mask-constant": lambda core: _scale(core, "Attention", 2, 0.5),
    "frequency-table": _rename_rates,
    "frequency-scale": lambda core: _scale(core, "SinusoidalEncoding", 1, 1.25),
    "depth": lambda _: astromer(1, blocks=3, hidden=128).model("deeper"),
}


def fixtures() -> Iterator[tuple[str, Model, onnx.ModelProto]]:
    """Each fixture's name, the model that it claims to be, and its graph, with weights in `weights.bin`."""
    plain = ("astromer1", "astromer2", "atat", "astra-clr", "atcat", "chronos-bolt-tiny")
    cores = [(name, MODELS[name], load_core(MODELS[name])) for name in plain]
    model = MODELS["astromer1"]
    cores += [(f"astromer1.{name}", model, change(load_core(model))) for name, change in CHANGES.items()]
    for name, model, core in cores:
        graph, offset = _as_exported(wrap(model, core)), 0
        for tensor in external(graph):
            tensor.ClearField("external_data")
            length = 4 * math.prod(tensor.dims)
            for key, value in (("location", "weights.bin"), ("offset", offset), ("length", length)):
                tensor.external_data.add(key=key, value=str(value))
            offset += length
        yield name, model, graph
