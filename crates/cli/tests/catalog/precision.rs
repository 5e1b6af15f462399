//! The integer precisions: the library's numbers, never mixed with those of float32, and refused where they cannot run.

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
    for isa in lcembed_kernels::Isa::available() {
        let present = [("int8", isa.int8().is_some()), ("int16", isa.int16().next().is_some()), ("float32", true)];
        let (fastest, _) = present.into_iter().find(|(_, is_present)| *is_present).unwrap();
        for (lacking, _) in present.into_iter().filter(|(_, is_present)| !is_present) {
            let mut command = folder.command(&format!("embed in.csv -o out.parquet --precision {lacking}"));
            let output = command.env("LCEMBED_ISA", isa.name()).env_remove("LCEMBED_EMULATE_INT8").output().unwrap();
            assert!(!output.status.success());
            assert_says(&String::from_utf8_lossy(&output.stderr), &[lacking, &format!("use {fastest}")]);
        }
    }
}
