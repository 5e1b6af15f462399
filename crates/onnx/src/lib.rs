//! A run-time executor for ONNX files, on Burn tensors.
