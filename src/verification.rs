//! The parity check of `lcembed verify`.

use lcembed_backend::{Backend, Threads};

use crate::engine::{Engine, PublishedFile};
use crate::probes::{answers, largest_error};
use crate::weights::{self, Format};
use crate::{Device, EmbedderBuilder, Error, Pooling};

/// One way to run a model, and how far it is from the reference.
#[derive(Debug)]
#[non_exhaustive]
pub struct VerifiedPath {
    /// `generated module` or `executor`.
    pub engine: &'static str,
    /// Where it ran.
    pub device: Device,
    /// The largest relative L2 error that parity allows there.
    pub tolerance: f64,
    /// The largest error for each pooling, or why it did not run.
    pub errors: Result<Vec<f64>, Error>,
    /// Whether an error is over the tolerance, or the run failed. An absent device fails only if it was named.
    pub failed: bool,
}

/// The result of [`EmbedderBuilder::verify`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Verification {
    /// The engine that the others are compared with. It runs on `flex`, which uses none of the tuned kernels.
    pub reference: &'static str,
    /// The poolings compared.
    pub poolings: Vec<Pooling>,
    /// The other paths.
    pub paths: Vec<VerifiedPath>,
}

impl Verification {
    /// Whether some path was compared with the reference, and none failed.
    pub fn passed(&self) -> bool {
        self.paths.iter().any(|path| path.errors.is_ok()) && self.paths.iter().all(|path| !path.failed)
    }
}

const TOLERANCE: f64 = 1e-4;
const GENERATED: &str = "generated module";
const EXECUTOR: &str = "executor";

impl EmbedderBuilder {
    /// Checks that the model gives the same numbers on each of `devices`, or if none is named, on all that are present.
    ///
    /// It embeds a few simulated curves in float32. The reference is the weights' own ONNX graph if they have one, and
    /// otherwise the built-in model on Burn's plain operators.
    ///
    /// ```no_run
    /// let verification = lcembed::Embedder::builder(Default::default()).verify(&[])?;
    /// assert!(verification.passed(), "{verification:#?}");
    /// # Ok::<(), lcembed::Error>(())
    /// ```
    pub fn verify(&self, devices: &[Device]) -> Result<Verification, Error> {
        Threads::new(self.threads).install(|| verify_in_pool(self, devices)).map_err(Error::runtime)?
    }
}

fn verify_in_pool(options: &EmbedderBuilder, devices: &[Device]) -> Result<Verification, Error> {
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
) -> Result<Verification, Error> {
    let (are_named, compiled) = (!devices.is_empty(), Backend::compiled());
    let devices = if are_named { devices } else { &compiled };
    let mut run = |engine, device| answers(options.model, &load(engine, &Backend::open(device)?)?, &poolings);
    let reference = engines[0];
    let expected = run(reference, Device::Flex)?;
    let pairs = engines.iter().flat_map(|&engine| devices.iter().map(move |&device| (engine, device)));
    let paths = pairs.filter(|&pair| pair != (reference, Device::Flex)).map(|(engine, device)| {
        let against_reference =
            |found: Vec<_>| found.iter().zip(&expected).map(|(a, b): (&Vec<_>, _)| largest_error(a, b)).collect();
        let errors: Result<Vec<f64>, _> = run(engine, device).map(against_reference);
        let failed = match &errors {
            Ok(errors) => errors.iter().any(|&error| error > TOLERANCE),
            Err(error) => are_named || !matches!(error, Error::Device(_)),
        };
        VerifiedPath { engine, device, tolerance: TOLERANCE, errors, failed }
    });
    Ok(Verification { reference, paths: paths.collect(), poolings })
}
