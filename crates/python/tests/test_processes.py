"""Pickling, and worker processes."""

import multiprocessing
import pickle
import shutil

import lcembed
import numpy as np
import pytest
from wheel_support import arguments, our_model, run_script

CURVE = arguments("astromer1", (251,))


def test_a_pickle_is_small_and_carries_options_and_random_state(astromer_file):
    options = {"bands": ["g"], "output": "max", "reduction": "random-subsample", "reduction_kwargs": {"rng": 3}}
    model, curve = our_model("astromer1", astromer_file, **options), (*CURVE, ["g"] * 251)
    first = model(*curve)
    stored = pickle.dumps(model)
    assert len(stored) < 2000
    second = model(*curve)
    assert (first != second).any()
    np.testing.assert_array_equal(pickle.loads(stored)(*curve), second)


def test_a_worker_loads_once_and_checks_the_weights(astromer_file, tmp_path, file_of):
    path = shutil.copy(astromer_file, tmp_path / "weights.onnx")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(our_model("astromer1", path)))
    once = """
        import gc, os, pickle
        def task():
            pickle.load(open("model.pickle", "rb"))([1.0, 2.0], [17.0, 18.0])
            gc.collect()
        task()
        os.remove("weights.onnx")
        task()
    """
    run_script(once, cwd=tmp_path)
    shutil.copy(file_of("astromer1-ztf"), path)
    with pytest.raises(ValueError, match="weights.onnx has the SHA-256 .* but the model was pickled with"):
        pickle.loads((tmp_path / "model.pickle").read_bytes())(*CURVE)


def test_a_newer_pickle_is_refused(bolt):
    with pytest.raises(ValueError, match="format 2.*upgrade"):
        object.__new__(lcembed.ChronosBolt).__setstate__(bolt.__getstate__() | {"format": 2})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("method", "threads"), [("fork", 1), ("fork", 3), ("spawn", 2)])
def test_a_pool_maps_a_model_that_was_used(bolt_file, method, threads):
    model = lcembed.ChronosBolt.from_file(bolt_file, size="tiny", threads=threads)
    curves = [CURVE[1][:count] for count in (20, 60, 251)]
    expected = [model(curve) for curve in curves]
    with multiprocessing.get_context(method).Pool(2) as pool:
        np.testing.assert_array_equal(pool.map_async(model, curves).get(120), expected)
        table = pool.apply_async(model.embed_batch, kwds={"mag": curves}).get(120)
    np.testing.assert_array_equal(table.to_numpy(), np.squeeze(expected))


def test_a_forked_child_uses_what_it_inherits(astromer_file):
    code = """
        import os, signal, sys, numpy as np, lcembed
        model = lcembed.Astromer1.from_file(sys.argv[1], threads=3)
        runtime = lcembed.OnnxRuntime(sys.argv[1], threads=3)
        time = np.arange(700.0)
        feed = {name: np.ones((1, 200, 1), np.float32) for name in ("input", "times", "mask_in")}
        def work():
            batch = model.embed_batch(time=[time] * 3, mag=[np.sin(time)] * 3).to_numpy()
            return [array.tobytes() for array in (model(time, np.sin(time)), batch, runtime(feed)["mean"])]
        expected = work()
        if os.fork() == 0:
            signal.alarm(120)
            sys.exit(0 if work() == expected else 1)
        assert os.wait()[1] == 0 and work() == expected
    """
    run_script(code, astromer_file)
