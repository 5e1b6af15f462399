"""Graphs whose blocks are ONNX functions, and whose weights lie in a file that is not written."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DOMAIN = "lcembed"
OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid(DOMAIN, 1)]
WEIGHTS_FILE = "weights.bin"


@dataclass(frozen=True)
class Weight:
    """A tensor under its name in the publisher's checkpoint. Matrices are [outputs, inputs]."""

    name: str
    shape: tuple[int, ...]


class Nodes:
    """A list of standard operators."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def floats(self, value: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value, np.float32)))

    def ints(self, value: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value, np.int64)))

    def columns(self, x: str, start: int, end: int) -> str:
        """A range of the last of three axes."""
        return self.op("Slice", x, self.ints([start]), self.ints([end]), self.ints([2]))


class Graph(Nodes):
    """A model. Every one has the same signature, so that one driver serves them all:

    features [batch, tokens, width]; mask [batch, 1, 1, keys], added to the scores of each key, the model's own tokens
    included; rows, the number of leading tokens wanted; and the output, sequence [batch, rows, dimension].
    """

    def __init__(self, feature_width: int, dimension: int) -> None:
        super().__init__()
        self.feature_width = feature_width
        self.dimension = dimension
        self.weights: dict[str, Weight] = {}
        self.functions: dict[bytes, onnx.FunctionProto] = {}

    def call(
        self,
        layer: str,
        arguments: Mapping[str, str],
        weights: Mapping[str, Weight],
        body: Callable[[Nodes], str],
        **attributes: int | float | str,
    ) -> str:
        """Adds a call of the Rust layer `layer`. The body sees arguments and weights under their keys.

        Weights are listed in the order in which a walk back from the output finishes with them, which is how a
        published file is bound.
        """
        nodes = Nodes()
        result = body(nodes)
        inputs = [*arguments, *weights]
        function = helper.make_function(DOMAIN, layer, inputs, [result], nodes.nodes, OPSETS[:1], sorted(attributes))
        key = function.SerializeToString(deterministic=True)
        if key not in self.functions:
            variants = sum(known.name.split("_")[0] == layer for known in self.functions.values())
            function.name = f"{layer}_{variants + 1}" if variants else layer
            self.functions[key] = function
        self.weights.update((weight.name, weight) for weight in weights.values())
        names = [*arguments.values(), *(weight.name for weight in weights.values())]
        return self.op(self.functions[key].name, *names, domain=DOMAIN, **attributes)

    def model(self, name: str) -> onnx.ModelProto:
        """The finished file; the last node gives the output."""
        self.nodes[-1].output[0] = "sequence"
        inputs = [
            helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", "tokens", self.feature_width]),
            helper.make_tensor_value_info("mask", TensorProto.FLOAT, ["batch", 1, 1, "keys"]),
            helper.make_tensor_value_info("rows", TensorProto.INT64, []),
        ]
        output = helper.make_tensor_value_info("sequence", TensorProto.FLOAT, ["batch", "wanted", self.dimension])
        graph = helper.make_graph(self.nodes, name, inputs, [output], self._initializers())
        return helper.make_model(graph, opset_imports=OPSETS, functions=list(self.functions.values()), ir_version=9)

    def _initializers(self) -> list[TensorProto]:
        tensors, offset = [], 0
        for weight in self.weights.values():
            length = 4 * math.prod(weight.shape)
            tensor = TensorProto(name=weight.name, dims=weight.shape, data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", WEIGHTS_FILE), ("offset", offset), ("length", length)):
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            offset += length
        return tensors
