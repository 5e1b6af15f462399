"""The transformer blocks. Each is the ONNX twin of the Rust layer with its name, in src/layers/.

A block first normalises its input, if it has a norm. `skip=True` adds the block's input to its result, and a
`Dense` skip adds that layer's image of the normalised input.
"""

import math

import numpy as np

from .builder import Graph, Nodes, Weight
from .parts import Dense, Norm, Origin, count_tokens, weights_of


def linear(graph: Graph, x: str, dense: Dense) -> str:
    return graph.call("Linear", {"x": x}, dense.weights("linear"), lambda body: dense.apply(body, "linear", "x"))


def normalise(graph: Graph, x: str, norm: Norm) -> str:
    return graph.call("Norm", {"x": x}, norm.weights(), lambda body: norm.apply(body, "x"), **norm.attributes())


def _settings(norm: Norm | None, skip: Dense | bool) -> dict[str, float | str]:
    return {"residual": int(skip is True), **(norm.attributes() if norm else {})}


def _add_skip(body: Nodes, skip: Dense | bool, x: str, normalised: str, result: str) -> str:
    if isinstance(skip, Dense):
        return body.op("Add", skip.apply(body, "skip", normalised), result)
    return body.op("Add", x, result) if skip else result


def _activate(body: Nodes, activation: str, x: str) -> str:
    if activation in ("relu", "tanh"):
        return body.op(activation.capitalize(), x)
    if activation == "gelu":
        step = body.op("Erf", body.op("Div", x, body.floats(math.sqrt(2))))
    else:
        cubic = body.op("Add", x, body.op("Mul", body.op("Pow", x, body.floats(3)), body.floats(0.044715)))
        step = body.op("Tanh", body.op("Mul", cubic, body.floats(math.sqrt(2 / math.pi))))
    return body.op("Mul", body.op("Mul", x, body.op("Add", step, body.floats(1))), body.floats(0.5))


def feed_forward(
    graph: Graph,
    x: str,
    up: Dense,
    activation: str,
    down: Dense,
    *,
    skip: Dense | bool,
    norm: Norm | None = None,
    gate: Dense | None = None,
    screen: bool = False,
) -> str:
    """`activation` is relu, tanh, gelu or gelu_tanh. A `gate` multiplies the hidden units.

    `screen` is a hint that changes no result: with the trained weights, so few units come near being positive that
    it pays to rule out the others with a rough product.
    """

    def build(body: Nodes) -> str:
        normalised = norm.apply(body, "x") if norm else "x"
        hidden = _activate(body, activation, up.apply(body, "up", normalised))
        if gate:
            hidden = body.op("Mul", hidden, gate.apply(body, "gate", normalised))
        return _add_skip(body, skip, "x", normalised, down.apply(body, "down", hidden))

    weights = weights_of(norm=norm, skip=skip, up=up, gate=gate, down=down)
    settings = _settings(norm, skip) | ({"screen": 1} if screen else {})
    return graph.call("FeedForward", {"x": x}, weights, build, activation=activation, **settings)


def hidden_units(graph: Graph, x: str, norm: Norm, up: Dense, activation: str) -> str:
    """The first half of a feed-forward block, whose second is the `entry` of an attention block."""

    def build(body: Nodes) -> str:
        return _activate(body, activation, up.apply(body, "up", norm.apply(body, "x")))

    weights = weights_of(norm=norm, up=up)
    return graph.call("HiddenUnits", {"x": x}, weights, build, activation=activation, **norm.attributes())


def projections(prefix: str, width: int, inner: int, *, bias: bool) -> dict[str, Dense]:
    """The four linear layers of an attention block."""
    into = {role: Dense(f"{prefix}.{role[0]}", width, inner, bias) for role in ("query", "key", "value")}
    return {**into, "output": Dense(f"{prefix}.o", inner, width, bias)}


