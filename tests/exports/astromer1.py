"""Astromer 1: the encoder of the `astromer` package, with seeded weights, through tf2onnx."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from exports.seeded import seeded_tensor, worst_error

WINDOW = 200
INPUTS = ("input", "times", "mask_in")
OUTPUTS = ("mean", "max", "sequence")


def example_windows(lengths: list[int]) -> list[np.ndarray]:
    """Centred magnitudes, centred times and the mask of real slots, padded on the right with zeros."""
    random = np.random.default_rng(0)
    magnitudes, times, real = np.zeros((3, len(lengths), WINDOW, 1), np.float32)
    for row, length in enumerate(lengths):
        magnitudes[row, :length, 0] = random.normal(0, 0.4, length)
        times[row, :length, 0] = np.sort(random.uniform(-1000, 1000, length))
        real[row, :length] = 1
    return [magnitudes, times, real]


def rename_outputs(graph: onnx.GraphProto) -> None:
    """tf2onnx names the outputs after TensorFlow's own nodes."""
    names = {output.name: name for output, name in zip(graph.output, OUTPUTS, strict=True)}
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for value in [*graph.output, *graph.value_info]:
        value.name = names.get(value.name, value.name)


def export_encoder(encoder: Any, path: Path) -> float:
    """Seed a Keras encoder of the Astromer kind, write it, and return the file's error against Keras."""

    def embed(magnitudes: tf.Tensor, times: tf.Tensor, real: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # The authors' mask marks padding; the published file's marks real slots.
        rows = encoder({"input": magnitudes, "times": times, "mask_in": 1 - real}, training=False)
        mean = tf.math.divide_no_nan(tf.reduce_sum(rows * real, 1), tf.reduce_sum(real, 1))
        largest = tf.reduce_max(tf.where(real > 0.5, rows, tf.fill(tf.shape(rows), -1e9)), 1)
        return mean, largest, rows

    signature = [tf.TensorSpec([None, WINDOW, 1], name=name) for name in INPUTS]
    traced = tf.function(embed, input_signature=signature)
    traced.get_concrete_function()  # Keras makes the weights on first use.
    random = np.random.default_rng(1)
    for weight in encoder.weights:
        weight.assign(seeded_tensor(random, weight.shape, fan_in=weight.shape[0], is_gain="gamma" in weight.name))

    model, _ = tf2onnx.convert.from_function(traced, input_signature=signature, opset=13)
    rename_outputs(model.graph)
    onnx.save(model, str(path), format="protobuf")

    windows = example_windows([2, 55, WINDOW])
    found = onnxruntime.InferenceSession(path).run(OUTPUTS, dict(zip(INPUTS, windows, strict=True)))
    return max(worst_error(ours, theirs.numpy()) for ours, theirs in zip(found, traced(*windows), strict=True))


def export(name: str, path: Path) -> float:
    """Write the file, and return its error against the package."""
    from ASTROMER.core.encoder import Encoder

    return export_encoder(Encoder(num_layers=2, d_model=256, num_heads=4, dff=128), path)
