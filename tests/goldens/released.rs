//! The library against what ea4e891 offered and stored. The command's share is in `crates/cli/tests/released`.

#[path = "../released/program.rs"]
mod program;

use std::fs;
use std::path::Path;

use lcembed::testing::{is_generated, with_cache, write_seeded_weights};
use lcembed::{Embedder, Model};

use crate::fixture::fixture;
use crate::golden::model;

#[test]
fn a_program_for_the_released_api_runs() {
    let (folder, export) = fixture("astromer1");
    let weights = folder.path().join("model.safetensors");
    write_seeded_weights(Model::default(), &weights).unwrap();
    assert!(program::embed(&weights).unwrap().iter().all(|value| value.is_finite()));
    program::run_onnx(&export).unwrap();
}

/// A verdict holds for one version and one graph. After either changes, the file is only checked once more.
#[test]
fn a_released_verdict_is_read() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/ea4e891/cache/verdicts/v1");
    let stored = fs::read_dir(stored).unwrap().next().unwrap().unwrap();
    let name = stored.file_name().into_string().unwrap().replace("0.1.0", env!("CARGO_PKG_VERSION"));
    let (folder, export) = fixture("astromer1");
    let verdict = folder.path().join("verdicts/v1").join(name);
    fs::create_dir_all(verdict.parent().unwrap()).unwrap();
    let is_trusted = |contents: &[u8]| {
        fs::write(&verdict, contents).unwrap();
        let builder = with_cache(Embedder::builder(model("astromer1")).weights(&export), folder.path());
        is_generated(&builder.build().unwrap())
    };
    let contents = fs::read(stored.path()).unwrap();
    assert!(is_trusted(&contents) && fs::read(&verdict).unwrap() == contents);
    assert!(!is_trusted(b"1e-1\n"), "the verdict was not read");
}
