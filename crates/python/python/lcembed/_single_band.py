"""Astromer, Chronos and MOMENT."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, label
from ._bands import listed
from ._base import Options, SingleBandModel, Tensors
from ._curve import Curve
from ._reductions import NonOverlappingWindows

AstromerOutput = Literal["mean", "max", "sequence"]
SeriesOutput = Literal["mean", "sequence"]
BoltSize = Literal["tiny", "mini", "small", "base"]
MomentSize = Literal["small", "base", "large"]


class _Astromer(SingleBandModel):
    _model: ClassVar[str]
    _arguments = {"time": "time", "value": "mag"}
    _default_reduction = "non-overlapping-windows"

    def __init__(
        self,
        session: Any,
        *,
        output: AstromerOutput = "mean",
        bands: Sequence[str | int] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.bands = None if bands is None else list(bands)
        if self.bands == []:
            raise ValueError("`bands` is empty; list some, or give None")
        super().__init__(session, self._model, output, **options)

    @classmethod
    def from_hf(
        cls, output: AstromerOutput = "mean", *, bands: Sequence[str | int] | None = None, **options: Unpack[Options]
    ) -> Self:
        """Loads the published weights, downloading them once. With `bands`, each listed band is embedded apart."""
        return cls(None, output=output, bands=bands, **options)._load()

    def __call__(
        self, time: ArrayLike, mag: ArrayLike, band: ArrayLike | None = None, *, check: bool | None = None
    ) -> Array:
        """Embeds one curve, with times in days, as (bands, subsamples, rows, 256)."""
        if self.bands is None and band is not None:
            raise ValueError("`band` was given, but the model has no `bands`; list them when building it")
        if self.bands is not None and band is None:
            raise ValueError(f"the model embeds the bands {listed(self.bands)}; give each observation's `band`")
        check = self._checks(check)
        groups = None if self.bands is None else [{label(band): 0} for band in self.bands]
        return self._embed(self._curves([time, mag], band, groups, True, check), check)

    def preprocess_lc(self, time: ArrayLike, mag: ArrayLike, *, check: bool | None = None) -> Tensors:
        """The first half of a call on one band: the tensors `input`, `times` and `mask_in`."""
        check = self._checks(check)
        return self._preprocess(self._curves([time, mag], None, None, True, check)[0], check)

    def _preprocess(self, curve: Curve, check: bool) -> Tensors:
        curve.columns.pop("band", None)
        if check:
            curve.check_finite("time")
            curve.check_finite("value")
            curve.check_count(len(curve), self._facts.min_points)
            curve.check_magnitudes()
            curve.check_span()
            curve = curve.in_time_order()
        tensors = self._tensors([curve])
        tensors.bool_mask = tensors.mask_in[:, :, 0] != 0
        return tensors

    def _prepare(self, parts: list[dict[str, Array]], zero_point: float | None = None) -> list[Array]:
        window = super()._prepare(parts)
        for role, centred in zip(("value", "time"), window, strict=False):
            # light_curve.embed sums the padded window in the caller's type, which shifts float32 MJD by minutes.
            if (given := np.asarray(parts[0][role])).dtype == np.float32 and (count := len(given)):
                rounded = np.pad(given, (0, self.seq_size - count)).sum()
                centred[:count] += (given.sum(dtype=np.float64) - float(rounded)) / count
        return window


class Astromer1(_Astromer):
    """Astromer 1 (Donoso-Oliva et al. 2023), trained on MACHO. Call it with `time, mag, band=None`."""

    _model = "astromer1"


class Astromer1ZTF(_Astromer):
    """Astromer 1 retrained on ZTF (Nakoneczny et al. 2025). The weights are under GPL-3.0."""

    _model = "astromer1-ztf"


class Astromer2(_Astromer):
    """Astromer 2 (Donoso-Oliva et al. 2026). Call it with `time, mag, band=None`."""

    _model = "astromer2"


class _Series(SingleBandModel):
    _arguments = {"value": "mag"}
    _default_reduction = "end"
    patch_size: ClassVar[int]

    @property
    def max_obs(self) -> int:
        """The most observations that the model sees at once."""
        return self.seq_size

    def __call__(self, mag: ArrayLike, *, check: bool | None = None) -> Array:
        """Embeds values of any scale as (1, subsamples, rows, D). They must be in time order; NaN is a gap."""
        check = self._checks(check)
        return self._embed(self._curves([mag], None, None, True, check), check)

    def preprocess_lc(self, mag: ArrayLike, *, check: bool | None = None) -> Tensors:
        """The first half of a call: the tensor `mag`."""
        check = self._checks(check)
        return self._preprocess(self._curves([mag], None, None, True, check)[0], check)

    def _preprocess(self, curve: Curve, check: bool) -> Tensors:
        values = curve.columns["value"]
        if check:
            curve.refuse("value", np.abs(values) > np.finfo(np.float32).max, "; drop it, or make it NaN for a gap")
            curve.check_sentinels()
        mag, mask = self.reduction.preprocess_lc(values.astype(np.float32), seq_size=self.seq_size)
        if check and isinstance(self.reduction, NonOverlappingWindows):
            self._check_series(curve, mag[mask])
        elif check:
            for window, real in zip(mag, mask, strict=True):
                self._check_series(curve, window[real])
        return Tensors(mag=mag, bool_mask=mask)

    def _check_series(self, curve: Curve, values: Array) -> None:
        """`values` are all that one embedding rests on."""
        present = values[~np.isnan(values)]
        curve.check_count(len(present), self._facts.min_points)
        if (present == present[0]).all():
            raise ValueError(
                f"`mag` is constant at {present[0]!s} where the model looks, so rounding alone would pick the "
                "embedding; skip this curve, or use embed_batch, which gives it a status"
            )

    def _windows(self, tensors: Any) -> list[list[Array]]:
        windows = zip(np.asarray(tensors.mag), np.asarray(tensors.bool_mask, bool), strict=True)
        return [self._prepare([{"value": window[real]}]) for window, real in windows]


def _sized(family: str, size: str, sizes: Any) -> str:
    if size not in sizes.__args__:
        raise ValueError(f"unknown size {size!r}; use one of {', '.join(sizes.__args__)}")
    return f"{family}-{size}"


class Chronos2(_Series):
    """Chronos-2 (Ansari et al. 2025). Call it with `mag`, in time order."""

    patch_size = 16

    def __init__(self, session: Any, *, output: SeriesOutput = "mean", **options: Unpack[Options]) -> None:
        super().__init__(session, "chronos2", output, **options)

    @classmethod
    def from_hf(cls, output: SeriesOutput = "mean", **options: Unpack[Options]) -> Self:
        """Loads the published weights, downloading them once."""
        return cls(None, output=output, **options)._load()


class ChronosBolt(_Series):
    """Chronos-Bolt (Ansari et al. 2024). Call it with `mag`, in time order."""

    patch_size = 16

    def __init__(
        self, session: Any, *, size: BoltSize, output: SeriesOutput = "mean", **options: Unpack[Options]
    ) -> None:
        self.size = size
        super().__init__(session, _sized("chronos-bolt", size, BoltSize), output, **options)

    @classmethod
    def from_hf(cls, size: BoltSize, output: SeriesOutput = "mean", **options: Unpack[Options]) -> Self:
        """Loads the published weights, downloading them once."""
        return cls(None, size=size, output=output, **options)._load()


class Moment1(_Series):
    """MOMENT-1 (Goswami et al. 2024). Call it with `mag`, in time order."""

    patch_size = 8

    def __init__(
        self, session: Any, *, size: MomentSize, output: SeriesOutput = "mean", **options: Unpack[Options]
    ) -> None:
        self.size = size
        super().__init__(session, _sized("moment1", size, MomentSize), output, **options)

    @classmethod
    def from_hf(cls, size: MomentSize, output: SeriesOutput = "mean", **options: Unpack[Options]) -> Self:
        """Loads the published weights, downloading them once."""
        return cls(None, size=size, output=output, **options)._load()

    def _check_series(self, curve: Curve, values: Array) -> None:
        super()._check_series(curve, values)
        if np.isnan(values[len(values) % self.patch_size :].reshape(-1, self.patch_size)).any(axis=1).all():
            raise ValueError(f"`mag` has a gap in every patch of {self.patch_size}, which MOMENT skips; drop the NaNs")

    def _windows(self, tensors: Any) -> list[list[Array]]:
        # The published graph counts an infinity as a zero.
        return [[np.where(np.isinf(context), np.float32(0), context)] for (context,) in super()._windows(tensors)]
