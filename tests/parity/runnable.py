"""Writes one of our graphs with weights, under the published signature.

python -m parity.runnable MODEL OUT.onnx [--seeded | --weights FILE.safetensors]

Without an option, the weights are the published ones where they are pinned safetensors, and seeded otherwise.
"""

import argparse
import hashlib
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from safetensors import safe_open

from .models import MODELS, Model
from .published import Weights, fill, load_core, wrap
from .seeded import seeded_values


def from_safetensors(path: str | Path) -> Weights:
    file: Any = safe_open(path, "numpy")
    return lambda name, shape: file.get_tensor(name).reshape(shape)


def published_weights(model: Model) -> Weights:
    path = hf_hub_download(model.repository, model.file)
    with open(path, "rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != model.sha256:
        raise ValueError(f"{path} has the SHA-256 {found}, not the {model.sha256} of models.toml")
    return from_safetensors(path)


def runnable(model: Model, weights: Weights) -> onnx.ModelProto:
    return fill(wrap(model, load_core(model)), weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeded", action="store_true")
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    model = MODELS[arguments.model]
    if arguments.weights:
        weights = from_safetensors(arguments.weights)
    else:
        weights = seeded_values if arguments.seeded or not model.sha256 else published_weights(model)
    onnx.save(runnable(model, weights), arguments.output)


if __name__ == "__main__":
    main()
