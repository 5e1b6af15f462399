"""Records what a release stores and offers, so that later ones can be held to it.

    python -m released.record COMMIT

Run it in tests/, with that commit's wheel installed, on a processor with AVX-512 VNNI. All curves are simulated, and
all weights but those that the pickled models name are seeded.
"""

import inspect
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lcembed
import lcembed.dask
import lcembed.sklearn
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from parity.models import MODELS
from parity.published import load_core
from parity.seeded import seeded_values
from sklearn.ensemble import RandomForestClassifier

# Parts name their inputs by size and time. Git keeps no times, so the tests set this one again.
INPUT_TIME = 1_700_000_000
DESCRIBED = "inputs/stars --period auto --view time,phase --features --join inputs/labels.csv --keep class"
JOBS = {
    "plain.parquet": "inputs/nights --keep ra",
    "wide.parquet": "inputs/nights --wide",
    "float16.parquet": "inputs/nights --dtype float16",
    "sequence.parquet": "inputs/nights --pooling sequence",
    "pair.npy": "inputs/nights",
    "preset.parquet": "inputs/telescope.csv --survey inputs/preset.toml",
    "seeded.parquet": "inputs/nights --model astromer1 --reduction random-subsample --seed 7 --shard 1/2",
    "unfinished/": "inputs/nights --bands g,r --keep ra --where magerr<0.5 --min-points 3 --shard 0/2",
    "finished/": "inputs/nights --bands g,r --keep ra --where magerr<0.5 --min-points 3",
    "unfinished-preset/": "inputs/telescope.csv inputs/telescope2.csv --survey inputs/preset.toml --shard 0/2",
    "hats/": "inputs/hats",
    "described.parquet": DESCRIBED,
    "unfinished-described/": f"{DESCRIBED} --shard 0/2",
    "given-period.parquet": "inputs/stars/field0.csv --period P --view phase --wide",
    "fold.parquet": "inputs/stars/field0.csv --fold P",
    "int16.parquet": "inputs/stars/field0.csv --precision int16",
    "int8.parquet": "inputs/stars/field0.csv --precision int8",
    "program.npy": "inputs/program.csv --reduction beginning,end",
}
# The exploring commands, by the file that holds what each printed.
QUESTIONS = {
    "similar-id.tsv": "similar outputs/described.parquet --id 3 -k 4",
    "similar-all.tsv": "similar outputs/plain.parquet --all -k 2",
    "similar-query.tsv": "similar outputs/fold.parquet --query inputs/stars/field1.csv -k 2",
    "outliers.tsv": "outliers outputs/described.parquet -k 3",
}
PRESET = """\
version = 1
name = "mine"
title = "A simulated telescope"
id = ["star"]
time_offset = 58000.0
bands = { 1 = "B", 2 = "V" }

[[curve]]
name = "aperture"
time = ["day"]
flux = "counts"
error = ["dcounts"]
band = ["wheel"]
zero_point = 25.0
cuts = [{ drop = "quality & 8 != 0" }, { keep = "seeing < 3", reason = "bad seeing" }]
"""
# By pixel of order 0: a position inside it, and its HEALPix index of order 29.
PIXELS = {4: (1.0, 2.0, 1369428036770429891), 11: (315.0, -40.0, 3386921379566501900)}


def star(seed, count=20):
    random = np.random.default_rng(seed)
    time = np.sort(59000 + 300 * random.random(count)).round(3)
    return time, (17 + 0.4 * np.sin(time / (0.1 + seed / 7)) + random.normal(0, 0.03, count)).round(3)


