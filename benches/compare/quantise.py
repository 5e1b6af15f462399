"""Give a graph to ONNX Runtime's dynamic int8: python -m compare.quantise IN OUT"""

import sys
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.quantization import quantize_dynamic


def fold_constants(source: str, destination: str) -> None:
    """The quantiser passes over weights inside a function or behind a Transpose."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = destination
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def main(source: str, destination: str) -> None:
    fold_constants(source, destination)
    # Without VNNI its products saturate, unless the weights keep to seven bits.
    has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
    folded = onnx.load(destination)
    quantize_dynamic(folded, destination, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=not has_vnni)
    if not any(node.op_type == "MatMulInteger" for node in onnx.load(destination).graph.node):
        sys.exit(f"no product of {source} was quantised")


if __name__ == "__main__":
    main(*sys.argv[1:])
