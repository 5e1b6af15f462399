"""Give a graph to ONNX Runtime's transformer optimiser: python -m compare.fuse IN OUT KIND OUTPUT_NAME"""

import sys

import onnx
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_by_fusion


def main(source: str, destination: str, kind: str, output: str) -> None:
    model = onnx.load(source)
    options = FusionOptions(kind)
    # Its fused rotation fails on Chronos-2 for any batch but 1.
    options.enable_rotary_embeddings = False
    optimised = optimize_by_fusion(model, kind, optimization_options=options)
    # The runtime computes every output of a graph, asked for or not.
    optimised.prune_graph([output])
    optimised.save_model_to_file(destination)


if __name__ == "__main__":
    main(*sys.argv[1:])
