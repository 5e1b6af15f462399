"""Embed astronomical light curves with pretrained transformers.

    from lcembed import ChronosBolt

    model = ChronosBolt.from_hf("tiny")
    one = model(mag)                 # as in light_curve.embed: (bands, subsamples, rows, D)
    many = model.embed_batch(frame)  # a table with a row for each object and band

`lcembed.dask` and `lcembed.sklearn` need the extras of those names.
"""

from ._base import EmbeddingSession, SingleBandModel
from ._classifier import Classifier, Evaluation, classify, train
from ._explore import Index, Map, outliers, similar
from ._explore import map as map  # Not in __all__, where it would hide the builtin.
from ._files import embed_files
from ._jobs import Summary
from ._lcembed import VERSION as _VERSION
from ._multi_band import ATAT, ATCAT, AstraCLR
from ._reductions import (
    Beginning,
    End,
    Middle,
    MultipleReductions,
    NonOverlappingWindows,
    RandomSubsample,
    SingleSubsampleReduction,
    WeightedWindows,
)
from ._runtime import OnnxRuntime
from ._single_band import Astromer1, Astromer1ZTF, Astromer2, Chronos2, ChronosBolt, Moment1
from ._table import Embeddings, read_embeddings

__version__ = _VERSION
__all__ = [
    "ATAT",
    "ATCAT",
    "AstraCLR",
    "Astromer1",
    "Astromer1ZTF",
    "Astromer2",
    "Beginning",
    "Chronos2",
    "ChronosBolt",
    "Classifier",
    "EmbeddingSession",
    "Embeddings",
    "End",
    "Evaluation",
    "Index",
    "Map",
    "Middle",
    "Moment1",
    "MultipleReductions",
    "NonOverlappingWindows",
    "OnnxRuntime",
    "RandomSubsample",
    "SingleBandModel",
    "SingleSubsampleReduction",
    "WeightedWindows",
    "Summary",
    "classify",
    "embed_files",
    "outliers",
    "read_embeddings",
    "similar",
    "train",
]
