"""Keywords, which are the fields of the library's JobSpec, and the progress of a job."""

import ast
import graphlib
import json
import pickle
from pathlib import Path

import lcembed
import numpy as np
import pytest
from lcembed import _lcembed, _progress
from lcembed._options import BatchOptions, FileOptions, LoadOptions
from wheel_support import arguments, our_model, rows

TIME, MAG = arguments("astromer1", (30,))


def test_the_typed_keywords_are_the_fields_of_the_job():
    fields, of_files = set(_lcembed.keywords()), {"force", "separate_files"}
    assert {"model", *FileOptions.__annotations__} == fields
    assert {"model", *BatchOptions.__annotations__, *LoadOptions.__annotations__} == {"offsets", *fields} - of_files


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"bands": ["r", "g"]}, {"bands": "r, g"}),
        ({"bands": ["r", "g", "z"]}, {"bands": (band for band in ["r,g", b"z"])}),
        ({"bands": ["r", "g"], "wide": True}, {"bands": np.array(["r", "g"]), "wide": np.True_}),
        ({"keep": ["magerr"]}, {"keep": "magerr"}),
        ({"reduction": ["beginning", "end"]}, {"reduction": "beginning,end"}),
        ({"where": ["magerr < 0.02"]}, {"where": "magerr < 0.02"}),
        ({"min_points": 20, "sentinel": 200.0}, {"min_points": np.int8(20), "sentinel": "2e2"}),
        ({"time_offset": -3.5, "memory": 2**29}, {"time_offset": np.float32(-3.5), "memory": "512M"}),
        ({"dtype": "float16"}, {"dtype": np.dtype("float16")}),
        ({"seed": 2**64 - 1}, {"seed": str(2**64 - 1)}),
        ({}, {"wide": np.False_, "bands": [], "keep": "", "where": [], "min_points": None, "fold": False}),
    ],
    ids=lambda options: "-".join(options),
)
def test_every_form_of_a_keyword_means_the_same(bolt, stars, one, other):
    first, second = (bolt.embed_batch(stars[:100], **options) for options in (one, other))
    assert first.to_arrow().equals(second.to_arrow(), check_metadata=True)
    assert (first.metadata == bolt.embed_batch(stars[:100]).metadata) == (not one)


def test_every_form_of_band_groups_means_the_same(file_of):
    model = our_model("atat", file_of("atat"))
    curve = {"time": [TIME], "flux": [MAG], "band": [np.resize(["a", "b"], 30)]}
    expected = rows(model.embed_batch(**curve, band_groups=[{"a": "g", "b": "r"}]))
    for options in ({"band_groups": {"a": "g", "b": "r"}}, {"band_groups": "a=g,b=r"}, {"band_groups": ["a=g,b=r"]}):
        assert rows(model.embed_batch(**curve, **options)) == expected
    assert len(model.embed_batch(**curve, band_groups=["a=g", {"b": "r"}])) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_pionts": 3}, "no option `min_pionts`; did you mean `min_points`"),
        ({"profile": "trace.json"}, "belongs to the command"),
        ({"min_points": -1}, "`min_points`"),
        ({"min_points": True}, "`min_points`"),
        ({"wide": "no"}, "`wide`"),
        ({"zero_point": np.nan}, "`zero_point`"),
        ({"sentinel": 0}, "`sentinel`"),
        ({"bands": "g,,r"}, "`bands`"),
        ({"memory": "much"}, "`memory`"),
        ({"mag": "mag", "flux": "mag"}, "`mag`.*`flux`|`flux`.*`mag`"),
        ({"bands": "g", "band_groups": {"g": "g"}}, "`band_groups`"),
        ({"keep": "colour"}, "no column `colour` for `keep`"),
    ],
    ids=str,
)
def test_errors_name_keywords(bolt, stars, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        bolt.embed_batch(stars[:100], **options)
    assert "--" not in str(caught.value) and "‹" not in str(caught.value)


def test_a_users_text_is_not_respelt(bolt, stars):
    with pytest.raises(ValueError, match="no column `a --min-points b` for `mag`"):
        bolt.embed_batch(stars[:100], mag="a --min-points b")


def test_the_summary_is_a_value(bolt, caplog):
    summary = bolt.embed_batch(mag=[np.resize(MAG, 3000), []], reduction="end", quiet=True).summary
    assert (summary.statuses, summary.cut) == ({"ok": 1, "empty": 1}, 1)
    assert "see `reduction`" in str(summary) and not caplog.records
    assert pickle.loads(pickle.dumps(summary)) == summary
    with pytest.raises(ValueError, match="format 2.*upgrade"):
        object.__new__(lcembed.Summary).__setstate__(summary.__getstate__() | {"format": 2})


def test_a_model_given_by_name_takes_the_options_of_loading(bolt_file, stars, tmp_path):
    stars[:100].to_parquet(tmp_path / "in.parquet")
    options = {"weights": bolt_file, "pooling": "sequence", "device": "cpu", "parallelism": "curves"}
    lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "out.parquet", **options)
    recorded = json.loads(lcembed.read_embeddings(tmp_path / "out.parquet").metadata["lcembed.options"])
    assert recorded["pooling"] == "sequence"
    with pytest.raises(OSError, match="name a file with `weights`"):
        lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "out.parquet")


def test_progress_is_reported_to_a_function(bolt, stars, tmp_path):
    stars[:200].to_parquet(tmp_path / "in.parquet")
    seen = []
    bolt.embed_batch(stars[:100], progress=lambda *state: seen.append(state))
    assert seen[-1] == (1.0, 5)
    lcembed.embed_files(tmp_path / "in.parquet", tmp_path / "out.npy", bolt, progress=lambda *state: seen.append(state))
    assert seen[-1] == (1.0, 10)
    with pytest.raises(ZeroDivisionError):
        bolt.embed_batch(stars[:100], progress=lambda fraction, count: count / 0)
    with pytest.raises(TypeError, match="`progress`"):
        bolt.embed_batch(stars[:100], progress="yes")


@pytest.mark.parametrize(
    ("options", "is_terminal", "is_drawn"),
    [
        ({"progress": True}, False, True),
        ({"progress": False}, True, False),
        ({}, True, True),
        ({}, False, False),
        ({"quiet": True}, True, False),
    ],
    ids=str,
)
def test_progress_is_drawn_where_someone_watches(bolt, capsys, monkeypatch, options, is_terminal, is_drawn):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    bolt.embed_batch(mag=[MAG] * 3, **options)
    assert ("3 curves" in capsys.readouterr().err) == is_drawn


def test_the_modules_import_one_another_in_no_circle():
    imports = {}
    for path in Path(lcembed.__file__).parent.glob("*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        imports[path.stem] = {node.module or name.name for node in nodes if node.level for name in node.names}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_jobs") < order.index("_batch") < order.index("_base")
