"""The progress of long work, as one line that is redrawn on a terminal or in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

Report: TypeAlias = Callable[[float, int], object]
"""Takes the fraction that is done, and the number of items."""
Progress: TypeAlias = bool | Report | None

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.25


@contextmanager
def shown(progress: Progress, items: str) -> Iterator[Report | None]:
    """What to report to. None draws only work that lasts, and only where someone is watching."""
    if callable(progress):
        yield progress
    elif progress is not None and not isinstance(progress, bool | np.bool_):
        raise TypeError(f"`progress` is {progress!r}; give True, False or a function of the fraction and the count")
    elif progress or (progress is None and _is_watched()):
        line = _Line(items, 0.0 if progress else QUIET_SECONDS)
        try:
            yield line.draw
        finally:
            line.clear()
    else:
        yield None


def _is_watched() -> bool:
    # Standard error may be None, or an object with little but `write`.
    is_terminal = getattr(sys.stderr, "isatty", lambda: False)
    return "ipykernel" in sys.modules or bool(is_terminal())


class _Line:
    def __init__(self, items: str, delay: float) -> None:
        self.items, self.width = items, 0
        self.start = time.monotonic()
        self.due = self.start + delay

    def draw(self, fraction: float, count: int) -> None:
        if (now := time.monotonic()) < self.due:
            return
        self.due = now + REDRAW_SECONDS
        text = f"{count:,} {self.items}"
        # A stream has no known end.
        if fraction > 0:
            text = f"{fraction:.0%}  {text}  {(now - self.start) * (1 - fraction) / fraction:,.0f} s left"
        print("\r" + text.ljust(self.width), end="", file=sys.stderr, flush=True)
        self.width = len(text)

    def clear(self) -> None:
        if self.width:
            print("\r" + " " * self.width, end="\r", file=sys.stderr, flush=True)
