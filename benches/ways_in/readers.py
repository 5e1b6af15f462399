"""Each format, as the whole command `lcembed inspect`, which also groups, cleans and counts.

The peers only decode, in a process that has started already.
"""

import gzip
import json
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fastavro
import numpy as np
import pandas
import polars
from astropy.io import fits
from astropy.table import Table

from .case import POINTS, Case, Cases, command, curves, each_curve

# As many as a ZTF alert has for each detection.
ALERT_FIELDS = 100
NAMES = ["mjd", "mag", "magerr"]
Writer = Callable[[Any, Path], object]
Decoder = Callable[[Path], object]


def reading(path: Path, peer_name: str, decode: Decoder) -> Case:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return Case(command("inspect", path, "--threads", 1), peer_name, lambda: list(map(decode, files)))


def one_file(suffix: str, write: Writer, peer_name: str, decode: Decoder, folder: Path, count: int) -> Case:
    write(polars.DataFrame(curves(count)), folder / f"curves.{suffix}")
    return reading(folder / f"curves.{suffix}", peer_name, decode)


def small_files(suffix: str, write: Writer, peer_name: str, decode: Decoder, folder: Path, count: int) -> Case:
    for index, curve in enumerate(each_curve(count)):
        write(polars.DataFrame(curve, NAMES, orient="row"), folder / f"star{index}.{suffix}")
    return reading(folder, peer_name, decode)


def archive(kind: str, decode: Decoder, folder: Path, count: int) -> Case:
    (folder / "stars").mkdir()
    small_files("dat", write_dat, "NumPy", np.loadtxt, folder / "stars", count)
    return reading(Path(shutil.make_archive(str(folder / "stars"), kind, folder / "stars")), "NumPy", decode)


def alerts(folder: Path, count: int) -> Case:
    """One for every ten curves."""
    kinds = {"jd": "double", "fid": "int", "magpsf": "float", "sigmapsf": "float"}
    kinds |= {f"other{index}": "float" for index in range(ALERT_FIELDS - len(kinds))}
    about = "What the field means, and in which unit, as each of ZTF's says"
    fields = [{"name": name, "type": ["null", kind], "doc": about} for name, kind in kinds.items()]
    now, before = ({"type": "record", "name": name, "fields": fields} for name in ("candidate", "prv_candidate"))
    types = {"objectId": "string", "candidate": now, "prv_candidates": ["null", {"type": "array", "items": before}]}
    schema = {"type": "record", "name": "alert", "fields": [{"name": k, "type": v} for k, v in types.items()]}
    for index, curve in enumerate(each_curve(max(count // 10, 1))):
        known = ({"jd": day + 2400000.5, "fid": 1, "magpsf": mag, "sigmapsf": error} for day, mag, error in curve[:12])
        *earlier, last = (dict.fromkeys(kinds, 0.5) | detection for detection in known)
        with (folder / f"{index}.avro").open("wb") as file:
            fastavro.writer(file, schema, [{"objectId": f"ZTF{index}", "candidate": last, "prv_candidates": earlier}])

    def decode(path: Path) -> object:
        with path.open("rb") as file:
            return list(fastavro.reader(file))

    return reading(folder, "fastavro", decode)


def by_astropy(**options: str) -> Writer:
    return lambda frame, path: Table({column.name: column.to_numpy() for column in frame}).write(path, **options)


def write_dat(frame: Any, path: Path) -> None:
    frame.write_csv(path, separator=" ", include_header=False, float_precision=5)


def write_gzipped(frame: Any, path: Path) -> None:
    path.write_bytes(gzip.compress(frame.write_csv().encode()))


def write_nested(frame: Any, path: Path) -> None:
    frame.group_by(polars.int_range(len(frame)) // POINTS).agg(polars.first("id"), *NAMES)[:, 1:].write_parquet(path)


def read_fits(path: Path) -> object:
    rows = fits.getdata(path, 1).view(np.ndarray)
    return [np.asarray(rows[name], float) for name in rows.dtype.names]


def read_tar(path: Path) -> object:
    with tarfile.open(path) as files:
        return [np.loadtxt(content) for member in files if (content := files.extractfile(member))]


def read_zip(path: Path) -> object:
    with zipfile.ZipFile(path) as files:
        return [np.loadtxt(files.read(name).splitlines()) for name in files.namelist()]


Frame = polars.DataFrame
TABLEDATA, BINARY2 = by_astropy(format="votable"), by_astropy(format="votable", tabledata_format="binary2")
read_ecsv = partial(polars.read_csv, separator=" ", comment_prefix="#")
read_ipac = partial(pandas.read_csv, sep=r"\s+", comment="|", header=None)
read_small_csv = partial(np.loadtxt, delimiter=",", skiprows=1)

CASES: Cases = {
    "folder of Avro alerts": alerts,
    "folder of CSV files": partial(small_files, "csv", Frame.write_csv, "NumPy", read_small_csv),
    "folder of .dat files": partial(small_files, "dat", write_dat, "NumPy", np.loadtxt),
    "folder of FITS files": partial(small_files, "fits", by_astropy(), "astropy", read_fits),
    "folder of Parquet files": partial(small_files, "parquet", Frame.write_parquet, "Polars", polars.read_parquet),
    "folder of JSON files": partial(
        small_files, "json", Frame.write_json, "json", lambda f: json.loads(f.read_bytes())
    ),
    "folder of ECSV files": partial(small_files, "ecsv", by_astropy(), "Polars", read_ecsv),
    "folder of VOTables": partial(small_files, "vot", TABLEDATA, "astropy", Table.read),
    "tar.gz of .dat files": partial(archive, "gztar", read_tar),
    "zip of .dat files": partial(archive, "zip", read_zip),
    "one FITS file": partial(one_file, "fits", by_astropy(), "astropy", read_fits),
    "one Parquet file": partial(one_file, "parquet", Frame.write_parquet, "Polars", polars.read_parquet),
    "one nested Parquet file": partial(one_file, "parquet", write_nested, "Polars", polars.read_parquet),
    "one Arrow file": partial(
        one_file, "arrow", partial(Frame.write_ipc, compression="lz4"), "Polars", polars.read_ipc
    ),
    "one Avro file": partial(one_file, "avro", partial(Frame.write_avro, name="row"), "Polars", polars.read_avro),
    "one CSV file": partial(one_file, "csv", Frame.write_csv, "Polars", polars.read_csv),
    "one gzipped CSV file": partial(one_file, "csv.gz", write_gzipped, "Polars", polars.read_csv),
    "one ECSV file": partial(one_file, "ecsv", by_astropy(), "Polars", read_ecsv),
    "one IPAC file": partial(one_file, "tbl", by_astropy(format="ipac"), "pandas", read_ipac),
    "one JSON file": partial(one_file, "json", Frame.write_json, "Polars", polars.read_json),
    "one JSON Lines file": partial(one_file, "jsonl", Frame.write_ndjson, "Polars", polars.read_ndjson),
    "one VOTable of text": partial(one_file, "vot", TABLEDATA, "astropy", Table.read),
    "one binary VOTable": partial(one_file, "vot", BINARY2, "astropy", Table.read),
}
