//! Any text as `--where`, applied to a small table.
#![no_main]

use std::sync::Arc;

use lcembed_catalog::{Input, ReadOptions, Reader};

const TABLE: &str = "id;t;mag;x\n1;[1,2];[17,18];-170141183460469231731687303715884105728\n2;[1];[17];true\n";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(condition) = text.parse() else { return };
    let mut options = ReadOptions::default();
    options.conditions.push(condition);
    if let Ok(report) = Reader::inspect(&[Input::from_bytes("input", TABLE.into())], &Arc::new(options)) {
        assert_eq!(report.observations(), 3);
    }
});
