"""ONNX Runtime's options, devices, and the executor as a session."""

import logging
import pickle
import subprocess
import sys
from pathlib import Path

import lcembed
import numpy as np
import onnx
import onnxruntime
import pytest
from wheel_support import arguments, assert_same, our_model, peer_model, run_script

CURVE = arguments("astromer1", (37,))
FLAGS = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []


@pytest.fixture
def load(astromer_file):
    return lambda **session: lcembed.Astromer1.from_file(astromer_file, ort_session_kwargs=session)


def test_session_options_map_to_ours(load, astromer):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = 3, 5
    model = load(sess_options=options, providers=onnxruntime.get_available_providers())
    assert (model.device, model.session.threads) == ("cpu", 3)
    np.testing.assert_array_equal(model(*CURVE), astromer(*CURVE))
    options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    assert load(sess_options=options).session.threads == 5


def test_log_severity_sets_the_loggers_level(load, caplog):
    options, logger = onnxruntime.SessionOptions(), logging.getLogger("lcembed")
    try:
        options.log_severity_level = 0
        load(sess_options=options)
        assert "runs on the generated module" in caplog.text
        caplog.clear()
        options.log_severity_level = 3
        load(sess_options=options).embed_batch(time=[[]], mag=[[]])
        assert not caplog.records
    finally:
        logger.setLevel(logging.NOTSET)


@pytest.mark.parametrize(
    ("providers", "nearest"),
    [
        (["TensorrtExecutionProvider", "CPUExecutionProvider"], "cuda"),
        ([("CoreMLExecutionProvider", {})], "wgpu"),
        (["OpenVINOExecutionProvider"], "cpu"),
        ([("CUDAExecutionProvider", {"device_id": 99})], "cpu"),
    ],
)
def test_a_provider_that_is_lacking_names_the_nearest_device(load, providers, nearest):
    with pytest.raises(ValueError, match=f"device='{nearest}'"):
        load(providers=providers)


def test_an_absent_gpu_gives_way_to_the_next_provider(load):
    with pytest.warns(UserWarning, match="trying CPUExecutionProvider"):
        model = load(
            providers=["CUDAExecutionProvider", "CPUExecutionProvider"], provider_options=[{"device_id": 99}, {}]
        )
    assert model.device == "cpu"


def test_only_numpy_is_imported(bolt_file):
    code = """
        import sys, types
        before = set(sys.modules)
        import lcembed
        session = {"providers": ["CPUExecutionProvider"], "sess_options": types.SimpleNamespace(intra_op_num_threads=1)}
        model = lcembed.ChronosBolt.from_file(sys.argv[1], size="tiny", ort_session_kwargs=session)
        model([1.0, 2.0, 4.0])
        table = model.embed_batch(mag=[[1.0, 2.0, 4.0]], band=["g"], id=["star"])
        assert len(model.embed_batch({"time": [1, 2, 3], "mag": [1.0, 2.0, 4.0]})[:1]) == 1
        assert (table["id"][0], table.to_numpy().shape) == ("star", (1, 256))
        print(*sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
    """
    assert run_script(code, bolt_file).stdout == "lcembed numpy\n"


def test_a_constructor_takes_any_session_that_names_a_file(astromer_file, astromer):
    for session in (onnxruntime.InferenceSession(astromer_file), lcembed.OnnxRuntime(astromer_file), astromer.session):
        np.testing.assert_array_equal(lcembed.Astromer1(session)(*CURVE), astromer(*CURVE))
    with pytest.raises(TypeError, match="names no file"):
        lcembed.Astromer1(onnxruntime.InferenceSession(astromer_file.read_bytes()))


