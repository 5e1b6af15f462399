"""The model files that a comparison needs. They are made on first use and kept."""

import hashlib
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner

from compare.common import ROOT, Failure, Settings, progress, run, write_runnable
from compare.models import Model

TESTS = ROOT / "tests"
EXPORTER_PINS = {"ChronosBolt": "torch", "Chronos2": "torch", "Moment1": "torch", "Astromer1": "tensorflow"}


@dataclass(frozen=True)
class Graph:
    label: str
    path: Path


def exporter_python(framework: str, work: Path) -> Path:
    venv = work / f"venv-{framework}"
    pins, authors = (TESTS / f"requirements/exports-{name}.txt" for name in (framework, "authors"))
    stamp, wanted = venv / "pins.txt", pins.read_text() + authors.read_text()
    if not stamp.is_file() or stamp.read_text() != wanted:
        progress(f"Installing {framework} in {venv}")
        run([sys.executable, "-m", "venv", "--clear", venv])
        run([venv / "bin/pip", "install", "--no-compile", "--requirement", pins])
        run([venv / "bin/pip", "install", "--no-compile", "--no-deps", "--requirement", authors])
        stamp.write_text(wanted)
    return venv / "bin/python"


def export(model: Model, settings: Settings) -> Path:
    """The publisher's file, or one exported as theirs was."""
    trained = settings.data / "models/astromer1-macho.onnx"
    if model.name == "astromer1" and trained.is_file():
        return trained
    path = (settings.exports or settings.work / "exports") / f"{model.name}.onnx"
    if path.is_file():
        return path
    if settings.exports or model.family not in EXPORTER_PINS:
        raise Failure(f"{path} is missing: put the publisher's ONNX file there")
    python = exporter_python(EXPORTER_PINS[model.family], settings.work)
    progress(f"Exporting {model.name}")
    run([python, "-m", "exports", model.name, "-o", path.parent], cwd=TESTS)
    return path


def weights(model: Model, export: Path) -> Path | None:
    """What gives lcembed the weights of that export. None: the hub's."""
    if not model.family.startswith(("Chronos", "Moment")):
        return export
    seeded = export.with_suffix(".safetensors")
    return seeded if seeded.is_file() else None


def kept(settings: Settings, name: str, origin: bytes) -> Path:
    """Where a derived file is kept. Older ones, made from another origin, are removed."""
    folder = settings.work / "graphs" / name
    path = folder / f"{hashlib.sha256(origin).hexdigest()[:16]}.onnx"
    if not path.is_file():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    return path


def own_graph(model: Model, settings: Settings) -> Path:
    """The graph from which lcembed's module is generated, with weights and the published signature."""
    sources = sorted([*ROOT.glob(f"weights/graphs/{model.name}.onnx"), *TESTS.glob("parity/signatures/*")])
    sources.append(TESTS / "parity/published.py")
    path = kept(settings, f"{model.name}.own", b"".join(source.read_bytes() for source in sources))
    if not path.is_file():
        progress(f"Writing our graph of {model.name}")
        unfinished = path.with_name("unfinished.onnx")
        write_runnable(model.name, unfinished)
        # OpenVINO and the transformer optimiser do not look inside functions.
        onnx.save(onnx.inliner.inline_local_functions(onnx.load(unfinished)), unfinished)
        unfinished.replace(path)
    return path


def rewritten(model: Model, graph: Graph, settings: Settings, label: str, tool: list[str]) -> Graph:
    """That graph after a module of this package, whose name and further arguments are `tool`."""
    status = graph.path.stat()
    script = Path(__file__).with_name(f"{tool[0]}.py")
    origin = f"{graph.path} {status.st_size} {status.st_mtime_ns}".encode() + script.read_bytes()
    path = kept(settings, f"{model.name}.{graph.label.replace(' ', '-')}.{label}", origin)
    if not path.is_file():
        progress(f"Making {model.name} ({graph.label}, {label})")
        unfinished = path.with_name("unfinished.onnx")
        run([sys.executable, "-m", f"compare.{tool[0]}", graph.path, unfinished, *tool[1:]], cwd=ROOT / "benches")
        unfinished.replace(path)
    return Graph(f"{graph.label}, {label}", path)


def fused(model: Model, graph: Graph, settings: Settings) -> Graph:
    """That graph after ONNX Runtime's transformer optimiser."""
    kind = "t5" if model.family.startswith(("Chronos", "Moment")) else "bert"
    return rewritten(model, graph, settings, "fused", ["fuse", kind, model.pooling])


def quantised(model: Model, graph: Graph, settings: Settings) -> Graph:
    """That graph in ONNX Runtime's dynamic int8."""
    return rewritten(model, graph, settings, "int8", ["quantise"])
