"""Real files, and what the node tests leave out, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime.datasets
import pytest
from command_support import DATA
from huggingface_hub import hf_hub_download
from onnx_support import assert_parity, astromer_inputs, inspect, oracle, run, save_model

ASTROMER = DATA / "models/astromer1-macho.onnx"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("lengths", [[37], [200, 2, 55, 199, 120]])
def test_astromer(lengths):
    assert_parity(ASTROMER, astromer_inputs(lengths))


@pytest.mark.parametrize("lengths", [[1], [70, 9, 33]])
def test_minilm(lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    tokens = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
    assert_parity(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs)


def test_logreg_iris():
    flowers = np.array([[5.1, 3.5], [6.0, 2.2], [7.7, 2.8]], np.float32)
    assert_parity(Path(onnxruntime.datasets.get_example("logreg_iris.onnx")), {"float_input": flowers})


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(("rows", "norm"), [(1, "MAX"), (2, "L1"), (3, "L2")])
def test_a_linear_head_with_named_classes(tmp_path, transform, rows, norm):
    labels = "[" + ", ".join(['"EW"', '"Mira"', '"RRab"'][: max(rows, 2)]) + "]"
    text = f"""head (float[n, 4] x) => (string[n] label, seq(map(string, float)) scores) {{
        scaled = ai.onnx.ml.Scaler <offset = {normal(4).tolist()}, scale = [0.5, 2.0, 1.0, 3.0]> (x)
        best, raw = ai.onnx.ml.LinearClassifier <coefficients = {normal(4 * rows).tolist()},
            intercepts = {normal(rows).tolist()}, classlabels_strings = {labels},
            post_transform = "{transform}"> (scaled)
        label = Identity(best)
        unit = ai.onnx.ml.Normalizer <norm = "{norm}"> (raw)
        scores = ai.onnx.ml.ZipMap <classlabels_strings = {labels}> (unit)
    }}"""
    assert_parity(save_model(tmp_path / "head.onnx", text), {"x": normal(40, 4)})


def test_a_linear_regressor(tmp_path):
    text = f"""head (float[n, 4] x) => (float[n, 2] y) {{
        y = ai.onnx.ml.LinearRegressor <coefficients = {normal(8).tolist()}, intercepts = [1.0, -2.0], targets = 2> (x)
    }}"""
    assert_parity(save_model(tmp_path / "head.onnx", text), {"x": normal(5, 4)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "extra"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip = 0.7"),
    ],
)
def test_recurrent_layers_with_uneven_lengths(tmp_path, direction, operator, gates, extra):
    sides = 2 if direction == "bidirectional" else 1
    shapes = {"w": (sides, gates * 5, 4), "r": (sides, gates * 5, 5), "b": (sides, gates * 10), "p": (sides, 15)}
    weights = {name: normal(*shape) / 2 for name, shape in shapes.items()}
    text = f"""layer (float[7, 3, 4] x, int32[3] lengths, float[{sides}, 3, 5] h) => (float[] y, float[] last) {{
        y, last = {operator} <hidden_size = 5, direction = "{direction}"{extra}>
            (x, w, r, b, lengths, h{", h, p" if operator == "LSTM" else ""})
    }}"""
    inputs = {"x": normal(7, 3, 4), "lengths": np.array([7, 2, 5], np.int32), "h": normal(sides, 3, 5)}
    assert_parity(save_model(tmp_path / "layer.onnx", text, weights), inputs)


@pytest.mark.parametrize(("groups", "window"), [(1, [3]), (2, [3, 2]), (4, [2, 1, 3])])
def test_convolutions_with_groups_dilation_and_uneven_pads(tmp_path, groups, window):
    rank = len(window)
    text = f"""layer (float[] x) => (float[] y) {{
        y = Conv <group = {groups}, dilations = {[2] * rank}, strides = {[2, 1, 3][:rank]},
            pads = {list(range(2 * rank))}> (x, w, b)
    }}"""
    model = save_model(tmp_path / "layer.onnx", text, {"w": normal(8, 4 // groups, *window), "b": normal(8)})
    assert_parity(model, {"x": normal(2, 4, *[9, 6, 7][:rank])})


def test_the_forms_of_opset_9(tmp_path):
    text = """old (float[2, 5, 4] x) => (float[] soft, float[] top, int64[] at, float[] rest) {
        cut = Slice <starts = [1], ends = [100], axes = [1]> (x)
        padded = Pad <pads = [0, 1, 0, 0, 0, 2], value = 0.25> (cut)
        clipped = Clip <min = -1.0, max = 9.0> (padded)
        first, second = Split <axis = 2, split = [4, 2]> (clipped)
        soft = Softmax(first)
        top, at = TopK <k = 2, axis = 1> (x)
        wide = Unsqueeze <axes = [0, 3]> (second)
        sum = ReduceSum <axes = [2]> (wide)
        rest = Squeeze <axes = [0]> (sum)
    }"""
    assert_parity(save_model(tmp_path / "old.onnx", text, opsets='"": 9'), {"x": normal(2, 5, 4)})


def test_functions_external_data_and_half_weights(tmp_path):
    text = """main (float[n, 32] x) => (float[n, 32] y) {
        h = local.Layer <slope = 0.3> (x, w16)
        y = local.Layer(h, w16)
    }
    <domain: "local", opset_import: ["": 23]>
    Layer <slope: float = 0.1> (x, w) => (y) {
        wide = Cast <to = 1> (w)
        product = MatMul(x, wide)
        y = LeakyRelu <alpha: float = @slope> (product)
    }"""
    options = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    weights = {"w16": normal(32, 32).astype(np.float16)}
    model = save_model(tmp_path / "main.onnx", text, weights, opsets='"": 23, "local": 1', **options)
    assert (tmp_path / "weights.data").stat().st_size == 2048
    assert_parity(model, {"x": normal(3, 32)})


@pytest.mark.parametrize("scale", [0.1, 1e4])
def test_control_flow_and_shapes_that_depend_on_data(tmp_path, scale):
    text = """main (float[n] x) => (float[] grown, float[] sizes, int64[] large)
    <float limit = {100}, int64 most = {50}, bool go = {1}> {
        grown, sizes = Loop(most, go, x) <body = body (int64 turn, bool going, float[n] v)
                => (bool on, float[n] next, float size) {
            size = ReduceL2 <keepdims = 0> (v)
            on = Less(size, limit)
            next = If(on) <then_branch = grow () => (float[n] sum) { sum = Add(v, v) },
                           else_branch = stop () => (float[n] rest) { rest = Sub(v, x) }>
        }>
        above = Greater(grown, x)
        large = NonZero(above)
    }"""
    assert_parity(save_model(tmp_path / "main.onnx", text), {"x": normal(6) * np.float32(scale)})


def test_dumped_subgraphs_chain_to_the_same_result_in_onnx_runtime(tmp_path):
    text = """main (float[n, 6] x) => (float[] y) <int64[1] k = {3}> {
        h = MatMul(x, w)
        top, at = TopK(h, k)
        twice = Add(at, at)
        weights = Cast <to = 1> (twice)
        mixed = Mul(top, weights)
        found = NonZero(mixed)
        y = Cast <to = 1> (found)
    }"""
    small = save_model(tmp_path / "small.onnx", text, {"w": normal(6, 5)})
    cases = [
        (small, {"x": normal(2, 6)}, ["cpu", "host", "cpu", "run-time"]),
        (ASTROMER, astromer_inputs([9, 80]), ["cpu"]),
    ]
    for model, inputs, places in cases:
        report = inspect(model, "--dump-subgraphs", tmp_path / model.stem)
        assert [subgraph["place"] for subgraph in report["placement"]["subgraphs"]] == places
        values = dict(inputs)
        for part in sorted((tmp_path / model.stem).iterdir()):
            values |= oracle(part, {info.name: values[info.name] for info in onnx.load(part).graph.input})
        for name, expected in oracle(model, inputs).items():
            np.testing.assert_allclose(values[name], expected, rtol=1e-4, atol=1e-5)


def test_npy_files_in_any_order_and_byte_order(tmp_path):
    model = save_model(tmp_path / "same.onnx", "same (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Identity(x) }")
    x = normal(2, 3, 4)
    np.testing.assert_array_equal(run(model, {"x": np.asfortranarray(x.astype(">f4"))}, ["y"])[0], x)
