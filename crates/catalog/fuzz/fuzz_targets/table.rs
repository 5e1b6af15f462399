//! Any bytes as an input file: every text layout, FITS, VOTable and Avro, the choice of columns and the grouping.
//! `../tests/samples` is a corpus to start from.
#![no_main]

use std::sync::Arc;

use lcembed_catalog::{Input, ReadOptions, Reader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Other crates decode Parquet, Arrow and gzip.
    if [&b"PAR1"[..], b"ARROW1", b"\xff\xff\xff\xff", b"\x1f\x8b"].iter().any(|magic| bytes.starts_with(magic)) {
        return;
    }
    let input = Input::from_bytes("input", bytes.to_vec());
    if let Ok(report) = Reader::inspect(&[input], &Arc::new(ReadOptions::default())) {
        assert_eq!(report.kept() + report.dropped.values().sum::<u64>(), report.observations(), "none is lost");
    }
});
