"""Blocks that bring in time, position and the models' own tokens."""

import math

import numpy as np

from .builder import Graph, Nodes, Weight
from .parts import Dense, count_tokens


def _repeat_for_batch(body: Nodes, token: str) -> str:
    batch = body.op("Shape", "x", end=1)
    return body.op("Expand", token, body.op("Concat", batch, body.ints([1, 1]), axis=0))


def token(graph: Graph, x: str, table: Weight, row: int) -> str:
    """A row of `table` as one token for each sequence of `x`."""

    def build(body: Nodes) -> str:
        rows = body.op("Reshape", "table", body.ints([-1, table.shape[-1]]))
        return _repeat_for_batch(body, body.op("Gather", rows, body.ints(row)))

    return graph.call("Token", {"x": x}, {"table": table}, build, row=row)


def blank_token(graph: Graph, x: str, up: Dense, down: Dense, skip: Dense) -> str:
    """What a ReLU feed-forward block makes of zeros, as one token for each sequence of `x`."""

    def build(body: Nodes) -> str:
        hidden = body.op("Relu", "up_bias")
        return _repeat_for_batch(body, body.op("Add", "skip_bias", down.apply(body, "down", hidden)))

    biases = {f"{role}_bias": dense.weights(role)[f"{role}_bias"] for role, dense in (("up", up), ("skip", skip))}
    return graph.call("BlankToken", {"x": x}, biases | down.weights("down"), build)


def add_positions(graph: Graph, x: str, table: Weight, max_tokens: int) -> str:
    """Adds rows of `table` [1, places, dimension], so that the last token gets row `max_tokens - 1`."""

    def build(body: Nodes) -> str:
        end = body.ints([max_tokens])
        start = body.op("Sub", end, body.op("Shape", "x", start=1, end=2))
        return body.op("Add", "x", body.op("Slice", "table", start, end, body.ints([1])))

    return graph.call("Positions", {"x": x}, {"table": table}, build, max_tokens=max_tokens)


def relative_bias(graph: Graph, x: str, table: Weight, max_tokens: int) -> str:
    """T5's bias for each head and pair of tokens (Raffel et al. 2020): 32 buckets, out to a distance of 128."""

    def build(body: Nodes) -> str:
        places = count_tokens(body, "x", 1)
        offset = body.op("Sub", places, body.op("Unsqueeze", places, body.ints([1])))
        distance = body.op("Abs", offset)
        ratio = body.op("Div", body.op("Max", body.op("Cast", distance, to=1), body.floats(8)), body.floats(8))
        # The nudge keeps 16, 32 and 64, which lie exactly on edges, in their own buckets.
        steps = body.op("Add", body.op("Mul", body.op("Log", ratio), body.floats(8 / math.log(16))), body.floats(1e-4))
        far = body.op("Min", body.op("Cast", steps, to=7), body.ints(7))
        bucket = body.op("Add", body.op("Min", distance, body.ints(8)), far)
        later = body.op("Mul", body.op("Cast", body.op("Greater", offset, body.ints(0)), to=7), body.ints(16))
        by_head = body.op("Transpose", body.op("Gather", "table", body.op("Add", bucket, later)), perm=[2, 0, 1])
        return body.op("Unsqueeze", by_head, body.ints([0]))

    return graph.call("RelativeBias", {"x": x}, {"table": table}, build, max_tokens=max_tokens)


def add_waves(graph: Graph, x: str, times: str, rates: Weight) -> str:
    """Adds the sine of time by rate to the even channels, and the cosine to the odd ones."""

    def build(body: Nodes) -> str:
        angles = body.op("Mul", "times", "rates")
        odd = body.op("Cast", body.ints(np.arange(rates.shape[0]) % 2), to=9)
        return body.op("Add", "x", body.op("Where", odd, body.op("Cos", angles), body.op("Sin", angles)))

    return graph.call("SinusoidalEncoding", {"x": x, "times": times}, {"rates": rates}, build)


def time_film(graph: Graph, x: str, times: str, bands: str, band_count: int, harmonics: int, period: float) -> str:
    """Scales and shifts `x` by Fourier series of time, which each band has its own of. `bands` is one-hot."""
    series = {
        f"{term}_{band}": Dense(f"time.{band}.{term}", harmonics, graph.dimension, bias=False)
        for band in range(band_count)
        for term in ("scale_sin", "scale_cos", "shift_sin", "shift_cos")
    }

    def build(body: Nodes) -> str:
        angles = body.op("Div", body.op("Mul", "rates", "times"), body.floats(period))
        waves = {"sin": body.op("Sin", angles), "cos": body.op("Cos", angles)}

        def total(kind: str, band: int) -> str:
            roles = {f"{kind}_{name}_{band}": wave for name, wave in waves.items()}
            return body.op("Add", *(series[role].apply(body, role, wave) for role, wave in roles.items()))

        def share(band: int) -> str:
            modulated = body.op("Add", body.op("Mul", "x", total("scale", band)), total("shift", band))
            return body.op("Mul", modulated, body.columns("bands", band, band + 1))

        return body.op("Sum", *map(share, range(band_count)))

    weights = {"rates": Weight("time.rates", (harmonics,))}
    for role, dense in series.items():
        weights |= dense.weights(role)
    arguments = {"x": x, "times": times, "bands": bands}
    return graph.call("TimeFilm", arguments, weights, build, band_count=band_count, period=period)
