//! Damage to a table's numbers is noticed whenever they are read.

use std::fs;
use std::path::Path;

use lcembed_table::{Error, FolderStatus, Shape, Table};

use crate::support::*;

fn read_all(path: &Path) -> Result<usize, Error> {
    Table::open(path)?.batches(None)?.map(|batch| Ok(batch?.num_rows())).sum()
}

#[test]
fn zeroed_bytes_fail_every_way_of_reading() {
    let folder = tempfile::tempdir().unwrap();
    let sequences = Shape { is_sequence: true, ..shape(64) };
    // The first two have several row groups.
    for (name, shape) in [("t.parquet", shape(4096)), ("t.npy", shape(4096)), ("sequences.parquet", sequences)] {
        let path = folder.path().join(name);
        writer(&path, &[batch(&shape, 0..1100, None)]).finish(&recipe("m")).unwrap();
        assert_eq!(read_all(&path).unwrap(), 1100);
        assert_eq!(FolderStatus::read(&path, true).unwrap().verified, Some(1));
        let sound = fs::read(&path).unwrap();
        for start in [sound.len() / 100, sound.len() / 2, sound.len() * 95 / 100] {
            let mut bytes = sound.clone();
            bytes[start..start + 4096].fill(0);
            fs::write(&path, bytes).unwrap();
            assert_fails(read_all(&path), &format!("{name}: it is damaged"));
            assert_fails(Table::open(&path).unwrap().read_group(0, Some(&["id"])), "checksum");
            let status = FolderStatus::read(&path, true).unwrap();
            assert!(!status.complete && status.damaged.values().any(|problem| problem.contains("checksum")));
        }
    }
}

#[test]
fn a_second_pass_over_a_damaged_table_fails_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    writer(&path, &[batch(&shape(64), 0..100, None)]).finish(&recipe("m")).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[8000] ^= 1;
    fs::write(&path, bytes).unwrap();
    let table = Table::open(&path).unwrap();
    for _ in 0..2 {
        assert_fails(table.batches(Some(&["embedding"])).unwrap().collect::<Result<Vec<_>, _>>(), "checksum");
    }
}

#[test]
fn the_halves_of_two_npy_pairs_do_not_pass_for_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for (name, rows) in [("a.npy", 0..10), ("b.npy", 10..20)] {
        writer(&path(name), &[batch(&shape(8), rows, None)]).finish(&recipe("m")).unwrap();
    }
    fs::copy(path("b.npy"), path("a.npy")).unwrap();
    assert_fails(read_all(&path("a.npy")), "checksum");
}

#[test]
fn a_table_of_format_version_1_is_verified_by_its_xxh64() {
    let folder = tempfile::tempdir().unwrap();
    let (path, released) = (folder.path().join("t.parquet"), "../../tests/released/4b3c109/outputs/plain.parquet");
    let mut bytes = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(released)).unwrap();
    fs::write(&path, &bytes).unwrap();
    assert_eq!(FolderStatus::read(&path, true).unwrap().verified, Some(1));
    bytes[2000] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert_fails(read_all(&path), "checksum");
}

#[test]
fn a_new_table_also_has_the_xxh64_that_other_programs_check() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    writer(&path, &[batch(&shape(8), 0..10, None)]).finish(&recipe("m")).unwrap();
    let stored = Table::open(&path).unwrap().schema().metadata()["lcembed.checksum"].clone();
    let length: usize = stored.rsplit(':').next().unwrap().parse().unwrap();
    let hash = twox_hash::XxHash64::oneshot(0, &fs::read(&path).unwrap()[..length]);
    assert_eq!(stored, format!("xxh64:{hash:016x}:{length}"));
}
