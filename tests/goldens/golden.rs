//! Reading goldens, and comparing embeddings with them.

use std::path::{Path, PathBuf};

use lcembed::testing::{Simulated, build_seeded, peer_reduction, relative_error, with_options};
use lcembed::{Device, Embedder, Model, Reduction};
use safetensors::SafeTensors;

/// On every device: a looser one for GPUs would pass an accidental TF32.
pub const TOLERANCE: f64 = 1e-4;
/// A longer result is stored as a sample, taken with this stride.
const SAMPLE_STRIDE: usize = 7919;
/// On devices other than `cpu`, curves up to this long are all that is run.
const SHORT: usize = 420;

pub struct Golden {
    pub key: String,
    /// A pooling, or the name of an input.
    pub subject: String,
    pub reductions: Vec<Reduction>,
    counts: Vec<usize>,
    shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// The GPU kit carries the folder along, and names it in `LCEMBED_GOLDENS`.
pub fn data(file: &str) -> PathBuf {
    let in_the_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/goldens/data");
    std::env::var_os("LCEMBED_GOLDENS").map_or_else(in_the_checkout, PathBuf::from).join(file)
}

pub fn model(name: &str) -> Model {
    name.parse().unwrap()
}

pub fn seeded(name: &str, device: Device) -> Embedder {
    build_seeded(Embedder::builder(model(name)).device(device)).unwrap()
}

pub fn devices() -> Vec<Device> {
    match std::env::var("LCEMBED_TEST_DEVICES") {
        Ok(names) => names.split(',').map(|name| name.parse().unwrap()).collect(),
        Err(_) => lcembed_backend::Backend::compiled()
            .into_iter()
            .filter(|device| !matches!(device, Device::Cuda(_)))
            .collect(),
    }
}

pub fn read(name: &str) -> Vec<Golden> {
    let bytes = std::fs::read(data(&format!("{name}.safetensors"))).unwrap();
    let parse = |(key, tensor): (String, safetensors::tensor::TensorView<'_>)| {
        let fields: Vec<&str> = key.split('/').collect();
        let numbers = |field: &str| field.split(',').map(|number| number.parse().unwrap()).collect();
        Golden {
            subject: fields[0].to_owned(),
            reductions: fields[1].split(',').map(|name| name.parse().unwrap()).collect(),
            counts: numbers(fields[2]),
            shape: numbers(fields[3]),
            values: bytemuck::pod_collect_to_vec(tensor.data()),
            key,
        }
    };
    SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().map(parse).collect()
}

impl Golden {
    pub fn curve(&self, model: Model) -> Simulated {
        Simulated::new(model, &self.counts, self.observations() as u64)
    }

    pub fn observations(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The relative L2 error of `embedder`'s weights, with this golden's options.
    pub fn error(&self, embedder: &Embedder) -> f64 {
        let embedder = with_options(embedder, self.subject.parse().unwrap(), &self.reductions).unwrap();
        let outcome = embedder.embed(self.curve(embedder.model()).curve()).unwrap();
        let embedding = outcome.embedding().unwrap_or_else(|| panic!("{}: {}", self.key, outcome.status()));
        assert_eq!(embedding.shape()[..], self.shape, "{}", self.key);
        let values = embedding.values();
        let stride = if values.len() > self.values.len() { SAMPLE_STRIDE } else { 1 };
        let sample: Vec<f32> = (0..self.values.len()).map(|index| values[index * stride % values.len()]).collect();
        relative_error(&sample, &self.values)
    }
}

/// The key and the error of each golden in the file `name`, or `only_short` ones.
pub fn errors(embedder: &Embedder, name: &str, only_short: bool) -> Vec<(String, f64)> {
    let model = embedder.model();
    // A slow device adds nothing to the testing of reductions, and a large model only its own graph.
    let longest = if model.parameters().is_some_and(|count| count > 10_000_000) { 51 } else { SHORT };
    let suits = |golden: &Golden| golden.reductions == [peer_reduction(model)] && golden.observations() <= longest;
    let goldens = read(name).into_iter().filter(|golden| !only_short || suits(golden));
    goldens.map(|golden| (golden.key.clone(), golden.error(embedder))).collect()
}

/// Checks `embedder` against the goldens in the file `name`.
pub fn check(embedder: &Embedder, name: &str) {
    let device = embedder.device();
    let errors = errors(embedder, name, device != Device::Cpu);
    assert!(!errors.is_empty(), "{name} has no golden for {device}");
    let failures: Vec<_> = errors.iter().filter(|(_, error)| error.is_nan() || *error > TOLERANCE).collect();
    assert!(failures.is_empty(), "{name} on {device}: {} of {} fail: {failures:?}", failures.len(), errors.len());
    let worst = errors.iter().map(|(_, error)| *error).fold(0.0, f64::max);
    println!("{name} on {device}: {} goldens, largest error {worst:.1e}", errors.len());
}