def _rotate(body: Nodes, heads: str, width: int, base: float) -> str:
    rates = base ** (-np.arange(width // 2) / (width // 2))
    places = body.op("Unsqueeze", body.op("Cast", count_tokens(body, heads, 2), to=1), body.ints([1]))
    angles = body.op("Mul", places, body.floats(np.tile(rates, 2)))
    first, second = (
        body.op("Slice", heads, body.ints([start]), body.ints([start + width // 2]), body.ints([3]))
        for start in (0, width // 2)
    )
    turned = body.op("Concat", body.op("Neg", second), first, axis=3)
    return body.op("Add", body.op("Mul", heads, body.op("Cos", angles)), body.op("Mul", turned, body.op("Sin", angles)))


def attention(
    graph: Graph,
    x: str,
    dense: dict[str, Dense],
    heads: int,
    *,
    scale: float,
    skip: Dense | bool,
    last: bool,
    norm: Norm | None = None,
    entry: Dense | None = None,
    origin: Origin | None = None,
    waves: tuple[Dense, Weight] | None = None,
    pair_bias: str | None = None,
    rotary: tuple[float, int] | None = None,
) -> str:
    """Self-attention. The `last` one has queries for the wanted rows only.

    `pair_bias` [1 or batch, 1 or heads, tokens, tokens] is added to the scores. `rotary` is the base of the rotary
    positions, and the most tokens that there can be. An `entry` comes before the norm, and folds into the projections.
    An `origin` is a hint that changes no result: it folds into them too. So are `waves`, which say that `x` is that
    map of the first feature, plus the sinusoids of the second at those rates.
    """
    if waves and (last or norm or entry):
        raise ValueError("waves need all rows, and nothing before the projections")
    if origin and (last or skip is not True or not norm or norm.kind != "rms"):
        raise ValueError("an origin needs an RMS norm, a skip and all rows")
    if entry and (skip or not norm or norm.kind != "layer"):
        raise ValueError("an entry needs a layer norm and no skip")
    inner = dense["query"].outputs

    def build(body: Nodes) -> str:
        def wanted(value: str, axis: int = 1) -> str:
            if not last:
                return value
            end = body.op("Unsqueeze", "rows", body.ints([0]))
            return body.op("Slice", value, body.ints([0]), end, body.ints([axis]))

        def split(role: str, source: str) -> str:
            by_head = body.op(
                "Reshape", dense[role].apply(body, role, source), body.ints([0, 0, heads, inner // heads])
            )
            result = body.op("Transpose", by_head, perm=[0, 2, 1, 3])
            return _rotate(body, result, inner // heads, rotary[0]) if rotary and role != "value" else result

        entered = entry.apply(body, "entry", "x") if entry else "x"
        normalised = norm.apply(body, entered) if norm else entered
        asking = wanted(normalised)
        keys = body.op("Transpose", split("key", normalised), perm=[0, 1, 3, 2])
        scores = body.op("MatMul", split("query", asking), keys)
        if scale != 1:
            scores = body.op("Mul", scores, body.floats(scale))
        if pair_bias:
            scores = body.op("Add", scores, wanted("pair_bias", axis=2))
        mixed = body.op("MatMul", body.op("Softmax", body.op("Add", scores, "mask")), split("value", normalised))
        joined = body.op("Reshape", body.op("Transpose", mixed, perm=[0, 2, 1, 3]), body.ints([0, 0, inner]))
        residual = wanted("x") if skip is True else "x"
        return _add_skip(body, skip, residual, asking, dense["output"].apply(body, "output", joined))

    arguments = {"x": x, "mask": "mask"} | ({"pair_bias": pair_bias} if pair_bias else {})
    arguments |= {"rows": "rows"} if last else {}
    settings = _settings(norm, skip) | ({"rotary_base": rotary[0], "max_tokens": rotary[1]} if rotary else {})
    weights = weights_of(entry=entry, norm=norm, skip=skip, **dense)
    if origin:
        arguments["origin"] = "features"
        settings["max_tokens"] = origin.max_tokens
        weights |= origin.weights()
    if waves:
        arguments["origin"] = "features"
        weights |= waves[0].weights("waves") | {"waves_rates": waves[1]}
    return graph.call("Attention", arguments, weights, build, heads=heads, scale=float(scale), **settings)


def lone_attention(graph: Graph, x: str, norm: Norm, value: Dense, output: Dense) -> str:
    """Attention in which each token is its only key: its weight is 1, so queries and keys play no part."""

    def build(body: Nodes) -> str:
        return body.op("Add", "x", output.apply(body, "output", value.apply(body, "value", norm.apply(body, "x"))))

    weights = weights_of(norm=norm, value=value, output=output)
    return graph.call("GroupAttention", {"x": x}, weights, build, **norm.attributes())
