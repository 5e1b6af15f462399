import os
from collections.abc import Iterable
from typing import Any, Unpack

from . import _jobs, _lcembed, _options
from ._base import EmbeddingSession
from ._options import FileOptions, Path
from ._progress import Progress


def embed_files(
    inputs: Path | Iterable[Path],
    output: Path,
    model: str | EmbeddingSession | None = None,
    *,
    quiet: bool = False,
    progress: Progress = None,
    **options: Unpack[FileOptions],
) -> _jobs.Summary:
    """Does what `lcembed embed INPUTS -o OUTPUT` does.

    `model` is a name or a loaded model, and chronos-bolt-tiny by default; `"none"` gives only the periods and features.
    The options are the command's: `min_points=10` is `--min-points 10`, `bands=["g", "r"]` is `--bands g,r`, and
    `strict=True` is `--strict`. `quiet` and `progress` are as in `embed_batch`.
    """
    names = [os.fspath(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not names:
        raise ValueError("`inputs` is empty; name a file, a folder or a URL")
    given: dict[str, Any]
    if model is None or isinstance(model, str):
        given, engine = {"model": model, **options}, None
    else:
        given, engine = _jobs.with_model(model, options, from_arrays=False), model._engine
    join = _jobs.take_join(given)
    job = _lcembed.Job(_options.encode(given), engine, join)
    source, path = _lcembed.Source.from_files(names), os.fspath(output)
    return _jobs.run(lambda report: job.run(source, path, report), quiet=quiet, progress=progress)[1]