def write_variable_stars(folder):
    """Twelve stars in two files: pulsators and contact binaries by turns, and star 5, which is only noise."""
    random, labels = np.random.default_rng(20), ["id,class"]
    (folder / "stars").mkdir()
    for field in range(2):
        lines = ["id,mjd,band,mag,magerr,P"]
        for star in range(6 * field, 6 * field + 6):
            period, is_binary, is_noise = round(0.3 + 0.037 * star, 4), star % 2, star == 5
            labels.append(f"{star},{'binary' if is_binary else 'pulsator'}")
            for band, colour in [("g", 0.3), ("r", 0.0)]:
                time = np.sort(59000 + 300 * random.random(40)).round(4)
                angle = 2 * np.pi * time / period
                shape = 0.3 * np.abs(np.cos(angle)) ** 3 if is_binary else 0.4 * np.sin(angle) + 0.2 * np.sin(2 * angle)
                mag = (17 + colour + shape * (not is_noise) + random.normal(0, 0.01, len(time))).round(3)
                listed = "" if is_noise else period
                lines += [f"{star},{t},{band},{m},0.01,{listed}" for t, m in zip(time, mag, strict=True)]
        (folder / f"stars/field{field}.csv").write_text("\n".join(lines) + "\n")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")


def write_inputs(folder):
    (folder / "nights").mkdir(parents=True)
    for night in range(4):
        lines = ["id,ra,mjd,band,mag,magerr"]
        for band, count in [("g", 230 if night % 2 else 20), ("r", 1 if night == 2 else 18)]:
            time, mag = star(2 * night + (band == "r"), count)
            mag[5:6] = 99.0
            lines += [f"{100 + night},{10.5 + night},{t},{band},{m},0.03" for t, m in zip(time, mag, strict=True)]
        (folder / f"nights/night{night}.csv").write_text("\n".join(lines) + "\n")

    write_variable_stars(folder)
    # The curve that program.rs embeds.
    (folder / "program.csv").write_text("mjd,mag\n59001.1,17.2\n59002.3,17.6\n59004.0,17.4\n")

    (folder / "preset.toml").write_text(PRESET)
    for seed, name in enumerate(["telescope", "telescope2"], 10):
        lines = ["star,day,wheel,counts,dcounts,quality,seeing"]
        for row, (time, mag) in enumerate(zip(*star(seed), strict=True)):
            counts, quality, seeing = 10 ** (0.4 * (25 - mag)), 8 * (row == 3), 4 if row == 6 else 1
            lines.append(f"V{seed},{time - 58000:.3f},{1 + row % 2},{counts:.1f},9,{quality},{seeing}")
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")

    for pixel, (ra, dec, healpix) in PIXELS.items():
        curve = [{"mjd": time, "mag": mag, "band": "g"} for time, mag in zip(*star(pixel), strict=True)]
        table = pa.table({"_healpix_29": [healpix], "id": [pixel], "ra": [ra], "dec": [dec], "lc": [curve]})
        path = folder / f"hats/dataset/Norder=0/Dir=0/Npix={pixel}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path)
    (folder / "hats/partition_info.csv").write_text("Norder,Npix\n" + "".join(f"0,{pixel}\n" for pixel in PIXELS))
    properties = {"obs_collection": "simulated", "dataproduct_type": "object", "hats_nrows": len(PIXELS)}
    properties |= {"hats_col_ra": "ra", "hats_col_dec": "dec"}
    (folder / "hats/hats.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    for path in folder.rglob("*"):
        os.utime(path, (INPUT_TIME, INPUT_TIME))


def run(*words, **settings):
    command = [sys.executable, "-m", "lcembed", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | settings).stdout


def seeded_tensors(graph):
    external = [tensor for tensor in graph.graph.initializer if tensor.external_data]
    return {tensor.name: seeded_values(tensor.name, tuple(tensor.dims)) for tensor in external}


def write_tables(scratch):
    for model in ("chronos-bolt-tiny", "astromer1"):
        safetensors.numpy.save_file(seeded_tensors(load_core(MODELS[model])), scratch / f"{model}.safetensors")
    Path("outputs").mkdir()
    for output, arguments in JOBS.items():
        run("embed", *arguments.split(), "-o", f"outputs/{output}", "--weights", scratch, "--quiet")
    Path("jobs.json").write_text(json.dumps(JOBS, indent=1) + "\n")
    Path("inspect.json").write_text(run("inspect", "--json", "inputs/nights"))
    Path("status.json").write_text(run("status", "--json", "outputs/finished"))


def write_answers(scratch):
    Path("answers").mkdir()
    for name, question in QUESTIONS.items():
        weights = ["--weights", scratch] * ("--query" in question)
        Path(f"answers/{name}").write_text(run(*question.split(), *weights, "--quiet"))
    Path("questions.json").write_text(json.dumps(QUESTIONS, indent=1) + "\n")


def write_classifier():
    table = lcembed.read_embeddings("outputs/described.parquet")
    classifier = lcembed.sklearn.StackedClassifier(forest=RandomForestClassifier(8, random_state=0)).fit(table, "class")
    Path("pickles/classifier.pickle").write_bytes(pickle.dumps(classifier))
    np.save("pickles/probabilities.npy", classifier.predict_proba(table))
    run("train", "outputs/described.parquet", "--label", "class", "-o", "outputs/classifier.onnx")
    run("classify", "outputs/classifier.onnx", "outputs/described.parquet", "-o", "outputs/classes.parquet")


def write_verdict(scratch):
    export = shutil.copy(Path(__file__).parents[1] / "goldens/data/astromer1.onnx", scratch / "export.onnx")
    tensors = seeded_tensors(onnx.load(export, load_external_data=False))
    (scratch / "weights.bin").write_bytes(b"".join(values.tobytes() for values in tensors.values()))
    run("verify", "astromer1", "--weights", export, LCEMBED_CACHE="cache")


def write_pickles():
    Path("pickles").mkdir()
    reductions = [lcembed.Beginning(), lcembed.Middle(), lcembed.RandomSubsample(rng=3)]
    models = [
        lcembed.ChronosBolt.from_hf("tiny"),
        lcembed.ChronosBolt.from_hf("tiny", "sequence", reduction="non-overlapping-windows", threads=1),
        lcembed.ChronosBolt.from_hf("tiny", reduction=lcembed.MultipleReductions(reductions)),
    ]
    transformer = lcembed.sklearn.EmbeddingTransformer(models[0], failures="nan")
    table = models[0].embed_batch(pa.table({"id": ["a"] * 20 + ["b"], "mjd": star(1, 21)[0], "mag": star(1, 21)[1]}))
    for name, value in [("models", models), ("transformer", transformer), ("table", table)]:
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(value))
    # Longer than a window, so that the reductions matter. A sample of each answer will do.
    long = star(2, 2100)[1]
    answers = {f"model{index}": model(long)[:, :, :4, ::16] for index, model in enumerate(models)}
    np.savez_compressed("pickles/answers.npz", mag=long, table=table.to_numpy(), **answers)