def test_bad_weights_and_options(astromer_file, file_of, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        lcembed.Astromer2.from_file(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="does not hold astromer2"):
        lcembed.Astromer2.from_file(astromer_file)
    with pytest.raises(ValueError, match="does not hold chronos-bolt-base"):
        lcembed.ChronosBolt.from_file(file_of("chronos-bolt-tiny"), size="base")
    with pytest.raises(ValueError, match="unknown device `gpu`"):
        lcembed.Astromer1.from_file(astromer_file, device="gpu")
    with pytest.raises(TypeError, match="'reductoin'"):
        lcembed.Astromer1.from_file(astromer_file, reductoin="end")


def test_offline_with_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=r"astromer2.onnx.*lcembed fetch astromer2.*from_file\(\)"):
        lcembed.Astromer2.from_hf()


@pytest.mark.parametrize(
    ("name", "counts"),
    [("astromer2", (251,)), ("chronos2", (37,)), ("atat", (5, 9, 7, 6, 3, 4)), ("astra-clr", (9, 12, 5))],
)
def test_a_model_without_a_session_preprocesses_without_weights(session_of, name, counts):
    model, curve = pickle.loads(pickle.dumps(our_model(name, None))), arguments(name, counts)
    # Of the peer's classes, only ATAT looks at its session when it is built.
    peer = peer_model(name, session_of(name) if name == "atat" else None)
    for field, expected in vars(peer.preprocess_lc(*curve)).items():
        np.testing.assert_allclose(getattr(model.preprocess_lc(*curve), field), expected, rtol=1e-6, atol=4e-6)
    assert (model.name, model.precision) == (name, "float32")
    with pytest.raises(OSError, match="HF_HUB_OFFLINE"):
        model(*curve)


@pytest.mark.parametrize("options", [{"device": "gpu"}, {"precision": "int4"}])
def test_unknown_names_are_refused_before_any_weights_are_needed(options):
    with pytest.raises(ValueError, match="unknown .* `(gpu|int4)`"):
        lcembed.Astromer1(None, **options)


def test_the_precision_reaches_the_engine(bolt, bolt_file):
    with pytest.raises(ValueError, match="int8"):
        our_model("chronos-bolt-tiny", bolt_file, precision="int8", device="flex")
    with pytest.raises(ValueError, match="`precision` is settled"):
        bolt.embed_batch(mag=[CURVE[1]], precision="int8")
    assert pickle.loads(pickle.dumps(our_model("chronos-bolt-tiny", None, precision="INT8"))).precision == "int8"


@pytest.mark.parametrize(("precision", "flag", "error"), [("int16", "avx2", 1e-3), ("int8", "avx512_vnni", 0.1)])
def test_a_lower_precision_is_near_float32_and_is_recorded(bolt, bolt_file, precision, flag, error):
    if flag not in FLAGS:
        pytest.skip(f"{precision} needs {flag}")
    model = pickle.loads(pickle.dumps(our_model("chronos-bolt-tiny", bolt_file, precision=precision)))
    assert_same(model(CURVE[1]), bolt(CURVE[1]), error)
    assert (model(CURVE[1]) != bolt(CURVE[1])).any()
    assert f'"precision":"{precision}"' in model.embed_batch(mag=[CURVE[1]]).metadata["lcembed.options"]


def test_the_flex_device(astromer_file, astromer):
    model = our_model("astromer1", astromer_file, device="flex")
    assert model.device == "flex"
    assert_same(model(*CURVE), astromer(*CURVE))


def test_the_command_is_installed():
    script = Path(sys.executable).with_name("lcembed")
    assert subprocess.check_output([script, "--version"], text=True) == f"lcembed {lcembed.__version__}\n"


@pytest.mark.parametrize(
    ("name", "counts"),
    [("astromer1", (251,)), ("chronos-bolt-tiny", (37,)), ("atat", (5, 9, 7, 6, 3, 4)), ("atcat", (37,))],
)
def test_the_executor_is_a_session_for_the_peer(file_of, session_of, name, counts):
    runtime, reference = lcembed.OnnxRuntime(file_of(name), threads=1), session_of(name)
    curve = arguments(name, counts)
    assert_same(peer_model(name, runtime)(*curve), peer_model(name, reference)(*curve))
    for ours, theirs in zip(
        runtime.get_inputs() + runtime.get_outputs(), reference.get_inputs() + reference.get_outputs(), strict=True
    ):
        assert (ours.name, ours.type) == (theirs.name, theirs.type)


