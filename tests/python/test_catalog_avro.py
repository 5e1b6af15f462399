"""Alert packets, as fastavro writes them."""

import json

import fastavro
import pytest
from command_support import run


def record(name, **types):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in types.items()]}


def optional_list(items):
    return [{"type": "array", "items": items}, "null"]


MAYBE = ["float", "null"]
POINT = {"jd": "double", "fid": "int", "magpsf": MAYBE, "sigmapsf": MAYBE, "isdiffpos": ["string", "null"]}
FORCED = {"jd": "double", "fid": "int", "forcediffimflux": MAYBE, "forcediffimfluxunc": MAYBE, "magzpsci": MAYBE}
ZTF = record(
    "alert",
    objectId="string",
    candidate=record("candidate", **POINT),
    prv_candidates=optional_list(record("prv_candidate", **POINT)),
    fp_hists=optional_list(record("fp_hist", **FORCED)),
    cutoutScience=[record("cutout", stampData="bytes"), "null"],
)
SOURCE = {"diaObjectId": ["null", "long"], "midpointMjdTai": "double", "band": ["null", "string"]}
RUBIN = record(
    "alert",
    diaSource=record("diaSource", **SOURCE, psfFlux=MAYBE, psfFluxErr=MAYBE, psfFlux_flag=["null", "boolean"]),
    prvDiaSources=optional_list("diaSource"),
)


def point(day, mag, sign="t"):
    return {"jd": 2458881.0 + day, "fid": 1, "magpsf": mag, "sigmapsf": mag and 0.125, "isdiffpos": mag and sign}


def alert(name, newest, history=None, forced=None):
    stamp = {"stampData": bytes(range(256)) * 40}
    return {
        "objectId": name,
        "candidate": newest,
        "prv_candidates": history,
        "fp_hists": forced,
        "cutoutScience": stamp,
    }


FLUX = {"jd": 2458880.0, "fid": 2, "forcediffimflux": 100.0, "forcediffimfluxunc": 1.0, "magzpsci": 26.5}
ALERTS = [
    alert("A", point(1, 18.0), [point(0, None)]),
    alert("B", point(1, 20.0, "f"), forced=[FLUX]),
    alert("A", point(2, 19.0), [point(0, None), point(1, 18.0)]),
]


def write(path, records, schema=ZTF, **options):
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, **options)
    return path


def inspect(*arguments):
    result = run("inspect", "--json", *arguments)
    assert result.stderr == ""
    return json.loads(result.stdout)


def check_ztf(report):
    assert report["dropped_by_reason"] == {"upper limit": 2, "repeat of an earlier alert": 1}
    keys = ["objects", "kept_value_sum", "kept_mjd_min", "kept_negative"]
    assert [report[key] for key in keys] == [2, 57, 58881.5, 1]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_ztf_alerts_in_one_file(tmp_path, codec):
    check_ztf(inspect(write(tmp_path / "in", ALERTS, codec=codec)))


def test_a_folder_of_single_packets(tmp_path):
    for index, packet in enumerate(ALERTS):
        write(tmp_path / f"{index}.avro", [packet])
    check_ztf(inspect(tmp_path))
    assert inspect(tmp_path, "--curve", "forced", "--magnitudes")["kept_converted_sum"] == pytest.approx(21.5)


def test_rubin_alerts(tmp_path):
    def source(day, flux, flag=False):
        cells = {"diaObjectId": 2**62 + 1, "midpointMjdTai": 60000.0 + day, "band": "y"}
        return cells | {"psfFlux": flux, "psfFluxErr": 1.0, "psfFlux_flag": flag}

    packet = {"diaSource": source(2, -10.0), "prvDiaSources": [source(0, 30.0), source(1, 99.0, True)]}
    report = inspect(write(tmp_path / "in.avro", [packet], RUBIN))
    assert (report["layouts"][0]["survey"], report["kept_value_sum"], report["dropped"]) == ("rubin-alerts", 20, 1)


def test_a_plain_table_of_many_blocks(tmp_path):
    rows = [{"id": at // 100, "mjd": 59000.0 + at % 100, "mag": 17.0} for at in range(20_000)]
    report = inspect(write(tmp_path / "in", rows, record("row", id="long", mjd="double", mag="float")))
    assert (report["objects"], report["kept"]) == (200, 20_000)


def test_what_cannot_be_read_says_why(tmp_path):
    def said(contents):
        (tmp_path / "in.avro").write_bytes(contents)
        return run("inspect", tmp_path / "in.avro", fails=True).stderr

    whole = write(tmp_path / "whole", ALERTS, sync_interval=10**6).read_bytes()
    count = whole.index(whole[-16:]) + 16
    for damaged in [
        whole[:-1],
        whole[:-3000],
        whole[:100],
        *(whole[:count] + n + whole[count + 1 :] for n in [b"\4", b"\10"]),
    ]:
        assert "truncated or corrupt" in said(damaged)
    assert "bzip2" in said(write(tmp_path / "packed", ALERTS, codec="bzip2").read_bytes())
    with open(tmp_path / "bare", "wb") as file:
        fastavro.schemaless_writer(file, ZTF, ALERTS[0])
    assert "without its schema" in said(b"\0\0\0\2\xc0" + (tmp_path / "bare").read_bytes())
    chain = record("link", mjd="double", mag="float", next=["null", "link"])
    assert "Avro" in said(write(tmp_path / "chain", [{"mjd": 1.0, "mag": 1.0, "next": None}], chain).read_bytes())


def test_a_schema_that_doubles_at_every_level_is_refused(tmp_path):
    kind = record("level0", mjd="double", mag="float")
    for level in range(1, 30):
        kind = record(f"level{level}", a=kind, b=f"level{level - 1}")
    assert "--max-columns" in run("inspect", write(tmp_path / "in", [], kind), fails=True).stderr


@pytest.mark.parametrize(
    "unused, words",
    [
        (["null", {"type": "fixed", "name": "big", "size": 2**31 - 1}], "largest `fixed` field"),
        (["null", {"type": "array", "items": "null"}], "array of nulls"),
        (["null", {"type": "array", "items": record("nothing")}], "array of nulls"),
    ],
)
def test_a_schema_whose_nulls_could_fill_the_memory_is_refused(tmp_path, unused, words):
    path = write(
        tmp_path / "in", [{"mjd": 1.0, "mag": 1.0, "x": None}], record("row", mjd="double", mag="float", x=unused)
    )
    assert words in run("inspect", path, fails=True).stderr
