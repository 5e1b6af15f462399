"""Give a graph to ONNX Runtime's dynamic int8: python -m compare.quantise IN OUT"""

import sys
from pathlib import Path

import onnx
import onnx.inliner
from onnxruntime.quantization import quantize_dynamic


def main(source: str, destination: str) -> None:
    # Without VNNI its products saturate, unless the weights keep to seven bits.
    has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
    # The quantiser does not look inside functions, and would leave their products in float32.
    model = onnx.inliner.inline_local_functions(onnx.load(source))
    quantize_dynamic(model, destination, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=not has_vnni)


if __name__ == "__main__":
    main(*sys.argv[1:])
