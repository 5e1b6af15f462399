//! Which files are read, what their objects are called, and files that change.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lcembed_catalog::{Catalog, Error, InputFault, Reader};
use tempfile::tempdir;

use crate::support::*;

const CURVE: &[u8] = b"mjd,mag\n59000,17\n59001,18\n";
const OGLE: &[u8] = b"5260.1 17.1 0.01\n5261.2 17.2 0.01\n";

/// The id and the band of each curve in a folder of files with the same contents.
fn names(paths: &[&str], contents: &[u8]) -> Vec<String> {
    let (folder, files) = (tempdir().unwrap(), paths.iter().map(|&path| (path, contents)).collect::<Vec<_>>());
    let curves = read(&find(folder.path(), &files).unwrap().inputs()).unwrap().curves;
    curves
        .into_iter()
        .map(|curve| format!("{} {}", curve.id, curve.band.unwrap_or_default()).trim().to_owned())
        .collect()
}

#[test]
fn files_of_one_name_are_told_apart_by_their_folders() {
    assert_eq!(
        names(&["a/lc.csv", "b/lc.csv", "b/x/lc.csv", "c/other.csv"], CURVE),
        ["a/lc", "b/lc", "b/x/lc", "other"]
    );
    assert_eq!(names(&["band=g/lc.csv", "band=r/lc.csv"], CURVE), ["lc g", "lc r"]);
}

#[test]
fn the_bands_of_one_star_stay_one_object() {
    assert_eq!(names(&["star.I.dat", "star.V.dat"], OGLE), ["star I", "star V"]);
    assert_eq!(names(&["I/star.dat", "V/star.dat"], OGLE), ["star I", "star V"]);
    assert_eq!(names(&["a/I/star.dat", "a/V/star.dat", "b/I/star.dat"], OGLE), ["a/star I", "a/star V", "b/star I"]);
    assert_eq!(names(&["a/star.I.dat", "a/star.V.dat", "b/star.I.dat"], OGLE), ["a/star I", "a/star V", "b/star I"]);
}

#[test]
fn a_file_beside_its_gzipped_copy_is_refused() {
    let found = find(tempdir().unwrap().path(), &[("a.csv", CURVE), ("a.csv.gz", b"")]);
    assert_fails(found, InputFault::Invalid, &["a.csv.gz: ", "a.csv is an input too"]);
}

#[cfg(unix)]
#[test]
fn a_pipe_in_a_folder_is_skipped() {
    let folder = tempdir().unwrap();
    assert!(std::process::Command::new("mkfifo").arg(folder.path().join("pipe.csv")).status().unwrap().success());
    assert_eq!(find(folder.path(), &[("a.csv", CURVE)]).unwrap().inputs().len(), 1);
}

#[test]
fn a_file_that_changes_during_the_run_is_an_error() {
    let text = csv(&(0..40_000).map(|at| (at / 10, "g", 59_000.0, 17.0)).collect::<Vec<_>>());
    let changes: [fn(&mut File); 3] = [
        |file| file.write_all(b"0,g,59001,18\n").unwrap(),
        |file| file.set_len(16 + 100 * 13).unwrap(),
        |file| file.set_len(400_003).unwrap(),
    ];
    for change in changes {
        let folder = tempdir().unwrap();
        let inputs = find(folder.path(), &[("a.csv", text.as_bytes())]).unwrap().inputs();
        let mut reader = Reader::open(&inputs, &Arc::default()).unwrap();
        reader.next_chunk(10).unwrap();
        change(&mut File::options().append(true).open(folder.path().join("a.csv")).unwrap());
        let end = std::iter::from_fn(|| reader.next_chunk(1000).transpose()).collect::<Result<Vec<_>, _>>();
        assert_fails(end, InputFault::Changed, &["a.csv", "changed while being read"]);
    }
}

#[test]
fn the_fingerprint_follows_the_bytes_alone() {
    let folder = tempdir().unwrap();
    let catalog = find(folder.path(), &[("a.csv", b"abc"), ("b.csv", b"abc"), ("c.csv", b"abd")]).unwrap();
    let prints: Vec<_> =
        catalog.partitions().iter().map(|partition| partition.fingerprint().unwrap().unwrap()).collect();
    // The published XXH64 of `abc`.
    assert_eq!(prints[..2], ["xxh64:44bc2cf5ad770999"; 2]);
    assert_ne!(prints[2], prints[0]);
}

#[test]
fn a_hats_catalogue_whose_list_of_pixels_is_cut_is_refused() {
    // The footers of a few pixels are always read; those of many only if the list lacks some.
    for (pixels, listed) in [(3, 1), (70, 68)] {
        let folder = tempdir().unwrap();
        for pixel in 0..pixels {
            let bytes = parquet_of(&batch(&[(pixel, "g", 59_000.0, 17.0)]), 10);
            find(folder.path(), &[(&format!("dataset/Norder=2/Dir=0/Npix={pixel}.parquet"), &bytes)]).unwrap();
        }
        fs::write(folder.path().join("hats.properties"), format!("dataproduct_type=object\nhats_nrows={pixels}\n"))
            .unwrap();
        let with_list = |count: i64| -> Result<Catalog, _> {
            let list: String = (0..count).map(|pixel| format!("2,{pixel}\n")).collect();
            find(folder.path(), &[("partition_info.csv", format!("Norder,Npix\n{list}").as_bytes())])
        };
        assert_eq!(with_list(pixels).unwrap().partitions().len(), pixels as usize);
        assert_fails(with_list(listed), InputFault::Corrupt, &[&format!("{listed} rows, but hats_nrows is {pixels}")]);
    }
}

#[test]
fn a_wait_for_a_silent_server_ends_when_it_is_cancelled() {
    for name in ["catalogue", "curves.csv"] {
        let (server, cancel) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
        let (address, flag) = (format!("http://{}/{name}", server.local_addr().unwrap()), cancel.clone());
        let reader = std::thread::spawn(move || read(&Catalog::find_cancellable(&[address], flag)?.inputs()));
        let _unanswered = server.accept().unwrap();
        cancel.store(true, Ordering::Relaxed);
        assert!(matches!(reader.join().unwrap(), Err(Error::Cancelled)), "{name}");
    }
}
