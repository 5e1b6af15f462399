"""lcembed beside its peers, on the same curves, in one run."""

import os

# Set before NumPy and ONNX Runtime load: no idle thread pools beside the timed work, and no usage reports.
os.environ.update(OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
