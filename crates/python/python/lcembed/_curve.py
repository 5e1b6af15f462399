"""One light curve on its way through a call, and the checks that refuse what a model would get silently wrong."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ._arrays import Array
from ._lcembed import MAX_SPAN_DAYS, PLAUSIBLE_MJD, SENTINEL
from ._messages import warn

PLAUSIBLE_MAGNITUDE = 40.0
COARSE_STEP = 0.01


@dataclass(frozen=True)
class Curve:
    columns: dict[str, Array]
    """Some of `time`, `value`, `error` and `band`, in that order."""
    names: dict[str, str]
    """What the caller calls each column."""
    rows: Array | None = None
    """Where each observation is in the caller's arrays, once some were picked."""
    place: str = ""
    """Which of the caller's bands these are, for messages."""

    @classmethod
    def of(cls, columns: dict[str, Array], names: dict[str, str], *, broadcast: bool) -> Self:
        if broadcast and (length := max(array.size for array in columns.values())) > 1:
            columns = {
                role: np.broadcast_to(array, length) if array.size == 1 and array.ndim <= 1 else array
                for role, array in columns.items()
            }
        first = next(iter(columns))
        for role, array in columns.items():
            if array.ndim != 1:
                raise ValueError(
                    f"`{names[role]}` has the shape {array.shape}; give a 1-D array with one entry per observation"
                )
            if len(array) != len(columns[first]):
                raise ValueError(
                    f"`{names[role]}` has {len(array)} entries but `{names[first]}` has {len(columns[first])}; "
                    "give one entry per observation"
                )
        return cls(columns, names)

    def __len__(self) -> int:
        return len(self.columns["value"])

    def take(self, indices: Array, place: str | None = None) -> Self:
        columns = {role: array[indices] for role, array in self.columns.items()}
        rows = indices if self.rows is None else self.rows[indices]
        return replace(self, columns=columns, rows=rows, place=self.place if place is None else place)

    def entry(self, role: str, index: int) -> str:
        return f"`{self.names[role]}[{index if self.rows is None else self.rows[index]}]`"

    def refuse(self, role: str, is_bad: Array, advice: str) -> None:
        if is_bad.any():
            index = int(is_bad.argmax())
            raise ValueError(f"{self.entry(role, index)} is {self.columns[role][index]}{advice}")

    def check_finite(self, role: str) -> None:
        advice = " (or missing); drop that observation, or use embed_batch, which does so"
        self.refuse(role, ~np.isfinite(self.columns[role]), advice)

    def check_count(self, count: int, least: int) -> None:
        if count < least:
            raise ValueError(
                f"`{self.names['value']}` has {count} usable observations{self.place}, and the model needs {least}; "
                "skip this curve, or use embed_batch, which gives it a status"
            )

    def check_sentinels(self) -> None:
        """For values of any scale: only among plausible magnitudes is a huge one a placeholder."""
        size = np.abs(self.columns["value"])
        if (is_huge := size >= SENTINEL).any():
            others = size[size < SENTINEL]
            if len(others) and others.max() <= PLAUSIBLE_MAGNITUDE:
                self.refuse("value", is_huge, ", a placeholder among magnitudes; drop that observation")

    def check_magnitudes(self) -> None:
        self.check_sentinels()
        advice = ", which is no magnitude; convert flux to magnitudes, and check the order of the arguments"
        self.refuse("value", np.abs(self.columns["value"]) >= SENTINEL, advice)

    def check_span(self) -> None:
        time = self.columns["time"]
        advice = f", over {MAX_SPAN_DAYS:.0f} after the first time, so the times are not in days; convert them"
        self.refuse("time", time - time.min() > MAX_SPAN_DAYS, advice)

    def check_mjd(self) -> None:
        time = self.columns["time"]
        self.refuse(
            "time", (time < PLAUSIBLE_MJD[0]) | (time >= PLAUSIBLE_MJD[1]), ", but the model needs MJD; convert"
        )

    def in_time_order(self) -> Self:
        """Also refuses times that float32 has run together."""
        time, ordered = self.columns["time"], self
        if (falls := time[1:] < time[:-1]).any():
            entry = self.entry("time", int(falls.argmax()) + 1)
            warn(f"{entry} is earlier than the time before it{self.place}, so the observations were sorted by time")
            ordered = self.take(np.argsort(time, kind="stable"))
        if time.dtype == np.float32 and len(time) and (step := np.spacing(np.abs(time).max())) > COARSE_STEP:
            time = ordered.columns["time"]
            advice = f", as is another: float32 holds such times in steps of {step} d; read them as float64"
            ordered.refuse("time", time[1:] == time[:-1], advice)
        return ordered
