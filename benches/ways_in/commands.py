"""Commands and scripts, from start to exit. Their peers are processes too."""

from pathlib import Path

import numpy as np
from compare.common import write_runnable

from .case import Case, Cases, command, script, stored

SESSION = """
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession({file!r}, options)
"""
SINE = "numpy.sin(numpy.arange(200.0))"


def verifying(folder: Path, count: int) -> Case:
    path = stored(folder, count)
    peer = f"import pyarrow.parquet; pyarrow.parquet.read_table({str(path)!r}, use_threads=False)"
    return Case(command("status", path, "--verify"), "pyarrow", script(peer))


def inspecting(folder: Path, count: int) -> Case:
    path = stored(folder, count)
    peer = f"import polars; polars.read_parquet({str(path)!r}, columns=['status'])['status'].value_counts()"
    return Case(command("inspect", path, "--threads", 1), "Polars", script(peer))


def running(folder: Path, count: int) -> Case:
    file, context = write_runnable("chronos-bolt-tiny", folder / "model.onnx"), folder / "context.npy"
    np.save(context, np.random.default_rng(0).random((count, 64), np.float32))
    peer = (
        f"numpy.save({str(folder / 'peer')!r}, session.run(['mean'], {{'context': numpy.load({str(context)!r})}})[0])"
    )
    ours = command("onnx", "run", file, f"--input=context={context}", "--output=mean", "-o", folder, "--threads", 1)
    return Case(ours, "ORT", script(SESSION.format(file=str(file)) + peer))


def describing(folder: Path, _count: int) -> Case:
    file = write_runnable("chronos-bolt-tiny", folder / "model.onnx")
    return Case(
        command("onnx", "inspect", file), "onnx", script(f"import onnx; onnx.checker.check_model({str(file)!r})")
    )


def importing(_folder: Path, _count: int) -> Case:
    return Case(script("import lcembed"), "light-curve", script("import light_curve.embed"))


def first_curve(folder: Path, _count: int) -> Case:
    ours = f"import lcembed, numpy; lcembed.ChronosBolt.from_hf(size='base', threads=1)({SINE})"
    file = write_runnable("chronos-bolt-base", folder / "model.onnx")
    peer = f"import light_curve.embed; light_curve.embed.ChronosBolt(session, size='base')({SINE})"
    return Case(script(ours), "light-curve", script(SESSION.format(file=str(file)) + peer))


CASES: Cases = {"status --verify": verifying, "inspect a table": inspecting, "onnx run": running}
OF_ONE_CURVE: Cases = {"onnx inspect": describing, "import": importing, "Bolt-base to the first curve": first_curve}
