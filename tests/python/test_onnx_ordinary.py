"""What scikit-learn and PyTorch export, and the layers that have kernels of their own, against ONNX Runtime."""

import json
import warnings

import numpy as np
import onnx
import pytest
from command_support import DATA
from onnx_support import DEVICES, Failed, assert_parity, run, save_model
from skl2onnx import to_onnx
from sklearn import decomposition, ensemble, impute, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn import preprocessing as scaling
from sklearn.pipeline import make_pipeline

HARD = DATA / "hard/onnx"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def test_the_hard_cases():
    cases = json.loads((HARD / "expected.json").read_text())
    assert len(cases) >= 10
    for name, case in cases.items():
        key, file = case["flags"].removeprefix("--input ").split("=")
        # The stored outputs are the oracle, since ONNX Runtime's quantised products saturate on AVX2.
        expected = dict(np.load((HARD / name).with_suffix(".right.npz")))
        assert_parity(HARD / name, {key: np.load(HARD / file)}, expected=expected)


CLASSIFIERS = [
    tree.DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(10),
    ensemble.ExtraTreesClassifier(10),
    ensemble.GradientBoostingClassifier(n_estimators=10),
    ensemble.AdaBoostClassifier(n_estimators=5),
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss"),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier((8,), max_iter=20),
    svm.SVC(),
    svm.SVC(kernel="poly", probability=True),
    svm.LinearSVC(),
    make_pipeline(scaling.KBinsDiscretizer(3, encode="onehot-dense"), linear_model.LogisticRegression()),
]
REGRESSORS = [
    ensemble.RandomForestRegressor(10),
    ensemble.GradientBoostingRegressor(n_estimators=10),
    neighbors.KNeighborsRegressor(weights="distance"),
    neural_network.MLPRegressor(hidden_layer_sizes=(8,), max_iter=20),
    svm.SVR(),
    svm.NuSVR(kernel="sigmoid"),
    make_pipeline(scaling.RobustScaler(), decomposition.PCA(3), linear_model.Ridge()),
    make_pipeline(scaling.PolynomialFeatures(), scaling.Binarizer(), linear_model.LinearRegression()),
    make_pipeline(impute.SimpleImputer(), scaling.MinMaxScaler(), linear_model.Lasso(0.01)),
]