def flags(*command):
    text = run(*command, "--help")
    yield from (" ".join([*command, flag]) for flag in re.findall(r"(?m)^ {2,6}((?:-\w, )?--[\w-]+|-\w)\b", text))
    listed = re.search(r"(?s)Commands:\n(.*?)\n\n", text)
    for name in re.findall(r"(?m)^  (\w+)", listed[1] if listed else ""):
        if name != "help":
            yield from flags(*command, name)


def parameters(value):
    if not (inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)):
        return None
    described = inspect.signature(value).parameters.values()
    return [[one.name, one.kind.name, one.default is not one.empty] for one in described]


def python_names():
    names = {f"lcembed.{name}": getattr(lcembed, name) for name in lcembed.__all__}
    for module in (lcembed.dask, lcembed.sklearn):
        own = {name: value for name, value in vars(module).items() if inspect.getmodule(value) is module}
        names |= {f"{module.__name__}.{name}": value for name, value in own.items() if not name.startswith("_")}
    for name, value in list(names.items()):
        ours = [base for base in getattr(value, "__mro__", []) if base.__module__.startswith("lcembed")]
        members = {member for base in ours for member in vars(base) if member[0] != "_" or member == "__call__"}
        names |= {f"{name}.{member}": getattr(value, member) for member in sorted(members)}
    return {name: parameters(value) for name, value in names.items()}


def main():
    folder = Path(__file__).resolve().parent / sys.argv[1]
    folder.mkdir()
    os.chdir(folder)
    write_inputs(Path("inputs"))
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(Path(scratch))
        write_answers(Path(scratch))
        write_verdict(Path(scratch))
    write_pickles()
    write_classifier()
    Path("flags.txt").write_text("".join(f"{line}\n" for line in flags()))
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in python_names().items()]
    Path("python-names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
