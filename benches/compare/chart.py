"""Draws the one-thread ratios of some runs. Run in benches/: python -m compare.chart OUT.svg RUN.json..."""

import json
import math
import sys
from pathlib import Path

LEFT, WIDTH, ROW, TOP = 210, 520, 22, 46
LOWEST, HIGHEST = 0.5, 128
SERIES = [("ORT on the export", "#9db8d9"), ("the fastest peer", "#1f4e8c")]


def place(ratio: float) -> float:
    return LEFT + WIDTH * math.log(ratio / LOWEST) / math.log(HIGHEST / LOWEST)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def draw(ratios: dict[str, tuple[float, float]]) -> str:
    bottom = TOP + ROW * len(ratios)
    shapes = [box(0, 0, LEFT + WIDTH + 20, bottom + 24, "white"), text(LEFT, 16, "lcembed's rate over that of")]
    for index, (name, colour) in enumerate(SERIES):
        shapes += [box(LEFT + 240 * index, 24, 10, 10, colour), text(LEFT + 240 * index + 14, 33, name)]
    for tick in (2**power for power in range(8)):
        shapes.append(box(place(tick), TOP, 1, bottom - TOP, "#555" if tick == 1 else "#ddd"))
        shapes.append(text(place(tick), bottom + 16, f"{tick}×", "middle"))
    for row, (label, pair) in enumerate(ratios.items()):
        shapes.append(text(LEFT - 8, TOP + ROW * row + 14, label, "end"))
        for index, (ratio, (_, colour)) in enumerate(zip(pair, SERIES, strict=True)):
            ends = sorted([place(1), place(ratio)])
            shapes.append(box(ends[0], TOP + ROW * row + 2 + 8 * index, ends[1] - ends[0], 8, colour))
    size = f'width="{LEFT + WIDTH + 20}" height="{bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, *shapes, "</svg>\n"])


def main(output: str, *runs: str) -> None:
    ratios = {}
    for row in (row for run in runs for row in json.loads(Path(run).read_text())["throughput"] if row["threads"] == 1):
        rate, peers = row["curves"] / row["seconds"], row["peers"]
        ratios[f"{row['model']}, {row['workload']}"] = (rate / peers["ORT, export"], rate / max(peers.values()))
    Path(output).write_text(draw(ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
