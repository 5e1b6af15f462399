"""Logs, warnings and the wording of errors. The extension module calls `log` and `reword`."""

import logging
import os
import re
import sys
import warnings
from types import FrameType

LOGGER = logging.getLogger("lcembed")
_FLAG = re.compile(r"(?<![\w/`-])--([a-z]+(?:-[a-z]+)*)(?![\w/-])(?: <[^>]+>)?")
_PHRASES = {
    "name a file with --weights": "load a file with from_file()",
    "--band-group LABEL=BAND,...": "band_groups={label: index}",
}


def reword(text: str) -> str:
    """Spells the command's flags as Python's keywords."""
    text = re.sub(r"‹(\w+)=?([^›]*)›", lambda mark: f"--{mark[1].replace('_', '-')} {mark[2]}".strip(), text)
    for phrase, ours in _PHRASES.items():
        text = text.replace(phrase, ours)
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", text)


def log(level: int, text: str) -> None:
    if LOGGER.isEnabledFor(level):
        LOGGER.log(level, "%s", reword(text))


def warn(text: str) -> None:
    """Warns at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
