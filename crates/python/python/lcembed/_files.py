import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from . import _jobs
from ._base import EmbeddingSession

Path: TypeAlias = str | os.PathLike[str]


def embed_files(
    inputs: Path | Iterable[Path],
    output: Path,
    model: str | EmbeddingSession = "chronos-bolt-tiny",
    *,
    quiet: bool = False,
    **options: Any,
) -> _jobs.Summary:
    """Does what `lcembed embed INPUTS -o OUTPUT` does.

    `model` is a name or a loaded model. The options are the command's: `min_points=10` is `--min-points 10`,
    `bands=["g", "r"]` is `--bands g,r`, and `strict=True` is `--strict`.
    """
    names = [os.fspath(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not names:
        raise ValueError("`inputs` is empty; name a file, a folder or a URL")
    if isinstance(model, str):
        options, engine = {"model": model, **options}, None
    else:
        options, engine = _jobs.with_model(model, options, from_arrays=False), model._engine
    arguments = [*_jobs.flags(options), f"--output={os.fspath(output)}", "--", *names]
    return _jobs.run(arguments, engine, None, quiet=quiet)[1]
