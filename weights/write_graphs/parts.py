"""The linear layers and norms from which blocks are made."""

from dataclasses import dataclass

from .builder import Nodes, Weight


@dataclass(frozen=True)
class Dense:
    name: str
    inputs: int
    outputs: int
    bias: bool = True

    def weights(self, role: str) -> dict[str, Weight]:
        weights = {f"{role}_weight": Weight(f"{self.name}.weight", (self.outputs, self.inputs))}
        if self.bias:
            weights[f"{role}_bias"] = Weight(f"{self.name}.bias", (self.outputs,))
        return weights

    def apply(self, body: Nodes, role: str, x: str) -> str:
        product = body.op("MatMul", x, body.op("Transpose", f"{role}_weight"))
        return body.op("Add", product, f"{role}_bias") if self.bias else product


@dataclass(frozen=True)
class Norm:
    """Layer norm has a gain and a bias; RMS norm has only the gain."""

    name: str
    width: int
    kind: str
    epsilon: float = 1e-6

    def weights(self, role: str = "norm") -> dict[str, Weight]:
        parts = ("weight", "bias") if self.kind == "layer" else ("weight",)
        return {f"{role}_{part}": Weight(f"{self.name}.{part}", (self.width,)) for part in parts}

    def attributes(self) -> dict[str, float | str]:
        return {"norm": self.kind, "epsilon": self.epsilon}

    def apply(self, body: Nodes, x: str) -> str:
        if self.kind == "layer":
            return body.op("LayerNormalization", x, "norm_weight", "norm_bias", epsilon=self.epsilon)
        mean_square = body.op("ReduceMean", body.op("Pow", x, body.floats(2)), body.ints([-1]))
        root = body.op("Sqrt", body.op("Add", mean_square, body.floats(self.epsilon)))
        return body.op("Mul", body.op("Div", x, root), "norm_weight")


@dataclass(frozen=True)
class Origin:
    """Says that each token is `dense` of its features but the last, plus that one times `token`, plus its position."""

    dense: Dense
    token: Weight
    positions: Weight
    max_tokens: int

    def weights(self) -> dict[str, Weight]:
        return self.dense.weights("origin") | {"origin_token": self.token, "origin_positions": self.positions}


def weights_of(**parts: Dense | Norm | bool | None) -> dict[str, Weight]:
    """The weights of those parts that have any, each under its role."""
    present = {role: part for role, part in parts.items() if isinstance(part, Dense | Norm)}
    return {key: weight for role, part in present.items() for key, weight in part.weights(role).items()}


def count_tokens(body: Nodes, x: str, axis: int) -> str:
    """0, 1, ... for each token of `x`."""
    return body.op("Range", body.ints(0), body.op("Gather", body.op("Shape", x), body.ints(axis)), body.ints(1))
