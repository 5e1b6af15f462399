"""Writes the weight-free ONNX graph of each model."""
