"""HATS in gives HATS out, and LSDB works with it."""

import json
import shutil

import lsdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from command_support import DATA, run

SKY = DATA / "surveys/hats/small_sky_nested"


def copy_sky(to):
    shutil.copytree(SKY, to, copy_function=shutil.copyfile)
    for folder in [to, *to.rglob("*/")]:
        folder.chmod(0o755)
    return to


@pytest.mark.parametrize("options, rows_per_object", [([], 1), (["--bands", "g,r"], 2), (["--wide"], 1)])
def test_lsdb_opens_cone_searches_and_cross_matches_the_output(tmp_path, options, rows_per_object):
    options = options or ["--bands", "r", "--min-points", "20"]
    for shard in ["0/2", "1/2"]:
        assert not (tmp_path / "out/hats.properties").exists()
        run("embed", SKY, "-o", tmp_path / "out", "--shard", shard, *options)
    run("status", tmp_path / "out")
    run("embed", SKY, "-o", tmp_path / "one.parquet", *options)
    source, ours = lsdb.open_catalog(SKY), lsdb.open_catalog(tmp_path / "out")
    assert ours.get_healpix_pixels() == source.get_healpix_pixels()
    rows, one = ours.compute(), pq.read_table(tmp_path / "one.parquet")
    assert len(ours) == len(rows) == 131 * rows_per_object
    assert rows["id"].tolist() == one["id"].to_pylist()
    first = one["status"].to_pylist().index("ok")
    np.testing.assert_array_equal(rows["embedding"].iloc[first], one["embedding"][first].as_py())

    cone = {"ra": 310, "dec": -40, "radius_arcsec": 10 * 3600}
    inside = source.cone_search(**cone).compute()["id"].tolist()
    assert 0 < len(inside) < 131
    assert sorted(ours.cone_search(**cone).compute()["id"]) == sorted(inside * rows_per_object)
    matched = ours.crossmatch(source, radius_arcsec=1, suffixes=("_a", "_b"), suffix_method="all_columns").compute()
    assert len(matched) == len(rows) and (matched["ra_a"] == matched["ra_b"]).all()


def test_collections_pixel_folders_and_missing_partition_lists(tmp_path):
    def counts():
        report = json.loads(run("inspect", "--json", tmp_path).stdout)
        return report["objects"], report["kept"]

    main, margin = copy_sky(tmp_path / "main"), copy_sky(tmp_path / "margin")
    (margin / "hats.properties").write_text("dataproduct_type=margin\n")
    shutil.copyfile(next(main.rglob("Npix=47.parquet")), main / "dataset/data_thumbnail.parquet")
    assert counts() == (131, 16135)
    (tmp_path / "collection.properties").write_text("hats_primary_table_url=main\nall_margins=margin\n")
    assert counts() == (131, 16135)
    (main / "partition_info.csv").unlink()
    assert counts() == (131, 16135)
    for part in list(main.rglob("Npix=*.parquet")):
        table = pq.read_table(part, partitioning=None)
        part.unlink()
        part.with_suffix("").mkdir()
        pq.write_table(table[:1], part.with_suffix("") / "a.parquet")
        pq.write_table(table[1:], part.with_suffix("") / "b.parquet")
    properties = main / "hats.properties"
    properties.write_text(properties.read_text().replace("suffix=.parquet", "suffix=/"))
    assert counts() == (131, 16135)
