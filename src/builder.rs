use std::path::{Path, PathBuf};
use std::sync::Arc;

use lcembed_backend::{Backend, Job, Threads};
use lcembed_curves::Cleaning;

use crate::engine::{Engine, Proof, RunOptions, flops_for};
use crate::error::listed;
use crate::weights::{Format, SafetensorsFile};
use crate::{Device, Embedder, Error, Model, Parallelism, Pooling, Precision, Reduction, weights};

pub(crate) const MAX_WEIGHTS_BYTES: u64 = 16 << 30;
/// The observations in a curve of a usual survey, for estimating the size of a job.
const USUAL_POINTS: usize = 200;

/// The options of an [`Embedder`], from [`Embedder::builder`]. All have defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct EmbedderBuilder {
    pub(crate) model: Model,
    pub(crate) pooling: Pooling,
    pub(crate) reductions: Vec<Reduction>,
    /// Whether the reductions were asked for. If not, they follow the pooling.
    has_own_reductions: bool,
    pub(crate) sentinel: f64,
    pub(crate) run_options: RunOptions,
    pub(crate) precision: Precision,
    pub(crate) weights: Option<PathBuf>,
    pub(crate) device: Device,
    pub(crate) threads: Option<usize>,
    pub(crate) max_weights_bytes: u64,
    expected_curves: Option<usize>,
    /// In place of `LCEMBED_CACHE`.
    pub(crate) cache: Option<PathBuf>,
}

impl EmbedderBuilder {
    pub(crate) fn new(model: Model) -> Self {
        Self {
            model,
            pooling: model.poolings()[0],
            reductions: vec![model.default_reduction()],
            has_own_reductions: false,
            sentinel: Cleaning::DEFAULT_SENTINEL,
            run_options: RunOptions::default(),
            precision: Precision::Float32,
            weights: None,
            device: Device::Auto,
            threads: None,
            max_weights_bytes: MAX_WEIGHTS_BYTES,
            expected_curves: None,
            cache: None,
        }
    }

    /// One of the model's [`poolings`](Model::poolings).
    pub fn pooling(mut self, pooling: Pooling) -> Self {
        if !self.has_own_reductions {
            self.reductions = vec![self.model.default_reduction_for(pooling)];
        }
        Self { pooling, ..self }
    }

    /// How long curves are cut down. Several reductions give one embedding each, stacked in this order;
    /// one that [averages windows](Reduction::averages_windows) must stand alone.
    pub fn reductions(self, reductions: impl IntoIterator<Item = Reduction>) -> Self {
        Self { reductions: reductions.into_iter().collect(), has_own_reductions: true, ..self }
    }

    /// A safetensors or ONNX file, or a folder that holds one, to use instead of the published weights.
    pub fn weights(self, path: impl Into<PathBuf>) -> Self {
        Self { weights: Some(path.into()), ..self }
    }

    /// Where the model runs.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The arithmetic of the large matrix products. Anything but the default gives other numbers than the published
    /// model's.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The most threads to keep busy; 0 means [`default_threads`](crate::default_threads). Calls made from inside a
    /// rayon pool use that pool instead.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How work is shared among threads. It never changes a result on the `cpu` device.
    pub fn parallelism(self, parallelism: Parallelism) -> Self {
        Self { run_options: RunOptions { parallelism, ..self.run_options }, ..self }
    }

    /// Magnitudes at least this far from zero are dropped as placeholders. The default is 90.
    pub fn sentinel(self, sentinel: f64) -> Self {
        Self { sentinel, ..self }
    }

    /// The largest weights file to accept. The default is 16 GiB.
    pub fn max_weights_bytes(self, max_weights_bytes: u64) -> Self {
        Self { max_weights_bytes, ..self }
    }

    /// Roughly how many curves will be embedded in all, by which [`Device::Auto`] judges whether a GPU pays.
    pub fn expected_curves(self, curves: usize) -> Self {
        Self { expected_curves: Some(curves), ..self }
    }

    /// Loads the model, after downloading its weights if need be.
    pub fn build(self) -> Result<Embedder, Error> {
        self.build_with(load_verified)
    }

    /// `load` is always given the processor. A GPU is loaded afterwards, and must then agree with it.
    pub(crate) fn build_with(
        self,
        load: impl FnOnce(&Self, &Backend) -> Result<Loaded, Error> + Send,
    ) -> Result<Embedder, Error> {
        self.check()?;
        let threads = Threads::new(self.threads);
        let (device, engine, weights_sha256) = threads.install(|| self.open(load)).map_err(Error::runtime)??;
        let options = Self { device, ..self };
        Ok(Embedder { options, engine: Arc::new(engine), threads: Arc::new(threads), weights_sha256 })
    }

