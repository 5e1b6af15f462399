//! The library against what the releases offered and stored. The command's share is in `crates/cli/tests/released`.

#[path = "../released/program.rs"]
mod program;
#[path = "../released/program_4b3c109.rs"]
mod program_4b3c109;

use std::fs;
use std::path::Path;

use lcembed::testing::{is_generated, relative_error, with_cache, write_seeded_weights};
use lcembed::{Embedder, Model};

use crate::fixture::fixture;
use crate::golden::model;

#[test]
fn a_program_for_the_released_api_runs() {
    let (folder, export) = fixture("astromer1");
    let weights = folder.path().join("model.safetensors");
    write_seeded_weights(Model::default(), &weights).unwrap();
    // A row of two embeddings ends the file.
    let recorded = include_bytes!("../released/4b3c109/outputs/program.npy").last_chunk::<{ 2 * 256 * 4 }>().unwrap();
    let expected = Vec::from_iter(recorded.as_chunks().0.iter().copied().map(f32::from_le_bytes));
    assert!(relative_error(&program::embed(&weights).unwrap(), &expected) <= 1e-4);
    program::run_onnx(&export).unwrap();
}

/// A verdict holds for one version and one graph. After either changes, the file is only checked once more.
#[test]
fn a_released_verdict_is_read() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/ea4e891/cache/verdicts/v1");
    let stored = fs::read_dir(stored).unwrap().next().unwrap().unwrap();
    let (folder, export) = fixture("astromer1");
    let verdicts = folder.path().join("verdicts/v1");
    let is_trusted = |verdict: &Path, contents: &[u8]| {
        fs::write(verdict, contents).unwrap();
        let builder = with_cache(Embedder::builder(model("astromer1")).weights(&export), folder.path());
        is_generated(&builder.build().unwrap())
    };
    let older = verdicts.join(stored.file_name());
    fs::create_dir_all(&verdicts).unwrap();
    assert!(is_trusted(&older, b"1e-1\n"), "a verdict on an older version's layers was taken for ours");

    let ours = fs::read_dir(&verdicts).unwrap().map(|entry| entry.unwrap().path()).find(|path| *path != older).unwrap();
    let contents = fs::read(stored.path()).unwrap();
    assert!(is_trusted(&ours, &contents) && fs::read(&ours).unwrap() == contents);
    assert!(!is_trusted(&ours, b"1e-1\n"), "the verdict was not read");
}
