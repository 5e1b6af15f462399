"""The package's logger, and its warnings."""

import logging
import os
import sys
import warnings
from types import FrameType

LOGGER = logging.getLogger("lcembed")


def warn(text: str) -> None:
    """Warns at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
