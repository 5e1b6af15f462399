"""Every class beside `light_curve.embed` on ONNX Runtime: equal shapes and types, values within 1e-4."""

import inspect

import lcembed
import light_curve.embed
import numpy as np
import pytest
from parity.models import MODELS
from parity.oracle import Oracle
from wheel_support import arguments, assert_same, class_name, our_model, peer_model, sized

WINDOWS = "non-overlapping-windows"
SEEDED = {"reduction_kwargs": {"rng": 7}}
REDUCTIONS = ["beginning", "END", "middle", "random_subsample", WINDOWS, ["end"], ["end", *["random-subsample"] * 2]]
# Points in each of the model's windows: a short curve, and one that needs a reduction.
COUNTS = {
    "chronos-bolt-tiny": [(37,), (2100,)],
    "chronos2": [(37,), None],
    "moment1-small": [(37,), (601,)],
    "astromer1": [(37,), (251,)],
    "astromer1-ztf": [(37,), None],
    "astromer2": [(37,), (251,)],
    "atat": [(5, 9, 7, 6, 3, 4), (70, 68, 66, 71, 67, 69)],
    "atcat": [(37,), (300,)],
    "astra-clr": [(9, 12, 5), (9, 12, 57)],
}
POOLED = [(name, output) for name in COUNTS for output in MODELS[name].family.poolings]


@pytest.fixture
def both(bolt_file, file_of, session_of):
    def build(name, **options):
        if name == "astra-clr":
            options.pop("output", None)
        path = bolt_file if name == "chronos-bolt-tiny" else file_of(name)
        return our_model(name, path, **options), peer_model(name, session_of(name), **options)

    return build


def test_every_name_of_the_peer_is_here():
    assert set(light_curve.embed.__all__) <= set(lcembed.__all__)


@pytest.mark.parametrize("name", COUNTS)
def test_positional_arguments_and_defaults_are_the_peers(name):
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(one.name, one.default) for one in parameters if one.kind == one.POSITIONAL_OR_KEYWORD]

    ours, theirs = (getattr(module, class_name(name)) for module in (lcembed, light_curve.embed))
    for method in ("__init__", "from_hf", "__call__"):
        assert positional(getattr(ours, method)) == positional(getattr(theirs, method))


@pytest.mark.parametrize(("name", "output"), POOLED)
def test_poolings_with_the_default_reduction(both, name, output):
    ours, theirs = both(name, output=output)
    # The peer masks the wrong rows of ATAT's sequence unless all bands are equally full.
    curve = arguments(name, (7,) * 6 if name == "atat" else COUNTS[name][0])
    assert_same(ours(*curve), theirs(*curve))


@pytest.mark.parametrize("reduction", REDUCTIONS, ids=str)
@pytest.mark.parametrize("name", [name for name in COUNTS if COUNTS[name][1]])
def test_reductions(both, name, reduction):
    ours, theirs = both(name, reduction=reduction, **SEEDED)
    curve = arguments(name, (301, 351, 57) if (name, reduction) == ("astra-clr", WINDOWS) else COUNTS[name][1])
    assert_same(ours(*curve), theirs(*curve))
    # The generators have advanced alike, and the tensors between the halves are the same.
    tensors, expected = ours.preprocess_lc(*curve), theirs.preprocess_lc(*curve)
    assert vars(tensors).keys() == vars(expected).keys()
    for field, array in vars(expected).items():
        np.testing.assert_allclose(getattr(tensors, field), array, rtol=1e-6, atol=4e-6, strict=True)


@pytest.mark.parametrize("reduction", ["middle", WINDOWS, ["beginning", "end"]], ids=str)
@pytest.mark.parametrize(("name", "output"), [("astromer1", "max"), ("astromer1", "sequence"), ("atcat", "sequence")])
def test_other_poolings_of_long_curves(both, name, output, reduction):
    ours, theirs = both(name, output=output, reduction=reduction)
    curve = arguments(name, COUNTS[name][1])
    assert_same(ours(*curve), theirs(*curve))


@pytest.mark.parametrize("name", [name for name in COUNTS if name != "chronos2"])
def test_either_package_predicts_from_the_tensors_of_the_other(both, name):
    ours, theirs = both(name)
    curve = arguments(name, COUNTS[name][0])
    expected = theirs.predict_tensors(theirs.preprocess_lc(*curve))
    assert_same(ours.predict_tensors(theirs.preprocess_lc(*curve)), expected)
    assert_same(theirs.predict_tensors(ours.preprocess_lc(*curve)), expected)


