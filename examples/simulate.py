"""Writes curves.csv: six simulated pulsating stars in g, r and i. No real star is in it."""

import math
import random
from pathlib import Path

STARS = 6
NIGHTS = 40
# Each band's offset from g, and its share of the amplitude in g.
BANDS = {"g": (0.0, 1.0), "r": (-0.25, 0.7), "i": (-0.3, 0.55)}


def main() -> None:
    draw = random.Random(1)
    lines = ["id,mjd,band,mag,magerr"]
    for star in range(1, STARS + 1):
        period, mean, amplitude = draw.uniform(0.3, 0.8), draw.uniform(15, 19), draw.uniform(0.2, 0.5)
        for night in sorted(draw.sample(range(400), NIGHTS)):
            for band, (colour, share) in BANDS.items():
                mjd = 59000 + night + draw.uniform(0.1, 0.4)
                phase = 2 * math.pi * mjd / period
                error = 0.01 * 10 ** (0.2 * (mean - 16))
                shape = math.sin(phase) + 0.4 * math.sin(2 * phase)
                mag = mean + colour + amplitude * share * shape + draw.gauss(0, error)
                lines.append(f"sim{star},{mjd:.5f},{band},{mag:.3f},{error:.3f}")
    Path(__file__).with_name("curves.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
