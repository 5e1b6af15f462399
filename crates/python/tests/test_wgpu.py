"""A wheel built with `wgpu`, on whatever adapter there is. For any other wheel, run pytest with `-m "not wgpu"`."""

import lcembed
import numpy as np
import pytest
from wheel_support import arguments, assert_same, run_script

pytestmark = pytest.mark.wgpu
TIME, MAG = arguments("astromer1", (30,))


def test_a_call_and_a_batch(bolt_file, bolt):
    session = {"providers": ["WebGpuExecutionProvider"]}
    model = lcembed.ChronosBolt.from_file(bolt_file, size="tiny", ort_session_kwargs=session)
    assert model.device == "wgpu"
    assert_same(model(MAG), bolt(MAG), 1e-3)
    curves = [MAG, MAG[:20], MAG[::-1]]
    assert_same(model.embed_batch(mag=curves).to_numpy(), bolt.embed_batch(mag=curves).to_numpy(), 1e-3)


def test_the_executor(file_of):
    feed = lcembed.ATCAT.from_file(file_of("atcat")).preprocess_lc(TIME, MAG, MAG / 10, np.arange(30) % 6).asdict()
    gpu, cpu = (lcembed.OnnxRuntime(file_of("atcat"), device=device) for device in ("wgpu", "cpu"))
    assert gpu.device == "wgpu"
    assert_same(gpu(feed)["mean"], cpu(feed)["mean"], 1e-3)


def test_a_forked_child_is_refused_rather_than_left_to_hang(astromer_file):
    code = """
        import os, signal, sys, lcembed
        model = lcembed.Astromer1.from_file(sys.argv[1], device="wgpu")
        if os.fork() == 0:
            signal.alarm(60)
            for use in (lambda: model([1, 2], [17, 18]), lambda: lcembed.OnnxRuntime(sys.argv[1], device="wgpu")):
                try:
                    use()
                except (RuntimeError, ValueError) as error:
                    print(error, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run_script(code, astromer_file).stdout.count("spawn worker processes") == 2
