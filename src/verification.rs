//! For `lcembed verify`. No promise of stability covers it.

use lcembed_backend::{Backend, Threads};

use crate::engine::{Engine, PublishedFile};
use crate::probes::{answers, largest_error};
use crate::weights::{self, Format};
use crate::{Device, EmbedderBuilder, Error, Pooling};

/// One way to run the model.
pub struct Path {
    /// `generated module` or `executor`.
    pub engine: &'static str,
    /// Where it ran.
    pub device: Device,
    /// The largest relative L2 error that parity allows there.
    pub tolerance: f64,
    /// The largest error for each pooling, or why it did not run.
    pub errors: Result<Vec<f64>, Error>,
}

/// The errors of every path against the plainest one.
pub struct Report {
    /// The path that the others answer to.
    pub reference: &'static str,
    /// The poolings compared.
    pub poolings: Vec<Pooling>,
    /// The other paths.
    pub paths: Vec<Path>,
}

const TOLERANCE: f64 = 1e-4;
const GENERATED: &str = "generated module";
const EXECUTOR: &str = "executor";

/// Runs the probes on `devices`. The reference runs on `flex`, where no tuned kernel does: an ONNX file as it is, or
/// else the generated module.
pub fn verify(options: &EmbedderBuilder, devices: &[Device], threads: Option<usize>) -> Result<Report, Error> {
    Threads::new(threads).install(|| verify_in_pool(options, devices)).map_err(Error::runtime)?
}

fn verify_in_pool(options: &EmbedderBuilder, devices: &[Device]) -> Result<Report, Error> {
    let model = options.model;
    let mut file = weights::locate(model, options.weights.as_deref(), options.max_weights_bytes, &mut weights::sha256)?;
    if file.format().map_err(|fault| fault.into_error(&file.path, model))? == Format::Safetensors {
        file.warn_if_not_published(model);
        let load = |_: &str, backend: &Backend| Engine::load(options, &mut file, backend);
        return compare(options, devices, model.poolings().to_vec(), &[GENERATED], load);
    }
    let file = PublishedFile::open(options, &mut file)?;
    let binding = file.trusted_binding()?;
    let engines: &[_] = if binding.is_some() { &[EXECUTOR, GENERATED] } else { &[EXECUTOR] };
    let load = |engine: &str, backend: &Backend| file.engine(binding.as_ref().filter(|_| engine == GENERATED), backend);
    compare(options, devices, file.poolings(), engines, load)
}

/// The first of `engines` is the reference.
fn compare(
    options: &EmbedderBuilder,
    devices: &[Device],
    poolings: Vec<Pooling>,
    engines: &[&'static str],
    mut load: impl FnMut(&str, &Backend) -> Result<Engine, Error>,
) -> Result<Report, Error> {
    let mut run = |engine, device| answers(options.model, &load(engine, &Backend::open(device)?)?, &poolings);
    let reference = engines[0];
    let expected = run(reference, Device::Flex)?;
    let pairs = engines.iter().flat_map(|&engine| devices.iter().map(move |&device| (engine, device)));
    let paths = pairs.filter(|&pair| pair != (reference, Device::Flex)).map(|(engine, device)| {
        let against_reference =
            |found: Vec<_>| found.iter().zip(&expected).map(|(a, b): (&Vec<_>, _)| largest_error(a, b)).collect();
        Path { engine, device, tolerance: TOLERANCE, errors: run(engine, device).map(against_reference) }
    });
    Ok(Report { reference, paths: paths.collect(), poolings })
}
