"""ONNX Runtime's session options, read by their attributes, so that onnxruntime is never imported."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ._lcembed import check_device
from ._messages import LOGGER, warn

DEVICES = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda", "WebGpuExecutionProvider": "wgpu"}
# ONNX Runtime lists this among its available providers, but it runs no ordinary operator.
_IDLE = "AzureExecutionProvider"
_NEAREST = {
    "cuda": ("tensorrt",),
    "wgpu": ("coreml", "dml", "rocm", "migraphx", "webnn", "webgpu", "nnapi", "qnn", "cann"),
}
_LEVELS = {0: logging.DEBUG, 1: logging.INFO, 2: logging.WARNING, 3: logging.ERROR, 4: logging.CRITICAL}


def translate(session_kwargs: Mapping[str, Any], device: str | None, threads: int | None) -> tuple[str, int]:
    """The device and the threads, 0 for the default. What the caller gave directly wins. Also sets the log level."""
    options = session_kwargs.get("sess_options")
    if (level := _LEVELS.get(getattr(options, "log_severity_level", -1))) is not None:
        LOGGER.setLevel(level)
        if level < logging.WARNING and not LOGGER.hasHandlers():
            LOGGER.addHandler(logging.StreamHandler())
    if device is None:
        device = _device(session_kwargs.get("providers") or [], session_kwargs.get("provider_options") or [])
    if threads is None:
        threads = _threads(options)
    if threads < 0:
        raise ValueError(f"`threads` is {threads}; give a positive number, or None for every core that may be used")
    return device, threads


def _threads(options: Any) -> int:
    within, between = getattr(options, "intra_op_num_threads", 0), getattr(options, "inter_op_num_threads", 0)
    # Threads between operators exist only in the parallel mode.
    is_parallel = "PARALLEL" in str(getattr(options, "execution_mode", ""))
    return int(max(within, between) if within and is_parallel else within)


def _device(providers: Sequence[Any], provider_options: Sequence[Mapping[str, Any]]) -> str:
    """The first provider whose device can be used, as ONNX Runtime falls back along its list."""
    devices = []
    for index, provider in enumerate([providers] if isinstance(providers, str) else providers):
        shared = provider_options[index] if index < len(provider_options) else {}
        name, options = (provider, shared) if isinstance(provider, str) else provider
        if name == _IDLE:
            continue
        if name not in DEVICES:
            near = (device for device, words in _NEAREST.items() if any(word in name.lower() for word in words))
            raise ValueError(f"lcembed has no {name}; remove it, or give the nearest, device={next(near, 'cpu')!r}")
        device = DEVICES[name]
        devices.append((name, f"cuda:{options.get('device_id', 0)}" if device == "cuda" else device))
    for index, (name, device) in enumerate(devices):
        try:
            check_device(device)
        except ValueError as error:
            if index + 1 == len(devices):
                raise ValueError(f"{name} cannot be used ({error}); the nearest is device='cpu'") from None
            warn(f"{name} cannot be used ({error}); trying {devices[index + 1][0]}")
        else:
            return device
    return "auto"
