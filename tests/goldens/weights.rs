//! Weights that the user names: found, read, and refused when they are not the model's.

use std::fs;
use std::path::Path;

use half::bf16;
use lcembed::testing::write_seeded_weights;
use lcembed::{Device, Embedder, Error};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::golden::{model, read};

const BOLT: &str = "chronos-bolt-tiny";

fn load(name: &str, path: &Path) -> Result<Embedder, Error> {
    Embedder::builder(model(name)).device(Device::Cpu).weights(path).build()
}

/// A folder with Bolt-tiny's seeded weights as `model.safetensors`, and that file's bytes.
fn folder() -> (TempDir, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    write_seeded_weights(model(BOLT), folder.path().join("model.safetensors")).unwrap();
    let bytes = fs::read(folder.path().join("model.safetensors")).unwrap();
    (folder, bytes)
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn largest_error(embedder: &Embedder) -> f64 {
    let short = read(&format!("{BOLT}.seeded")).into_iter().filter(|golden| golden.observations() == 17);
    short.map(|golden| golden.error(embedder)).reduce(f64::max).unwrap()
}

#[test]
fn a_file_or_its_folder_gives_the_goldens_and_the_checksum() {
    let (folder, bytes) = folder();
    for path in [folder.path().to_owned(), folder.path().join("model.safetensors")] {
        let embedder = load(BOLT, &path).unwrap();
        assert!(largest_error(&embedder) < 1e-4);
        assert_eq!(embedder.weights_sha256(), sha256(&bytes));
    }
}

#[test]
fn the_checksum_covers_unused_tensors_on_any_number_of_threads() {
    let (folder, bytes) = folder();
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    // They are stored by name: first, among the blocks, and last.
    for name in ["a", "encoder.block.1.unused", "z"] {
        tensors.push((name.to_owned(), TensorView::new(Dtype::F32, vec![100_000], &bytes[..400_000]).unwrap()));
    }
    let path = folder.path().join("more.safetensors");
    safetensors::serialize_to_file(tensors, None, &path).unwrap();
    for threads in [1, 4] {
        let embedder = Embedder::builder(model(BOLT)).device(Device::Cpu).weights(&path).threads(threads).build();
        assert_eq!(embedder.unwrap().weights_sha256(), sha256(&fs::read(&path).unwrap()));
    }
}

#[test]
fn half_precision_weights_are_widened() {
    let (folder, bytes) = folder();
    let narrow = |data: &[u8]| bytemuck::pod_collect_to_vec::<u8, f32>(data).into_iter().map(bf16::from_f32).collect();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    let halves: Vec<Vec<bf16>> = tensors.iter().map(|(_, tensor)| narrow(tensor.data())).collect();
    let views = tensors.iter().zip(&halves).map(|((name, tensor), half)| {
        (name, TensorView::new(Dtype::BF16, tensor.shape().to_vec(), bytemuck::cast_slice(half)).unwrap())
    });
    let path = folder.path().join("half.safetensors");
    safetensors::serialize_to_file(views, None, &path).unwrap();
    assert!((1e-4..2e-2).contains(&largest_error(&load(BOLT, &path).unwrap())));
}

#[test]
fn a_damaged_file_is_named_and_kept() {
    let (folder, bytes) = folder();
    let with_header = |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    let huge = r#"{"x":{"dtype":"F32","shape":[4611686018427387904,8],"data_offsets":[0,0]}}"#;
    let cases = [
        (Vec::new(), "it is empty"),
        (bytes[..bytes.len() / 2].to_vec(), "its header calls for"),
        (bytes[..100].to_vec(), "its header calls for"),
        (b"<!DOCTYPE html><html>Sign in</html>".to_vec(), "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
        (with_header("{\"x\":"), "header is not valid"),
        (with_header(huge), "header is not valid"),
        ([&bytes[..bytes.len() - 4], &f32::NAN.to_le_bytes()].concat(), "NaN"),
        (vec![0x08, 0x09, 0x3a, 0xff, 0xff], "damaged.bin"),
    ];
    let path = folder.path().join("damaged.bin");
    for (contents, words) in cases {
        fs::write(&path, &contents).unwrap();
        let error = load(BOLT, &path).unwrap_err();
        let message = error.to_string();
        assert!(matches!(error, Error::CorruptWeights { .. }), "{message}");
        assert!(message.contains(words) && message.contains("damaged.bin"), "{message}");
        assert!(fs::read(&path).unwrap() == contents);
    }
}

/// Reading these files whole would take many minutes.
#[test]
fn a_huge_file_of_no_known_format_is_refused_by_its_first_bytes() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["zeros.safetensors", "zeros.onnx"] {
        let path = folder.path().join(name);
        fs::File::create(&path).unwrap().set_len(1 << 40).unwrap();
        let error = Embedder::builder(model(BOLT)).weights(&path).max_weights_bytes(u64::MAX).build().unwrap_err();
        assert!(matches!(error, Error::CorruptWeights { .. }) && error.to_string().contains("first bytes"), "{error}");
    }
}

#[test]
fn another_models_file_is_refused_with_both_signatures() {
    let (folder, bytes) = folder();
    let refusal = |name: &str, path: &Path| match load(name, path).unwrap_err() {
        error @ Error::WrongWeights { .. } => error.to_string(),
        error => panic!("{error}"),
    };
    let path = folder.path().join("model.safetensors");
    assert!(refusal("chronos-bolt-base", &path).contains("has the shape [256, 32], not [768, 32]"));
    assert!(refusal("astromer1", &path).contains("no tensor `input.weight`"));
    assert!(refusal("atcat", &path).contains("ONNX"));

    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.push(("encoder.block.4.layer.0.layer_norm.weight".into(), tensors[0].1.clone()));
    safetensors::serialize_to_file(tensors, None, &path).unwrap();
    assert!(refusal(BOLT, &path).contains("5 blocks, not 4"));

    fs::rename(&path, folder.path().join("astromer1.onnx")).unwrap();
    assert!(refusal("astromer1-ztf", folder.path()).contains("astromer1_ztfdr20.onnx"));
}

#[test]
fn a_missing_or_oversized_file_is_an_error() {
    let (folder, bytes) = folder();
    let error = load(BOLT, &folder.path().join("absent.safetensors")).unwrap_err();
    assert!(matches!(error, Error::Io { .. }) && error.to_string().contains("absent.safetensors"), "{error}");
    let error = Embedder::builder(model(BOLT)).weights(folder.path()).max_weights_bytes(1000).build().unwrap_err();
    assert!(matches!(error, Error::WeightsTooLarge { limit: 1000, bytes: found, .. } if found == bytes.len() as u64));
}
