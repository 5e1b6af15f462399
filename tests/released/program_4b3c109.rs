//! What 4b3c109 added to the documented Rust API. It must compile, and give the same answers, unchanged.

use lcembed::{Error, Precision, Status};

#[test]
fn the_new_names_stay() {
    assert_eq!(("int16".parse().ok(), Precision::Int16.to_string()), (Some(Precision::Int16), "int16".to_owned()));
    assert_eq!(Status::NoPeriod.name(), "no_period");
    assert!(Error::GpuOutOfMemory.to_string().contains("out of memory"));
}