def runtime_of(folder, graph, **options):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]>\n{graph}'), folder / "model.onnx")
    return lcembed.OnnxRuntime(folder / "model.onnx", threads=1, **options)


LINEAR = """linear (float[n, 2] x) => (float[n, 1] y, int64[2] size) <float[2, 1] w = {2.0, -3.0}> {
    product = MatMul(x, w)
    y = Tanh(product)
    size = Shape(x)
}"""
X, W = np.float32([[0.1, 0.2], [0.4, 0.3]]), np.float32([[2], [-3]])


def test_running_and_preparing(tmp_path):
    runtime = runtime_of(tmp_path, LINEAR)
    assert [(one.name, one.dtype, one.shape) for one in runtime.inputs] == [("x", "float32", [None, 2])]
    runtime.prepare(batch_size=2)
    runtime.prepare({"x": X})
    for outputs in (runtime(x=X), runtime({"x": X.tolist()}), runtime(x=np.asfortranarray(X.astype(">f4")))):
        np.testing.assert_allclose(outputs["y"], np.tanh(X @ W), rtol=1e-5, strict=True)
    assert [array.tolist() for array in runtime.run(["size"], {"x": X[:0]})] == [[0, 2]]
    for wrong in ({}, {"batch_size": 0}, {"batch_size": -1}, {"inputs": {"x": X}, "batch_size": 2}):
        with pytest.raises(ValueError):
            runtime.prepare(**wrong)


@pytest.mark.parametrize("name", ["float16", "double", "int8", "uint32", "bool"])
def test_types_pass_through(tmp_path, name):
    runtime = runtime_of(
        tmp_path, f"same ({name}[n] x, {name} s) => ({name}[n] y, {name} t) {{y = Identity(x) t = Identity(s)}}"
    )
    values = np.array([0, 1, 100], name)
    y, t = runtime.run(None, {"x": values, "s": values[1]})
    np.testing.assert_array_equal(y, values, strict=True)
    np.testing.assert_array_equal(t, values[1], strict=True)


def test_gradients(tmp_path):
    tape = runtime_of(tmp_path, LINEAR).requires_grad({"x": X})
    slope = 1 - tape.outputs["y"] ** 2
    gradients = tape.backward({"y": np.ones((2, 1))})
    np.testing.assert_allclose(gradients["x"], slope @ W.T, rtol=1e-5)
    np.testing.assert_allclose(gradients["w"], X.T @ slope, rtol=1e-5)
    with pytest.raises(ValueError, match="used up"):
        tape.backward({"y": np.ones((2, 1))})


def test_unsupported_and_invalid_models(tmp_path):
    with pytest.raises(NotImplementedError, match="StringNormalizer"):
        runtime_of(tmp_path, "text (string[n] x) => (string[m] y) {y = StringNormalizer(x)}")
    with pytest.raises(ValueError, match="absent"):
        runtime_of(tmp_path, "broken (float[n] x) => (float[n] y) {y = Add(x, absent)}")
    with pytest.raises(ValueError, match="limit"):
        runtime_of(tmp_path, LINEAR, max_weights_bytes=10)
    with pytest.raises(FileNotFoundError):
        lcembed.OnnxRuntime(tmp_path / "absent.onnx")
    runtime = runtime_of(tmp_path, LINEAR)
    for feed in ({}, {"x": X[0]}, {"x": X.astype(float)}, {"x": X.astype(str)}, {"x": X, "z": X}):
        with pytest.raises(ValueError, match="input"):
            runtime(feed)
