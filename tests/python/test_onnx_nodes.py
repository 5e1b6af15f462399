import onnx_node_cases as cases
import pytest


@pytest.fixture(scope="module")
def verdicts():
    return cases.judge_all()


@pytest.fixture(scope="module")
def listed():
    return cases.listed_operators()


def test_no_case_gives_a_wrong_answer(verdicts):
    assert len(verdicts) > 1500
    assert {verdict.name: verdict.detail for verdict in verdicts if verdict.outcome == "wrong"} == {}


def test_nine_in_ten_cases_of_the_listed_operators_pass(verdicts, listed):
    scope = cases.in_scope(verdicts, listed)
    assert len(scope) > 800
    assert sum(verdict.outcome == "passed" for verdict in scope) >= 0.9 * len(scope)


def test_the_operator_table_is_that_of_this_run(verdicts, listed):
    assert cases.TABLE.read_text() == cases.table(verdicts, listed), "run tests/python/onnx_node_cases.py"