def exported(folder, estimator, targets):
    rows = normal(120, 5)
    with warnings.catch_warnings(action="ignore"):
        np.random.seed(0)
        model = to_onnx(estimator.fit(rows, targets(rows[:, 0] + rows[:, 1] * rows[:, 2])), rows[:1])
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("labels", [[3, 7], ["EW", "Mira", "RRab"]], ids=["two", "named"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=str)
def test_a_classifier(tmp_path, estimator, labels):
    model = exported(tmp_path, estimator, lambda y: np.array(labels)[np.digitize(y, [0, 0.7][: len(labels) - 1])])
    assert_parity(model, {"X": normal(27, 5)})


@pytest.mark.parametrize("estimator", REGRESSORS, ids=str)
def test_a_regressor(tmp_path, estimator):
    assert_parity(exported(tmp_path, estimator, lambda y: y + 20), {"X": normal(27, 5)})


def stump(mode, **changes):
    attributes = {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": [mode, "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    }
    listed = ", ".join(f"{name} = {json.dumps(value)}" for name, value in (attributes | changes).items())
    return f"stump (float[n, 1] x) => (float[n, 1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor <{listed}> (x) }}"


@pytest.mark.parametrize("tracks", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_kind_of_branch_on_ties_infinities_and_nan(tmp_path, mode, tracks):
    model = save_model(tmp_path / "stump.onnx", stump(f"BRANCH_{mode}", nodes_missing_value_tracks_true=[tracks, 0, 0]))
    x = np.array([-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 1, np.inf, np.nan] * 2, np.float32)
    assert_parity(model, {"x": x[:, None]})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "its branches form a cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes of one tree have the same id"),
        ({"nodes_values": [0.0]}, "nodes_values has 1 values, but needs 3"),
        ({"nodes_featureids": [-1, 0, 0]}, "a branch reads feature -1"),
        ({"nodes_featureids": [4, 0, 0]}, "its trees read 5 features, but the input has 1"),
        ({"target_ids": [0, 1]}, "there is no target 1"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 scores"),
    ],
)
def test_a_damaged_tree_is_refused(tmp_path, changes, message):
    with pytest.raises(Failed, match=message):
        run(save_model(tmp_path / "stump.onnx", stump("BRANCH_LEQ", **changes)), {"x": normal(2, 1)}, ["y"])


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "window", "size", "attributes"),
    [
        (32, 16, 1, [3, 3], [13, 18], "pads = [1, 0, 2, 1]"),
        (16, 32, 1, [7], [300], "pads = [3, 3]"),
        (70, 21, 1, [3, 3], [9, 8], "strides = [2, 1], pads = [1, 1, 1, 1]"),
        (24, 40, 1, [1, 1], [5, 7], "strides = [1, 1]"),
        (43, 43, 43, [3, 5], [6, 19], "dilations = [2, 1], pads = [2, 2, 2, 2]"),
        (6, 12, 6, [4], [20], 'auto_pad = "SAME_LOWER", strides = [3]'),
    ],
)
def test_a_convolution_with_its_norm_residual_and_bounds(tmp_path, channels, filters, groups, window, size, attributes):
    text = f"""block (float[] x) => (float[] y) <float low = {{-0.5}}, float high = {{6}}> {{
        main = Conv <group = {groups}, {attributes}> (x, w, b)
        other = Conv <group = {groups}, {attributes}> (x, v)
        normed = BatchNormalization(main, gain, b, gain, variance)
        sum = Add(normed, other)
        clipped = Clip(sum, low, high)
        y = MaxPool <kernel_shape = {[2] * len(window)}, pads = {[1] * 2 * len(window)}> (clipped)
    }}"""
    weights = {name: normal(filters, channels // groups, *window, seed=seed) / 4 for seed, name in enumerate("wv")}
    weights |= {"b": normal(filters), "gain": normal(filters, seed=1), "variance": normal(filters) ** 2 + 1}
    assert_parity(save_model(tmp_path / "block.onnx", text, weights), {"x": normal(3, channels, *size)})


def test_nan_reaches_only_the_windows_that_hold_it(tmp_path):
    text = "layer (float[] x) => (float[] y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }"
    x = normal(1, 16, 16, 16)
    x[0, 3, 5, 5] = np.nan
    (y,) = run(save_model(tmp_path / "layer.onnx", text, {"w": normal(16, 16, 3, 3)}), {"x": x}, ["y"])
    assert np.isnan(y[0, :, 4:7, 4:7]).all() and np.isnan(y).sum() == 16 * 9


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]",
        "strides = [3, 2], dilations = [2, 2], group = 2",
        'strides = [2, 2], auto_pad = "SAME_UPPER"',
        'strides = [2, 2], auto_pad = "SAME_LOWER"',
        "strides = [2, 2], output_shape = [10, 12]",
    ],
)
def test_a_transposed_convolution(tmp_path, attributes):
    text = f"layer (float[] x) => (float[] y) {{ y = ConvTranspose <{attributes}> (x, w, b) }}"
    weights = {"w": normal(4, 3, 3, 4), "b": normal(6 if "group" in attributes else 3)}
    assert_parity(save_model(tmp_path / "layer.onnx", text, weights), {"x": normal(2, 4, 5, 6)})


@pytest.mark.parametrize("length", [200, 131, 1024, 2 * 3 * 257])
def test_long_fourier_transforms(tmp_path, length):
    text = """both (float[] x) => (float[] half, float[] again) {
        half = DFT <onesided = 1> (x)
        whole = DFT(x)
        again = DFT <inverse = 1> (whole)
    }"""
    x = normal(2, length, 1)
    for device in DEVICES:
        half, again = run(save_model(tmp_path / "both.onnx", text), {"x": x}, ["half", "again"], "--device", device)
        np.testing.assert_allclose(half[..., 0] + 1j * half[..., 1], np.fft.rfft(x[..., 0]), atol=1e-5 * length**0.5)
        np.testing.assert_allclose(again, np.concatenate([x, 0 * x], 2), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_dynamically_quantised_layer_is_exact_as_integers_and_as_floats(tmp_path, dtype):
    text = """layer (float[] x) => (int32[] sums, float[] y) {
        bytes, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(bytes, w, zero, zeros)
        wide = Cast <to = 1> (sums)
        y = Mul(wide, scale)
    }"""
    # ONNX Runtime saturates on AVX2 where weights use all eight bits.
    random = np.random.default_rng(0)
    weights = {"w": random.integers(-63, 64, (601, 37)).astype(dtype), "zeros": random.integers(0, 9, 37).astype(dtype)}
    assert_parity(save_model(tmp_path / "layer.onnx", text, weights), {"x": normal(2, 7, 601)})
