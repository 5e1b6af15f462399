"""Ordinary ONNX models with seeded weights, spelt as PyTorch and skl2onnx export them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

Dims = Sequence[int | str]


class Net:
    """A graph under construction. Values go by their names."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dims: Dims, dtype: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, dims))
        return name

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> str:
        self.initializers.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def number(self, value: float) -> str:
        return self.constant(value, np.float32)

    def weight(self, *shape: int, fan_in: int = 100) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) / np.sqrt(fan_in), np.float32)

    def several(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [f"v{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def gemm(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("Gemm", x, self.weight(outputs, inputs, fan_in=inputs), self.weight(outputs), transB=1)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("Add", self.op("MatMul", x, self.weight(inputs, outputs, fan_in=inputs)), self.weight(outputs))

    def conv(self, x: str, channels: int, filters: int, kernel: list[int], stride: int = 1, group: int = 1) -> str:
        weights = self.weight(filters, channels // group, *kernel, fan_in=channels // group * int(np.prod(kernel)))
        geometry = {"pads": [size // 2 for size in kernel] * 2, "strides": [stride] * len(kernel)}
        return self.op("Conv", x, weights, self.weight(filters), group=group, **geometry)

    def head(self, x: str, channels: int, classes: int) -> str:
        return self.gemm(self.op("Flatten", self.op("GlobalAveragePool", x)), channels, classes)

    def model(self, **outputs: str) -> onnx.ModelProto:
        nodes = self.nodes + [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(nodes, "seeded", self.inputs, declared, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def resnet18() -> onnx.ModelProto:
    net = Net()
    x = net.op("Relu", net.conv(net.input("x", ["batch", 3, 224, 224]), 3, 64, [7, 7], 2))
    x, channels = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // channels
        y = net.conv(net.op("Relu", net.conv(x, channels, filters, [3, 3], stride)), filters, filters, [3, 3])
        shortcut = x if stride == 1 else net.conv(x, channels, filters, [1, 1], stride)
        x, channels = net.op("Relu", net.op("Add", y, shortcut)), filters
    return net.model(y=net.head(x, channels, 1000))


def mobilenet_v2() -> onnx.ModelProto:
    net = Net()

    def relu6(x: str) -> str:
        return net.op("Clip", x, net.number(0), net.number(6))

    x, channels = relu6(net.conv(net.input("x", ["batch", 3, 224, 224]), 3, 32, [3, 3], 2)), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, filters, blocks, stride in stages:
        for block in range(blocks):
            wide = channels * expansion
            y = x if expansion == 1 else relu6(net.conv(x, channels, wide, [1, 1]))
            y = relu6(net.conv(y, wide, wide, [3, 3], 1 if block else stride, group=wide))
            y = net.conv(y, wide, filters, [1, 1])
            x, channels = net.op("Add", x, y) if block else y, filters
    return net.model(y=net.head(relu6(net.conv(x, channels, 1280, [1, 1])), 1280, 1000))


def cnn_1d() -> onnx.ModelProto:
    net = Net()
    x, channels = net.input("x", ["batch", 2, 1024]), 2
    for filters, kernel in ((64, 7), (128, 5), (256, 5), (256, 3)):
        x = net.op("Relu", net.conv(x, channels, filters, [kernel]))
        x, channels = net.op("MaxPool", x, kernel_shape=[2], strides=[2]), filters
    return net.model(y=net.head(x, channels, 10))


def mlp(widths: Sequence[int], activation: str) -> onnx.ModelProto:
    net = Net()
    x = net.input("x", ["batch", widths[0]])
    for inputs, outputs in zip(widths[:-2], widths[1:-1], strict=True):
        x = net.op(activation, net.gemm(x, inputs, outputs))
    return net.model(y=net.gemm(x, widths[-2], widths[-1]))


def recurrent(operator: str, width: int = 64) -> onnx.ModelProto:
    """Two layers over `[batch, time, 8]`, and a linear head on the last step."""
    net, (gates, states) = Net(), {"LSTM": (4, 2), "GRU": (3, 1)}[operator]
    x, features = net.op("Transpose", net.input("x", ["batch", "time", 8]), perm=[1, 0, 2]), 8
    options = {"linear_before_reset": 1} if operator == "GRU" else {}
    for _ in range(2):
        batch = net.op("Unsqueeze", net.op("Gather", net.op("Shape", x), net.constant(1)), net.constant([0]))
        zeros = net.op(
            "Expand", net.number(0), net.op("Concat", net.constant([1]), batch, net.constant([width]), axis=0)
        )
        weights = [net.weight(1, gates * width, inputs, fan_in=width) for inputs in (features, width)]
        y = net.op(
            operator, x, *weights, net.weight(1, 2 * gates * width), "", *[zeros] * states, hidden_size=width, **options
        )
        x, features = net.op("Squeeze", y, net.constant([1])), width
    return net.model(y=net.gemm(net.op("Gather", x, net.constant(-1)), width, 4))


def selected_rows() -> onnx.ModelProto:
    """A layer on the rows whose first feature is positive, so that its shapes depend on the data."""
    net = Net()
    x = net.input("x", ["batch", 8])
    positive = net.op("Greater", net.op("Gather", x, net.constant(0), axis=1), net.number(0))
    rows = net.op("GatherND", x, net.op("Transpose", net.op("NonZero", positive), perm=[1, 0]))
    return net.model(y=net.gemm(net.op("Relu", net.gemm(rows, 8, 16)), 16, 4))


def forest() -> Any:
    from skl2onnx import to_onnx
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    rows, classes = make_classification(2000, 20, n_informative=10, n_classes=4, random_state=0)
    trained = RandomForestClassifier(300, random_state=0).fit(rows, classes)
    return to_onnx(trained, rows[:1].astype(np.float32), options={"zipmap": False})


def atcat_stand_in(layers: int = 4, width: int = 384, heads: int = 6, slots: int = 243) -> onnx.ModelProto:
    """A causal transformer with ATCAT's signature, width and masks. Its length is fixed in shapes and tables."""
    net = Net()
    flux, error, time = (net.input(name, ["batch", slots]) for name in ("flux", "flux_err", "time"))
    mask = net.input("mask", ["batch", slots], TensorProto.BOOL)
    band = net.input("channel_index", ["batch", slots], TensorProto.INT64)

    def column(x: str) -> str:
        return net.op("Unsqueeze", x, net.constant([2]))

    def norm(x: str) -> str:
        return net.op("LayerNormalization", x, net.constant(np.ones(width), np.float32), net.weight(width))

    scales, rates = (net.constant(np.geomspace(1e-3, 1, count), np.float32) for count in (8, 24))
    angles = net.op("Add", net.op("Mul", column(time), rates), net.op("Gather", net.weight(6, 24, fan_in=1), band))
    brightness = [net.op("Tanh", net.op("Mul", column(x), scales)) for x in (flux, error)]
    x = net.linear(net.op("Concat", *brightness, net.op("Sin", angles), net.op("Cos", angles), axis=2), 64, width)

    count = net.op("ReduceSum", net.op("Cast", mask, to=TensorProto.INT64), net.constant([1]))
    real = net.op("Less", net.op("Range", net.constant(0), net.constant(slots), net.constant(1)), count)
    causal = net.constant(np.tri(slots), bool)
    gaps = net.op("Abs", net.op("Sub", column(time), net.op("Unsqueeze", time, net.constant([1]))))
    near = net.op("Unsqueeze", net.op("And", causal, net.op("LessOrEqual", gaps, net.number(30))), net.constant([1]))
    by_heads, joined = net.constant([-1, slots, heads, width // heads]), net.constant([-1, slots, width])
    for layer in range(layers):
        normed = norm(x)
        queries, keys, values = (
            net.op("Transpose", net.op("Reshape", net.linear(normed, width, width), by_heads), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = net.op("Mul", net.op("MatMul", queries, keys), net.number((width // heads) ** -0.5))
        bias = net.op("Where", causal if layer % 2 else near, net.number(0), net.number(-np.inf))
        mixed = net.op("MatMul", net.op("Softmax", net.op("Add", scores, bias)), values)
        mixed = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), joined)
        x = net.op("Add", x, net.linear(mixed, width, width))
        x = net.op("Add", x, net.linear(net.op("Gelu", net.linear(norm(x), width, 4 * width)), 4 * width, width))

    sequence = norm(x)
    last = net.op("Clip", net.op("Sub", count, net.constant(1)), net.constant(0))
    last = net.op("GatherElements", sequence, net.op("Expand", column(last), net.constant([1, 1, width])), axis=1)
    total = net.op("ReduceSum", net.op("Where", column(real), sequence, net.number(0)), net.constant([1]), keepdims=0)
    mean = net.op("Div", total, net.op("Cast", count, to=TensorProto.FLOAT))
    return net.model(last=net.op("Squeeze", last, net.constant([1])), mean=mean, sequence=sequence)
