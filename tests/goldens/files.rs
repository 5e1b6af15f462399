//! ONNX files: bound to the generated module when they are our model, and run as they are when they are not.

use std::path::Path;

use lcembed::testing::{is_generated, with_cache};
use lcembed::{Device, Embedder, EmbedderBuilder, Error, Pooling};

use crate::fixture::fixture;
use crate::golden::{check, devices, model};

/// The fixture's own folder is the cache, so the first-load check runs every time.
fn builder(name: &str, path: &Path) -> EmbedderBuilder {
    with_cache(Embedder::builder(model(name)).weights(path), path.parent().unwrap())
}

fn load(name: &str, path: &Path, device: Device) -> Result<Embedder, Error> {
    builder(name, path).device(device).build()
}

fn gives_the_files_numbers(name: &str, device: Device, generated: bool) {
    let (folder, path) = fixture(name);
    let embedder = load(name.split('.').next().unwrap(), &path, device).unwrap();
    assert_eq!(is_generated(&embedder), generated, "{name}");
    assert!(!generated || folder.path().join("verdicts").exists(), "{name} was trusted without a check");
    check(&embedder, &format!("{name}.file"));
}

#[test]
fn an_export_of_our_model_takes_the_generated_path() {
    for name in ["astromer1", "astromer2", "atat", "astra-clr", "astromer1.frequency-table"] {
        gives_the_files_numbers(name, Device::Cpu, true);
    }
}

#[test]
fn a_file_that_differs_from_our_guess_runs_as_it_is() {
    for name in ["astromer1.mask-constant", "astromer1.frequency-scale", "astromer1.depth", "chronos-bolt-tiny"] {
        gives_the_files_numbers(name, Device::Cpu, false);
    }
}

/// ATCAT's own file is a stand-in here: a small network with its signature.
#[test]
fn the_executor_serves_every_device() {
    for device in devices() {
        gives_the_files_numbers("atcat", device, false);
        gives_the_files_numbers("astromer1.mask-constant", device, false);
    }
}

#[test]
fn atcat_stand_in_matches_for_every_pooling_and_reduction() {
    let (_folder, path) = fixture("atcat");
    check(&load("atcat", &path, Device::Cpu).unwrap(), "atcat.seeded");
}

#[test]
fn another_models_file_is_refused() {
    let cases = [
        ("atat", "astromer1", "it takes data [?, 65, 6]"),
        ("atat", "astromer1", "takes input [?, 200, 1]"),
        ("astromer1", "astromer2", "its weights are those of astromer1"),
        ("chronos-bolt-tiny", "chronos-bolt-base", "[1, 256], not float [1, 768]"),
    ];
    for (file, claimed, words) in cases {
        let (_folder, path) = fixture(file);
        let error = load(claimed, &path, Device::Cpu).unwrap_err();
        assert!(matches!(error, Error::WrongWeights { .. }) && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn the_checksum_covers_external_data() {
    let (folder, path) = fixture("astromer1");
    let checksum = || {
        let embedder = builder("astromer1", &path).pooling(Pooling::Max).build().unwrap();
        embedder.weights_sha256().to_owned()
    };
    let (before, weights) = (checksum(), folder.path().join("weights.bin"));
    let mut bytes = std::fs::read(&weights).unwrap();
    bytes[0] ^= 1;
    std::fs::write(weights, bytes).unwrap();
    assert_ne!(checksum(), before);
}
