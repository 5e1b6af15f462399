"""The code of docs/tutorial.md, as it is printed."""

import re

import matplotlib.image
from wheel_support import ROOT


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        exec(block, names)

    assert names["vectors"].shape == (300, 256)
    assert names["table"].summary.dropped == {"sentinel magnitude": (names["curves"]["mag"] > 90).sum()}
    assert names["accuracy"] > 0.95 and names["guess"] == "eclipsing"
    assert names["neighbours"]["id"][0] == 1 and set(names["neighbours"]["kind"]) == {"eclipsing"}
    assert matplotlib.image.imread("map.png").std() > 0
