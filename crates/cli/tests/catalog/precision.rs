//! `--precision int16`: the library's numbers, never mixed with those of float32, and refused where it cannot run.

use crate::support::*;

#[cfg(target_arch = "x86_64")]
#[test]
fn int16_matches_the_library_and_is_not_mixed_with_float32() {
    let folder = Folder::with([HEADER, &lines("a", "g", 1, 50)].concat());
    let (time, mag) = star(1, 50);
    let library = embedder(BOLT).precision(lcembed::Precision::Int16).build().unwrap();
    let expected = library.embed(lcembed::Curve::new(&time, &mag).unwrap()).unwrap();
    let (rows, _) = folder.embed("in.csv --precision int16");
    assert_eq!(rows[0].embedding.as_deref(), Some(expected.embedding().unwrap().values()));
    assert_says(&folder.inspect("out.parquet").to_string(), &["int16"]);
    assert_ne!(folder.embed("in.csv").0[0].embedding, rows[0].embedding);

    folder.succeed("embed in.csv -o parts/ --precision int16");
    folder.fail("embed in.csv --precision float32 -o parts/", &["precision", "int16"]);
}

#[test]
fn a_processor_without_the_instructions_is_told_what_to_use() {
    let folder = Folder::with(table(0..1, 20));
    let mut command = folder.command("embed in.csv -o out.parquet --precision int16");
    let output = command.env("LCEMBED_ISA", "portable").output().unwrap();
    assert!(!output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &["int16", "AVX2", "float32"]);
}
