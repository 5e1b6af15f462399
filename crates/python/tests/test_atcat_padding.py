"""ATCAT's file runs without its padding only if probes show that this changes nothing."""

import logging

import lcembed
import numpy as np
import onnx
import onnxruntime
import pytest

GRAPH = """<ir_version: 10, opset_import: ["": 18]>
stand_in (float[B, 243] flux, float[B, 243] flux_err, float[B, 243] time, bool[B, 243] mask,
          int64[B, 243] channel_index) => (float[B, 384] mean)
<int64 along = {{1}}, int64[1] across = {{1}}, int64[3] column = {{-1, 243, 1}}> {{
    days = Reshape(time, column)
    tokens = Add(days, places)
    waves = Sin(tokens)
    history = CumSum <reverse = {reverse}> (waves, along)
    flags = Cast <to = 1> (mask)
    real = Reshape(flags, column)
    kept = Mul(history, real)
    mean = ReduceSum <keepdims = 0> (kept, across)
}}"""


@pytest.mark.parametrize("sees_padding", [False, True])
def test_the_embedding_is_that_of_the_padded_window(tmp_path, caplog, sees_padding):
    model = onnx.parser.parse_model(GRAPH.format(reverse=int(sees_padding)))
    places = np.random.default_rng(0).normal(size=(243, 384)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(places, "places"))
    onnx.save(model, tmp_path / "atcat.onnx")
    with caplog.at_level(logging.INFO, "lcembed"):
        ours = lcembed.ATCAT.from_file(tmp_path / "atcat.onnx", output="mean", device="cpu")
    assert ("needs its padding" in caplog.text) == sees_padding

    session = onnxruntime.InferenceSession(tmp_path / "atcat.onnx")
    for points in (2, 30, 31, 241):
        time, mask = np.arange(243, dtype=np.float32)[None], np.arange(243)[None] < points
        feeds = {"flux": time, "flux_err": time, "time": time * mask, "mask": mask, "channel_index": 0 * mask}
        (expected,) = session.run(None, feeds)
        found = ours(time[0, :points], 50 + time[0, :points], np.ones(points), np.zeros(points, int))
        assert np.linalg.norm(found.ravel() - expected[0]) < 1e-5 * np.linalg.norm(expected)
