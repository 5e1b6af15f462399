"""Inputs that are damaged or too large for the machine: each is an error, under a cap of 2 GiB too."""

import gzip
import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_support import BINARY, run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")


def refusal_under_cap(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    command = [BINARY, "inspect", path, "--threads", "2"]
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert result.returncode == 1 and "panicked" not in result.stderr, result.stderr
    return result.stderr


def test_a_page_that_fails_its_checksum_is_an_error(tmp_path):
    path, mag = tmp_path / "in.parquet", np.linspace(17, 18, 100)
    pq.write_table(pa.table({"mjd": mag + 59000, "mag": mag}), path, compression="none", write_page_checksum=True)
    run("inspect", path)
    path.write_bytes(path.read_bytes().replace(mag[50].tobytes(), np.float64(19).tobytes()))
    assert "CRC" in run("inspect", path, fails=True).stderr


@on_linux
@pytest.mark.parametrize("points, words", [(101_000_000, "101000000 points in one row"), (40_000_000, "memory")])
def test_a_tiny_file_with_a_huge_row_is_refused(tmp_path, points, words):
    cells = pa.ListArray.from_arrays([0, points, points + 2], pa.nulls(points + 2, pa.int8()))
    pq.write_table(pa.table({"id": [1, 2], "mjd": cells, "mag": cells}), tmp_path / "in.parquet")
    assert words in refusal_under_cap(tmp_path / "in.parquet")


@on_linux
def test_a_page_that_declares_a_huge_size_is_refused(tmp_path):
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"mjd": np.arange(100.0), "mag": np.zeros(100)}), path, use_dictionary=False)
    # The page's type, and then its unpacked size in two bytes. The footer does not notice three more.
    whole = path.read_bytes()
    assert whole[4] == whole[6] == whole[9] == 0x15
    path.write_bytes(whole[:7] + b"\xfe\xff\xff\xff\x0f" + whole[9:])
    assert "in.parquet" in refusal_under_cap(path)


def test_a_missing_temporary_folder_is_named(tmp_path):
    pq.write_table(pa.table({"mjd": [59000.0], "mag": [17.0]}), tmp_path / "in.parquet")
    (tmp_path / "in.parquet.gz").write_bytes(gzip.compress((tmp_path / "in.parquet").read_bytes()))
    said = run("inspect", tmp_path / "in.parquet.gz", fails=True, TMPDIR=str(tmp_path / "absent")).stderr
    assert "TMPDIR" in said and "absent" in said and "in.parquet" not in said


def test_band_labels_reach_the_terminal_escaped(tmp_path):
    (tmp_path / "in.csv").write_text("mjd,mag,band\n59000,17,\x1b[2Jg\n59001,18,r\n")
    for bands, fails in [("r", False), ("i", True)]:
        result = run("inspect", tmp_path / "in.csv", "--bands", bands, fails=fails)
        assert "[2Jg" in result.stdout + result.stderr and "\x1b" not in result.stdout + result.stderr
