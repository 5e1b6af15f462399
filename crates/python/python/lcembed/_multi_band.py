"""ATAT, ATCAT and AstraCLR, which see all bands of an object at once."""

from collections.abc import Sequence
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array
from ._bands import BandGroups, Group, parse_groups
from ._base import EmbeddingSession, Options, Tensors
from ._curve import Curve
from ._facts import facts
from ._messages import warn

AtatOutput = Literal["token", "mean", "sequence"]
AtcatOutput = Literal["last", "mean", "sequence"]
NANOJANSKY = 31.4


class BandOptions(Options, total=False):
    """`band_groups` maps labels to the model's band indices; a list of maps gives one embedding for each."""

    band_groups: BandGroups | None
    allow_extra_bands: bool


class MultiBandModel(EmbeddingSession):
    def __init__(self, session: Any, model: str, output: str, **options: Unpack[BandOptions]) -> None:
        groups = options.pop("band_groups", None)
        self._groups = None if groups is None else parse_groups(groups, facts(model).bands)
        self.allow_extra_bands = options.pop("allow_extra_bands", False)
        common: Any = options
        super().__init__(session, model, output, **common)

    @property
    def n_model_bands(self) -> int:
        """How many bands the model knows."""
        return len(self._facts.bands)

    def _indices(self) -> list[Group]:
        return [{index: index for index in range(self.n_model_bands)}]

    def _call(self, arrays: Sequence[ArrayLike], band: ArrayLike, check: bool | None) -> Array:
        if band is None:
            raise ValueError(f"{self.name} embeds the bands {', '.join(self._facts.bands)}; give each observation's")
        check = self._checks(check)
        curves = self._curves(arrays, band, self._groups or self._indices(), self.allow_extra_bands, check)
        return self._embed(curves, check)

    def _first_half(self, arrays: Sequence[ArrayLike], band: ArrayLike, check: bool | None) -> Tensors:
        check = self._checks(check)
        return self._preprocess(self._curves(arrays, band, self._indices(), self.allow_extra_bands, check)[0], check)

    def _check(self, curve: Curve) -> None:
        for role in self._arguments:
            curve.check_finite(role)
        curve.check_count(len(curve), self._facts.min_points)
        curve.check_span()

    def _by_band(self, curve: Curve, check: bool) -> list[Curve]:
        bands = curve.columns.pop("band")
        parts = [
            curve.take(np.flatnonzero(bands == index), f" in band {name}")
            for index, name in enumerate(self._facts.bands)
        ]
        return [part.in_time_order() for part in parts] if check else parts

    def _batch_options(self, *, from_arrays: bool) -> dict[str, Any]:
        names = self._facts.bands
        groups = [{key: names[index] for key, index in group.items()} for group in self._groups or []]
        return super()._batch_options(from_arrays=from_arrays) | {"band_groups": groups or None}


class _FluxModel(MultiBandModel):
    _default_reduction = "non-overlapping-windows"

    def __init__(self, session: Any, model: str, output: str, mag_zp: float, **options: Unpack[BandOptions]) -> None:
        self.mag_zp = float(mag_zp)
        if not np.isfinite(self.mag_zp):
            raise ValueError(f"`mag_zp` is {mag_zp}; give the magnitude of a flux of 1, such as {NANOJANSKY} for nJy")
        super().__init__(session, model, output, **options)

    @property
    def seq_size(self) -> int:
        """The most observations that the model sees at once; for ATAT, in each band."""
        return self._facts.windows[0]

    def _convert(self, role: str, given: ArrayLike, check: bool) -> Array:
        if role == "time":
            return super()._convert(role, given, check)
        return _arrays.fluxes(self._arguments[role], given, self.mag_zp, literal=not check)

    def _batch_options(self, *, from_arrays: bool) -> dict[str, Any]:
        # A table's survey or units say more than a default does.
        zero_point = self.mag_zp if from_arrays or self.mag_zp != NANOJANSKY else None
        return super()._batch_options(from_arrays=from_arrays) | {"zero_point": zero_point}


class ATAT(_FluxModel):
    """ATAT (Cabrera-Vives et al. 2024). Call it with `time, flux, band`; bands 0 to 5 are u, g, r, i, z, y.

    `mag_zp` is the magnitude of a flux of 1: 31.4 for nJy, 27.5 for SNANA's FLUXCAL.
    """

    _arguments = {"time": "time", "value": "flux"}

    def __init__(
        self, session: Any, *, output: AtatOutput = "token", mag_zp: float = NANOJANSKY, **options: Unpack[BandOptions]
    ) -> None:
        super().__init__(session, "atat", output, mag_zp, **options)

    @classmethod
    def from_hf(
        cls, output: AtatOutput = "token", *, mag_zp: float = NANOJANSKY, **options: Unpack[BandOptions]
    ) -> Self:
        """Loads the published weights, downloading them once."""
        return cls(None, output=output, mag_zp=mag_zp, **options)._load()

    def __call__(self, time: ArrayLike, flux: ArrayLike, band: ArrayLike, *, check: bool | None = None) -> Array:
        """Embeds one object, with times in days, as (band groups, subsamples, rows, 192)."""
        return self._call([time, flux], band, check)

    def preprocess_lc(self, time: ArrayLike, flux: ArrayLike, band: ArrayLike, *, check: bool | None = None) -> Tensors:
        """The first half of a call, with model band indices: the tensors `data`, `time` and `mask`."""
        return self._first_half([time, flux], band, check)

    def _preprocess(self, curve: Curve, check: bool) -> Tensors:
        if check:
            self._check(curve)
        tensors = self._tensors(self._by_band(curve, check), self.mag_zp)
        tensors.bool_mask = tensors.mask.reshape(len(tensors.mask), -1) != 0
        return tensors


