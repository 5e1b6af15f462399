"""HATS in gives HATS out, and LSDB works with it."""

import json
import re
import shutil

import lsdb
import numpy as np
import pyarrow.compute
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from command_support import DATA, run
from hats.catalog.dataset.extension_properties import ExtensionProperties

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


def test_lsdb_samples_sizes_and_sums_up_the_output(tmp_path, capsys):
    run("embed", SKY, "-o", tmp_path / "out", "--bands", "r")
    ours = lsdb.open_catalog(tmp_path / "out")
    parts = [next(tmp_path.rglob(f"Norder={p.order}/*/Npix={p.pixel}.parquet")) for p in ours.get_healpix_pixels()]
    rows = pyarrow.dataset.parquet_dataset(tmp_path / "out/dataset/_metadata").to_table()
    ids = rows["id"].to_pylist()
    assert len(set(ids)) == 131
    sample = ours.random_sample(3, seed=1)
    assert len(sample) == 3 and set(sample["id"]) <= set(ids)
    assert ours.aggregate_column_statistics().loc["id", ["min_value", "max_value"]].tolist() == [min(ids), max(ids)]
    by_pixel = ours.per_partition_statistics(include_columns=["id"], include_stats=["row_count"])
    assert by_pixel["id: row_count"].tolist() == [pq.read_metadata(part).num_rows for part in parts]

    file_kib = sum(part.stat().st_size for part in parts) / 1024
    assert ours.est_size() == pytest.approx(file_kib, abs=1)
    with pytest.warns(UserWarning, match="approximations"):
        ours.estimate_size()
    said = capsys.readouterr().out
    vector_kib = len(rows["embedding"].drop_null()) * 256 * 4 / 1024
    assert "131 results" in said and vector_kib < float(re.search(r"([\d.]+) KiB", said)[1]) < file_kib, said


def test_an_object_in_two_pixels_fails_a_folder_of_a_source_catalogue(tmp_path):
    sky = copy_sky(tmp_path / "sky")
    first, second = sorted(sky.rglob("Npix=*.parquet"))[:2]
    pq.write_table(pyarrow.concat_tables([pq.read_table(second), pq.read_table(first)[:1]]), second)
    run("embed", sky, "-o", tmp_path / "objects", "--bands", "r")
    run("status", tmp_path / "objects")
    properties = sky / "hats.properties"
    properties.write_text(properties.read_text().replace("dataproduct_type=object", "dataproduct_type=source"))
    assert "is in both" in run("embed", sky, "-o", tmp_path / "out", "--bands", "r", fails=True).stderr
    assert "is in both" in run("status", tmp_path / "out", fails=True).stderr
    run("embed", sky, "-o", tmp_path / "one.parquet", "--bands", "r")


def test_another_catalogue_is_not_written_over(tmp_path):
    (tmp_path / "hats.properties").write_text("dataproduct_type=object\n")
    assert "did not write" in run("embed", SKY, "-o", tmp_path, "--bands", "r", fails=True).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["hats.properties"]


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


def test_light_curves_in_an_extension_are_found(tmp_path):
    root = tmp_path / "collection"
    root.mkdir()
    for name, change in [
        ("main", lambda table: table.select(["_healpix_29", "id", "ra", "dec"])),
        ("curves", lambda table: table.rename_columns({"id": "of_star"})),
    ]:
        for path in copy_sky(root / name).rglob("Npix=*.parquet"):
            pq.write_table(change(pq.read_table(path, partitioning=None)), path)
    (root / "collection.properties").write_text(
        "obs_collection=collection\nhats_primary_table_url=main\nall_extensions=lc lc.properties\n"
    )
    ExtensionProperties(
        name="lc", primary_catalog="collection", primary_column="id", join_catalog="curves", join_column="of_star"
    ).to_properties_file(root)
    found, expected = (json.loads(run("inspect", "--json", path).stdout) for path in [root, SKY])
    assert found["layouts"][0]["id"] == "of_star" and found | {"layouts": 0} == expected | {"layouts": 0}

    for path in (root / "main").rglob("Npix=*.parquet"):
        stars = pq.read_table(path, partitioning=None)
        pq.write_table(stars.append_column("twice", pyarrow.compute.multiply(stars["id"], 2)), path)
    run("embed", root, "--model", "none", "--join", root / "main", "--keep", "twice", "-o", tmp_path / "out.parquet")
    rows = pq.read_table(tmp_path / "out.parquet")
    assert rows["twice"].to_pylist() == [2 * star for star in rows["id"].to_pylist()]
