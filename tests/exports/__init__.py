"""ONNX exports of the model authors' own code, with the signatures of the published files."""
