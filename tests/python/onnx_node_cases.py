"""ONNX's own node tests, run through the binary. As a script, this rewrites docs/operators.md."""

import re
import tempfile
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from command_support import ROOT
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from onnx_support import Failed, inspect, run

TABLE = ROOT / "docs/operators.md"
CORE_NAMES = ("FLOAT", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64")
CORE_TYPES = {getattr(TensorProto, name) for name in CORE_NAMES}
# With constants for inputs, the same case goes through folding, packing and fusion.
VARIANTS = (("cpu", False), ("flex", False), ("cpu", True))
# Half precision is computed in float32, while the expected values are rounded after each operation.
HALF_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2}


@dataclass(frozen=True)
class Verdict:
    name: str
    operators: frozenset[str]
    core_types: bool
    outcome: str  # passed, unsupported or wrong
    detail: str = ""


def operators_in(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def as_array(value: Any) -> NDArray[Any]:
    return np.asarray(numpy_helper.to_array(value) if isinstance(value, TensorProto) else value)


def storable(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def compare(found: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float) -> None:
    assert (found.shape, found.dtype) == (expected.shape, storable(expected).dtype), (found.shape, found.dtype)
    if found.dtype.kind == "f":
        rtol = max(rtol, HALF_TOLERANCES.get(expected.dtype.name, 0))
        np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(found, expected)


def is_unattainable(name: str) -> bool:
    """These expect log1p(x) of a graph that spells log(1 + x), with x below the precision of its type."""
    return re.fullmatch(r"test_logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?", name) is not None


def reference_outputs(case: Any, given: Sequence[Any], expected: Sequence[Any]) -> Any:
    """What ONNX's own evaluator gives, where that too misses the expected values."""
    outputs: Any = ReferenceEvaluator(case.model).run(None, {case.model.graph.input[0].name: given[0]})
    assert not np.allclose(outputs[0], expected[0], rtol=case.rtol, atol=case.atol), "the case can be met now"
    return outputs


def exact_inverse_transform(case: Any, given: Sequence[Any], expected: Sequence[Any]) -> Any:
    """The result in float64, for the cases that expect rounding errors of float32 where the true value is 0."""
    signal = np.fft.ifft(given[0].astype(np.float64) @ [1, 1j], axis=1)
    exact = np.stack([signal.real, signal.imag], -1).astype(np.float32)
    assert not np.allclose(exact, expected[0], rtol=case.rtol, atol=case.atol), "the case can be met now"
    return [exact]


def run_variant(case: Any, path: Path, device: str, constants: bool) -> None:
    for given, expected in case.data_sets:
        if is_unattainable(case.name):
            expected = reference_outputs(case, given, expected)
        if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
            expected = exact_inverse_transform(case, given, expected)
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        inputs = {info.name: as_array(value) for info, value in zip(model.graph.input, given, strict=True)}
        for name in list(inputs)[1:] if constants else []:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        onnx.save(model, path)
        names = [output.name for output in model.graph.output]
        stored = {name: storable(array) for name, array in inputs.items()}
        for found, wanted in zip(run(path, stored, names, "--device", device, "--threads", "1"), expected, strict=True):
            compare(found, as_array(wanted), case.rtol, case.atol)


def judge(case: Any) -> Verdict:
    graph = case.model.graph
    core_types = all(info.type.tensor_type.elem_type in CORE_TYPES for info in [*graph.input, *graph.output])
    identity = case.name, frozenset(operators_in(graph)), core_types
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        onnx.save(case.model, path)
        try:
            if missing := inspect(path)["unsupported"]:
                return Verdict(*identity, "unsupported", "; ".join(entry["feature"] for entry in missing))
            for device, constants in VARIANTS:
                run_variant(case, path, device, constants)
        except (Failed, AssertionError) as error:
            refused = isinstance(error, Failed) and "unsupported by this executor" in str(error)
            detail = str(error).splitlines()[-1].split(", at ")[0].strip() if refused else str(error)
            return Verdict(*identity, "unsupported" if refused else "wrong", detail)
    return Verdict(*identity, "passed")


def judge_all() -> list[Verdict]:
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases("")
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(judge, cases))


def listed_operators() -> list[str]:
    """The operators of ONNX that the binary does not report as missing."""
    listed = set()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "probe.onnx"
        for schema in onnx.defs.get_all_schemas():
            node = helper.make_node(schema.name, [], ["y"], domain=schema.domain)
            graph = helper.make_graph([node], "probe", [], [helper.make_empty_tensor_value_info("y")])
            opset = helper.make_opsetid(schema.domain, max(schema.since_version, 1 if schema.domain else 13))
            onnx.save(helper.make_model(graph, opset_imports=[opset]), path)
            try:
                if not any(entry["feature"].startswith("operator ") for entry in inspect(path)["unsupported"]):
                    listed.add(schema.name)
            except Failed as error:
                # Only a known operator can miss its inputs.
                assert "invalid:" in str(error), error
                listed.add(schema.name)
    return sorted(listed)


def in_scope(verdicts: Sequence[Verdict], listed: Sequence[str]) -> list[Verdict]:
    return [verdict for verdict in verdicts if verdict.core_types and verdict.operators <= set(listed)]


def table(verdicts: Sequence[Verdict], listed: Sequence[str]) -> str:
    outcomes, scope = Counter(verdict.outcome for verdict in verdicts), in_scope(verdicts, listed)
    passed = sum(verdict.outcome == "passed" for verdict in scope)
    lines = [
        "# ONNX operators",
        "",
        "`python tests/python/onnx_node_cases.py` writes this page from a run of the node tests of the `onnx` package,",
        f"version {onnx.__version__}. Each case runs on `cpu`, on `flex`, "
        "and with all inputs but the first as constants.",
        "",
        f"Of {len(verdicts)} cases, {outcomes['passed']} pass, {outcomes['unsupported']} are refused as unsupported, "
        f"and {outcomes['wrong']} give a wrong answer. Of the {len(scope)}",
        f"float32, integer and boolean cases that use only the {len(listed)} operators below, "
        f"{passed} pass ({passed / len(scope):.1%}).",
        "",
        f"{sum(is_unattainable(verdict.name) for verdict in verdicts)} expanded `LogSoftmax` cases expect values that "
        "their own graphs cannot give, and ONNX's reference",
        "evaluator fails them too. They are compared with that evaluator's results instead.",
        "Two inverse `DFT` cases expect rounding errors where the true value is 0, and are compared with float64.",
        "",
        "An operator's own cases have it alone, or `If`, `Loop` and `Scan` with their bodies.",
    ]
    whole, untested, rows = [], [], []
    for operator in listed:
        own = [verdict for verdict in verdicts if is_case_of(verdict, operator)]
        refused = [verdict for verdict in own if verdict.outcome != "passed"]
        reasons = {reason for verdict in refused for reason in verdict.detail.split("; ")}
        shown = "; ".join(sorted(reason for reason in reasons if not reason.startswith("operator ")))
        if refused:
            rows.append(f"| {operator} | {len(own) - len(refused)}/{len(own)} | {shown} |")
        else:
            (whole if own else untested).append(operator)
    lines += [
        "",
        textwrap.fill(f"These pass all their own cases: {', '.join(whole)}.", 120),
        "",
        textwrap.fill(f"These have none, and are compared with ONNX Runtime instead: {', '.join(untested)}.", 120),
        "",
        "| Operator | Passed | Refused for |",
        "|---|---|---|",
        *rows,
    ]
    return "\n".join(lines) + "\n"


def is_case_of(verdict: Verdict, operator: str) -> bool:
    if operator in ("If", "Loop", "Scan"):
        return verdict.name.startswith(f"test_{operator.lower()}")
    return verdict.operators == {operator}


if __name__ == "__main__":
    results = judge_all()
    TABLE.write_text(table(results, listed_operators()))
    for result in results:
        if result.outcome == "wrong":
            print(result.name, " ".join(result.detail.split())[:300])
