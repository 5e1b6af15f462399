"""Tar and zip archives and JSON, as Python and pandas write them."""

import gzip
import io
import json
import tarfile
import zipfile

import pandas as pd
import pyarrow.parquet as pq
import pytest
from command_support import DATA, run

CURVE = b"59000.5 17 0.1\n59001.5 18 0.1\n"
FILES = {
    "phot/I/a.dat": CURVE,
    "phot/V/a.dat": CURVE,
    "other/b.csv.gz": gzip.compress(b"mjd,mag\n1,17\n2,18\n"),
    "../../escape.dat": CURVE,
    "README.txt": b"Two stars",
    "__MACOSX/phot/._a.dat": b"\0\5",
}


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, contents in files.items():
                archive.writestr(name, contents)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return path


def inspect(*arguments):
    return json.loads(run("inspect", "--json", *arguments).stdout)


def refusal(*arguments):
    return run("inspect", *arguments, fails=True).stderr


@pytest.mark.parametrize("name", ["in.tar", "in.tar.gz", "in.tgz", "in.zip"])
def test_an_archive_is_read_as_a_folder(tmp_path, name):
    (tmp_path / "deep/er").mkdir(parents=True)
    archive = pack(tmp_path / "deep/er" / name, FILES)
    run("embed", archive, "-o", tmp_path / "out.parquet")
    rows = pq.read_table(tmp_path / "out.parquet", columns=["id", "band"]).to_pylist()
    assert [(row["id"], row["band"]) for row in rows] == [("escape", None), ("b", None), ("a", "I"), ("a", "V")]
    assert inspect(archive.parent) == inspect(archive)
    assert sorted(path.name for path in tmp_path.rglob("*")) == sorted(["deep", "er", name, "out.parquet"])
    assert "--max-unpacked-bytes" in refusal(archive, "--max-unpacked-bytes", "100")
    archive.write_bytes(archive.read_bytes()[: 1024 if name == "in.tar" else -9])
    assert "truncated or corrupt" in refusal(archive)


def test_members_are_told_apart_and_named_in_errors(tmp_path):
    both = [pack(tmp_path / name, {"lc.dat": CURVE}) for name in ["a.zip", "b.tar"]]
    assert inspect(*both)["objects"] == 2
    assert inspect(pack(tmp_path / "asas.tar", {"000006+2553.2": CURVE}))["kept"] == 2
    assert "bad.zip/x/lc.csv, line 2" in refusal(pack(tmp_path / "bad.zip", {"x/lc.csv": b"mjd,mag\n1,x\n"}))
    assert "spreadsheet" in refusal(pack(tmp_path / "a.zip", {"[Content_Types].xml": b""}).rename(tmp_path / "a.xlsx"))


def test_snanas_two_files_find_each_other_in_an_archive(tmp_path):
    files = {path.name: path.read_bytes() for path in (DATA / "surveys/snana").iterdir()}
    assert inspect(pack(tmp_path / "in.tar", files)) == inspect(DATA / "surveys/snana")


@pytest.mark.parametrize(
    "form", [{"orient": "records"}, {"orient": "records", "lines": True}, {}, {"orient": "table"}], ids=str
)
def test_each_json_of_pandas_gives_the_rows_of_its_csv(tmp_path, form):
    frame = pd.DataFrame({"id": [2**62 + 1] * 6 + [2**62] * 6, "mjd": range(12), "mag": [17.5, None, 18] * 4})
    frame.to_json(tmp_path / "in.json", **form)
    frame.to_csv(tmp_path / "in.csv", index=False)
    found, expected = (inspect(tmp_path / name) | {"layouts": None} for name in ["in.json", "in.csv"])
    assert found == expected and found["objects"] == 2


def test_json_keeps_every_digit_of_an_id_and_pairs_numbered_rows(tmp_path):
    columns = {"mjd": {"2": 59002, "10": 59010}, "mag": {"10": None, "2": 17}}
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"id": 10**22 + last} | columns) for last in [0, 1]))
    report = inspect(tmp_path / "in.jsonl")
    assert (report["objects"], report["kept_value_sum"], report["kept_mjd_max"]) == (2, 34, 59002)


@pytest.mark.parametrize("indent", [None, 1])
def test_json_is_read_whole_and_by_line_across_many_reads(tmp_path, indent):
    rows = [{"id": f"é{row // 7}", "mjd": 59000 + row, "mag": 17.5} for row in range(20_000)]
    rows[9_000]["note"] = "long " * 100_000
    text = "\n".join(json.dumps(row, indent=indent, ensure_ascii=False) for row in rows)
    (tmp_path / "in.jsonl").write_text(text, encoding="utf-8")
    assert inspect(tmp_path / "in.jsonl")["kept_value_sum"] == 350_000
    (tmp_path / "in.jsonl").write_text(text + '\n{"mag": ?}', encoding="utf-8")
    assert f"line {len(text.splitlines()) + 1}" in refusal(tmp_path / "in.jsonl")


def test_alerts_in_json_may_lack_keys_and_hold_nan(tmp_path):
    point = {"jd": 2459000.5, "fid": 1, "magpsf": 18.0, "sigmapsf": 0.1}
    history = [{"jd": 2458999.5, "fid": 2}, point | {"jd": 2458998.5, "magpsf": float("nan")}, point]
    alerts = [
        {"objectId": "A", "candidate": point, "prv_candidates": None, "note": 'NaN }"\\'},
        {"objectId": "A", "candidate": point | {"jd": 2459001.5}, "prv_candidates": history},
    ]
    (tmp_path / "settings.json").write_text('{"threads": 4}')
    for text in [json.dumps(alerts, indent=1), "\n".join(map(json.dumps, alerts))]:
        (tmp_path / "in.json").write_text(text, encoding="utf-8-sig")
        report = inspect(tmp_path)
        assert report["dropped_by_reason"] == {"upper limit": 2, "repeat of an earlier alert": 1}
        assert (report["layouts"][0]["survey"], report["kept_value_sum"]) == ("ztf-alerts", 36)


@pytest.mark.parametrize(
    "text, words",
    [
        ('[{"mjd": 1, "mag": 17}', "ends early"),
        ('{"mjd": 1, "mag": 17}\n{"mjd": 2, "mag": 1', "ends early"),
        ('{"mjd": 1, "mag": 17}\n{"mjd": 2,\n"mag": 1x}', "line 3"),
        ('{"mjd": 1, "mag": 17}\n{"mjd": 2, "mag": "faint"}', "line 2, column `mag`"),
        ('{"mjd": 1, "mag": 17}\n{"mjd": 2, "mag": 1, "x": ' + "[" * 10_000 + "]" * 10_000 + "}", "recursion limit"),
    ],
    ids=range(5),
)
def test_bad_json_is_named(tmp_path, text, words):
    (tmp_path / "in.json").write_text(text)
    assert words in refusal(tmp_path / "in.json")
