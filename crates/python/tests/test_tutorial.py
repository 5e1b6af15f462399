"""The code of docs/tutorial.md, as it is printed."""

import re
import warnings

import pytest
from wheel_support import ROOT


@pytest.mark.real_data
def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with warnings.catch_warnings(action="error", category=UserWarning):
        for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
            exec(block, names)

    assert names["table"].summary.dropped == {"sentinel magnitude": (names["curves"]["mag"] > 90).sum()}
    assert names["right"] > 0.6 and names["right"] + names["halved"] > 0.85
    assert set(names["near"]["kind"]) == {"RRab"} and names["by_default"] > names["by_time"] + 0.2
    assert list(names["matches"]["kind"]).count("RRab") >= 3
    assert 300 in names["strange"]["id"][:3]
    assert '"labels":["RRab"' in (tmp_path / "map.html").read_text()
    scores = names["classifier"].evaluation
    assert 0.7 < scores.score < 0.97 and abs(scores.score - scores.without_network) < 0.06 and scores.left_out == 1
    assert list(names["guess"]["predicted_class"]) == ["RRab"]