    /// The device in use, the engine, and the checksum of its weights. Call it from inside the thread pool.
    fn open(
        &self,
        load: impl FnOnce(&Self, &Backend) -> Result<Loaded, Error>,
    ) -> Result<(Device, Engine, String), Error> {
        // Only the processor has integer kernels, and only CUDA has float16, whatever the size of the job.
        let job = self.job().filter(|_| self.precision == Precision::Float32);
        let is_for_cuda = (self.device, self.precision) == (Device::Auto, Precision::Float16);
        let device = if is_for_cuda { Device::Cuda(0) } else { self.device };
        let backend = Backend::open_for(device, job)?.with_precision(self.precision)?;
        if backend.gpu().is_none() {
            return load(self, &backend).map(|loaded| (backend.device(), loaded.engine, loaded.sha256));
        }
        let processor = Backend::processor()?;
        let Loaded { engine, sha256, mut again } = load(self, &processor)?;
        let proof = Proof::new(self.model, &engine, self.pooling, self.precision)?;
        drop(engine);
        let proved = again(self, &backend).and_then(|mut engine| {
            proof.administer(&mut engine).map_err(|cause| backend.device().refused(cause))?;
            Ok(engine)
        });
        match proved {
            Err(refusal) if device == Device::Auto => {
                log::warn!("{refusal}; going on with the processor");
                Ok((processor.device(), again(self, &processor)?, sha256))
            }
            proved => Ok((backend.device(), proved?, sha256)),
        }
    }

    /// Call it from inside the thread pool.
    fn job(&self) -> Option<Job> {
        let flops = self.expected_curves? as f64 * flops_for(self.model, USUAL_POINTS)?;
        Some(Job { flops, threads: rayon::current_num_threads() })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let (model, pooling) = (self.model, self.pooling);
        let problem = if !model.poolings().contains(&pooling) {
            format!("{model} has no pooling `{pooling}`; use one of {}", listed(model.poolings()))
        } else if self.reductions.is_empty() {
            "the list of reductions is empty; name at least one".to_owned()
        } else if self.reductions.len() > 1
            && let Some(averaging) = self.reductions.iter().find(|reduction| reduction.averages_windows())
        {
            format!("{averaging} cannot be in a list of reductions; use it alone")
        } else if self.sentinel.is_nan() || self.sentinel <= 0.0 {
            format!("the sentinel threshold is {}; it must be positive", self.sentinel)
        } else {
            return Ok(());
        };
        Err(Error::InvalidOption(problem))
    }
}

type Load = dyn FnMut(&EmbedderBuilder, &Backend) -> Result<Engine, Error>;

pub(crate) struct Loaded {
    pub engine: Engine,
    /// Of the weights.
    pub sha256: String,
    /// Loads the same weights on another device.
    pub again: Box<Load>,
}

/// Safetensors are packed while their checksum is taken, and the result is
/// thrown away unless that file is then accepted.
fn load_verified(options: &EmbedderBuilder, backend: &Backend) -> Result<Loaded, Error> {
    let (model, mut early) = (options.model, None);
    let mut checksum = |path: &Path| {
        early = None;
        let graph = model.graph().filter(|_| weights::format_of(path).is_ok_and(|found| found == Format::Safetensors));
        if let Some(graph) = graph {
            let load = |file: &SafetensorsFile| Engine::generated(model, graph, file, backend);
            // A fault comes up again below, once the checksum has had its say.
            early = SafetensorsFile::load_with_sha256(path, graph.weights, load).ok();
        }
        early.as_ref().map_or_else(|| weights::sha256(path), |(_, sha256)| Ok(sha256.clone()))
    };
    let mut file = weights::locate(model, options.weights.as_deref(), options.max_weights_bytes, &mut checksum)?;
    let engine = match early.filter(|(_, sha256)| *sha256 == file.sha256) {
        Some((engine, _)) => engine,
        None => Engine::load(options, &mut file, backend)?,
    };
    file.warn_if_not_published(model);
    let sha256 = file.sha256.clone();
    Ok(Loaded { engine, sha256, again: Box::new(move |options, backend| Engine::load(options, &mut file, backend)) })
}
