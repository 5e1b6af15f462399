"""The committed graphs are those that weights/write_graphs writes."""

import shutil
import subprocess
import sys

from command_support import ROOT


def graphs(folder):
    return {path.name: path.read_bytes() for path in (folder / "graphs").iterdir()}


def test_the_graphs_are_up_to_date(tmp_path):
    copy = shutil.copytree(ROOT / "weights", tmp_path / "weights", ignore=shutil.ignore_patterns("*.onnx"))
    subprocess.run([sys.executable, "-m", "write_graphs"], cwd=copy, check=True)
    written, committed = graphs(copy), graphs(ROOT / "weights")
    stale = [name for name in written | committed if written.get(name) != committed.get(name)]
    assert written and not stale, f"{stale} differ; run tests/parity/run"
