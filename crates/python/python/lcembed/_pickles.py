"""The version that every pickle carries.

Pickles also name each class by its module, so a class that moves must stay importable from where it was.
"""

from typing import Any, ClassVar


def check_format(what: str, found: float, known: float) -> None:
    if found > known:
        raise ValueError(f"the {what} was pickled in format {found}, and this lcembed knows {known}; upgrade")


class Versioned:
    """Pickles its attributes beside a format. An attribute that older pickles lack needs a default on the class."""

    _pickle_format: ClassVar[float] = 1

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "format": self._pickle_format}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(type(self).__name__, state.get("format", 1), self._pickle_format)
        vars(self).update({key: value for key, value in state.items() if key != "format"})
