"""Curves on which a plain periodogram goes wrong, two of them real ones of K2."""

import json

import pyarrow.parquet as pq
import pytest
from command_support import DATA, run

FOLDER = DATA / "hard/periods"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_hard_curve_gets_its_period_or_none(tmp_path, name):
    case = CASES[name]
    run("embed", FOLDER / name, "-o", tmp_path / "out.parquet", "--model", "none", *case["flags"].split())
    row = pq.read_table(tmp_path / "out.parquet").to_pylist()[0]
    if "f_a1_below" in case:
        assert row["f_a1"] is None or row["f_a1"] < case["f_a1_below"]
    else:
        assert row["period"] == (case["period"] and pytest.approx(case["period"], rel=0.005))
