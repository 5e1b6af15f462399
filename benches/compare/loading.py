"""What it costs to embed one curve: the time from start to exit, and the peak memory."""

import sys
from dataclasses import dataclass

from compare import files
from compare.common import Settings
from compare.models import Model
from compare.ours import Command, run_on_cores

OPEN_IN_ORT = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


@dataclass(frozen=True)
class Startup:
    model: str
    seconds: float
    ort_seconds: float


@dataclass(frozen=True)
class Memory:
    model: str
    peak_bytes: int
    weight_bytes: int

    @property
    def limit_bytes(self) -> float:
        return 1.5 * self.weight_bytes + 100e6


def warm_command(model: Model, settings: Settings) -> Command:
    """For one curve, after a run that has downloaded and checked the weights."""
    command = Command(settings, model, files.weights(model, files.export(model, settings)))
    command.set_one_curve()
    command.seconds(max(settings.threads))
    command.embeddings(1)
    return command


def startup(model: Model, settings: Settings) -> Startup:
    command, cores = warm_command(model, settings), max(settings.threads)
    peer = [sys.executable, "-c", OPEN_IN_ORT, str(files.export(model, settings))]
    # One more round than asked, as the peer's first fills the file cache.
    rounds = [(command.seconds(cores), run_on_cores(peer, cores)[0]) for _ in range(settings.rounds + 1)]
    return Startup(model.name, min(ours for ours, _ in rounds), min(theirs for _, theirs in rounds))


def memory(model: Model, settings: Settings) -> Memory:
    return Memory(model.name, warm_command(model, settings).peak_bytes(max(settings.threads)), 4 * model.parameters)