class ATCAT(_FluxModel):
    """ATCAT (Tung 2025). Call it with `time, flux, flux_err, band`; bands 0 to 5 are u, g, r, i, z, y.

    `mag_zp` is the magnitude of a flux of 1. The weights must not be used for military purposes.
    """

    _arguments = {"time": "time", "value": "flux", "error": "flux_err"}

    def __init__(
        self, session: Any, *, output: AtcatOutput = "last", mag_zp: float = NANOJANSKY, **options: Unpack[BandOptions]
    ) -> None:
        super().__init__(session, "atcat", output, mag_zp, **options)

    @classmethod
    def from_hf(
        cls,
        output: AtcatOutput = "last",
        use_fp16: bool = False,
        *,
        mag_zp: float = NANOJANSKY,
        **options: Unpack[BandOptions],
    ) -> Self:
        """Loads the published float32 weights, downloading them once. `use_fp16` only warns."""
        if use_fp16:
            warn("lcembed computes in float32, so use_fp16=True has no effect")
        return cls(None, output=output, mag_zp=mag_zp, **options)._load()

    def __call__(
        self, time: ArrayLike, flux: ArrayLike, flux_err: ArrayLike, band: ArrayLike, *, check: bool | None = None
    ) -> Array:
        """Embeds one object, with times in days, as (band groups, subsamples, rows, 384)."""
        return self._call([time, flux, flux_err], band, check)

    def preprocess_lc(
        self, time: ArrayLike, flux: ArrayLike, flux_err: ArrayLike, band: ArrayLike, *, check: bool | None = None
    ) -> Tensors:
        """The first half of a call, with model band indices: `flux`, `flux_err`, `time`, `mask`, `channel_index`."""
        return self._first_half([time, flux, flux_err], band, check)

    def _preprocess(self, curve: Curve, check: bool) -> Tensors:
        if check:
            self._check(curve)
            curve.refuse("error", curve.columns["error"] < 0, ", which is negative; drop that observation")
            curve = curve.in_time_order()
        tensors = self._tensors([curve], self.mag_zp)
        tensors.mask, tensors.channel_index = tensors.mask != 0, tensors.channel_index.astype(np.int64)
        tensors.bool_mask = tensors.mask.copy()
        return tensors


class AstraCLR(MultiBandModel):
    """AstraCLR (Majumder et al. 2026). Call it with `mjd, mag, magerr, band`; bands 0 to 2 are ZTF's g, r, i."""

    _arguments = {"time": "mjd", "value": "mag", "error": "magerr"}
    _default_reduction = "beginning"

    def __init__(self, session: Any, **options: Unpack[BandOptions]) -> None:
        super().__init__(session, "astra-clr", "mean", **options)

    @classmethod
    def from_hf(cls, **options: Unpack[BandOptions]) -> Self:
        """Loads the published weights, downloading them once."""
        return cls(None, **options)._load()

    @property
    def seq_sizes(self) -> list[int]:
        """The most observations that the model sees at once in each band."""
        return list(self._facts.windows)

    def __call__(
        self, mjd: ArrayLike, mag: ArrayLike, magerr: ArrayLike, band: ArrayLike, *, check: bool | None = None
    ) -> Array:
        """Embeds one object as (band groups, subsamples, 1, 512)."""
        return self._call([mjd, mag, magerr], band, check)

    def preprocess_lc(
        self, mjd: ArrayLike, mag: ArrayLike, magerr: ArrayLike, band: ArrayLike, *, check: bool | None = None
    ) -> Tensors:
        """The first half of a call, with model band indices: the tensors `input`, `times`, `band_info` and `mask`."""
        return self._first_half([mjd, mag, magerr], band, check)

    def _preprocess(self, curve: Curve, check: bool) -> Tensors:
        if check:
            self._check(curve)
            curve.check_magnitudes()
            curve.check_mjd()
            curve.refuse("error", curve.columns["error"] <= 0, ", which is not positive; drop that observation")
        tensors = self._tensors(self._by_band(curve, check))
        tensors.bool_mask = tensors.mask == 0
        return tensors