@pytest.mark.parametrize("bands", [["r", "g"], ["z"], [2, 0]], ids=str)
def test_astromer_bands_draw_in_the_peers_order(both, bands):
    ours, theirs = both("astromer1", bands=bands, reduction="random-subsample", **SEEDED)
    time, mag = arguments("astromer1", (660,))
    band = np.arange(660) % 3 if isinstance(bands[0], int) else np.resize(["g", "r", "z"], 660)
    assert_same(ours(time, mag, band), theirs(time, mag, band))


@pytest.mark.parametrize(
    "options",
    [
        {"band_groups": {"a": 0, "b": 1, "c": 2, "d": 2}},
        {"band_groups": {"a": 2, "b": 1}, "allow_extra_bands": True},
        {"band_groups": [{"d": 0, "b": 1}, {"a": 2, "c": 2}]},
    ],
    ids=["one map", "extra bands", "two maps"],
)
@pytest.mark.parametrize("name", ["atat", "atcat", "astra-clr"])
def test_band_groups(both, name, options):
    ours, theirs = both(name, reduction="random-subsample", **SEEDED, **options)
    *arrays, _ = arguments(name, tuple(150 // len(COUNTS[name][0]) for _ in COUNTS[name][0]))
    band = np.resize(["a", "b", "c", "d"], 150)
    assert_same(ours(*arrays, band), theirs(*arrays, band))


@pytest.mark.parametrize("mag_zp", [27.5, 23.9])
@pytest.mark.parametrize("name", ["atat", "atcat"])
def test_zero_points(both, name, mag_zp):
    ours, theirs = both(name, mag_zp=mag_zp)
    curve = arguments(name, COUNTS[name][0])
    assert_same(ours(*curve), theirs(*curve))


@pytest.mark.parametrize(
    ("name", "output", "counts"),
    [
        ("atat", "token", (5, 0, 70, 0, 3, 4)),
        ("atat", "sequence", (5, 9, 7, 6, 3, 4)),
        ("chronos-bolt-tiny", "sequence", (2100,)),
    ],
)
def test_windows_that_the_peer_mishandles(file_of, name, output, counts):
    ours = our_model(
        name, file_of(name), output=output, reduction=WINDOWS, **({"mag_zp": 27.5} if name == "atat" else {})
    )
    curve = arguments(name, counts)
    named = dict(zip(MODELS[name].family.arguments, curve, strict=True))
    named = {"time": named["value"], "band": np.zeros(sum(counts), int)} | named
    expected = Oracle(MODELS[name], str(file_of(name))).embed(named, output, WINDOWS)
    assert_same(ours(*curve)[0].astype(np.float64), expected)


def test_reduction_objects_and_a_reduction_of_ones_own(both, file_of, session_of):
    def reduction(module):
        class EveryOther(module.SingleSubsampleReduction):
            def single_subsample_lc(self, *arrays, seq_size):
                return tuple(array[::2][:seq_size] for array in arrays)

        return module.MultipleReductions([EveryOther(), module.RandomSubsample(rng=np.random.default_rng(3))])

    ours = our_model("astromer1", file_of("astromer1"), reduction=reduction(lcembed))
    theirs = peer_model("astromer1", session_of("astromer1"), reduction=reduction(light_curve.embed))
    curve = arguments("astromer1", (251,))
    assert_same(ours(*curve), theirs(*curve))
    with pytest.raises(ValueError, match="a batch cannot run"):
        ours.embed_batch(time=[curve[0]], mag=[curve[1]])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("astromer1", {"output": "token"}, "no output 'token'; use one of mean, max, sequence"),
        ("chronos-bolt-tiny", {"size": "huge"}, "unknown size"),
        ("astromer1", {"reduction": "start"}, "unknown reduction"),
        ("astromer1", {"reduction": "random-subsample"}, "rng"),
        ("astromer1", {"reduction": ["end", WINDOWS]}, "use it alone"),
        ("atat", {"band_groups": [{"g": 1}, {"g": 2}]}, "twice"),
        ("atat", {"band_groups": {"g": 6}}, "from 0 to 5"),
    ],
)
def test_options_that_the_peer_refuses_too(file_of, session_of, name, options, message):
    with pytest.raises(ValueError):
        peer_model(name, session_of(name), **options)
    with pytest.raises(ValueError, match=message):
        getattr(lcembed, class_name(name)).from_file(file_of(name), **sized(name, options))
