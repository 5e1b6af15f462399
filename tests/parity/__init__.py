"""Regenerates the goldens with ONNX Runtime and `light_curve.embed`."""
