"""What the benchmark must know of each model."""

from dataclasses import dataclass, replace
from math import ceil

CHRONOS_PATCH = 16


@dataclass(frozen=True)
class Model:
    name: str
    # The class in `light_curve.embed`.
    family: str
    # The encoder's, as float32. A checkpoint may hold a decoder too.
    parameters: int
    # The most observations in one window.
    window: int
    # The tokens of a window in the published graph. None: they follow the curve's length.
    tokens: int | None = None
    size: str | None = None
    bands: str = ""
    pooling: str = "mean"
    reduction: str = "end"
    min_points: int = 2

    @property
    def is_astromer(self) -> bool:
        return self.family.startswith("Astromer")

    @property
    def takes_flux(self) -> bool:
        return self.family == "ATAT"

    def windows(self, points: int) -> int:
        return ceil(points / self.window) if self.reduction == WINDOWS else 1

    def tokens_per_window(self, points: int) -> int:
        """As the peers run it, padding and special tokens included."""
        special = 2 if self.family == "Chronos2" else 1
        return self.tokens or ceil(min(points, self.window) / CHRONOS_PATCH) + special


WINDOWS = "non-overlapping-windows"
BOLT_SIZES = {"tiny": 3_453_312, "mini": 8_522_368, "small": 20_015_872, "base": 87_442_560}
MOMENT_SIZES = {"small": 18_887_872, "base": 84_961_152, "large": 308_341_248}
ASTROMER = Model("astromer1", "Astromer1", 660_736, window=200, tokens=200, reduction=WINDOWS)

MODELS = {
    model.name: model
    for model in [
        *(Model(f"chronos-bolt-{size}", "ChronosBolt", n, window=2048, size=size) for size, n in BOLT_SIZES.items()),
        Model("chronos2", "Chronos2", 115_824_384, window=8192),
        ASTROMER,
        replace(ASTROMER, name="astromer2", family="Astromer2", parameters=3_952_640),
        *(
            Model(f"moment1-{size}", "Moment1", n, window=512, tokens=64, size=size, min_points=8)
            for size, n in MOMENT_SIZES.items()
        ),
        # With its default reduction, the peer's ATAT fails on any object that lacks one of the six bands.
        Model(
            "atat", "ATAT", 1_186_560, window=390, tokens=391, bands="ugrizy", pooling="token", reduction="beginning"
        ),
        Model("astra-clr", "AstraCLR", 12_627_520, window=700, tokens=700, bands="gri", reduction="beginning"),
    ]
}
HEADLINE = MODELS["chronos-bolt-tiny"]
