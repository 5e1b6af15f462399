//! A job, and everything that is settled before its first curve is read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lcembed::{Device, Embedder, Model, Pooling, Precision};
use lcembed_backend::{Threads, profile};
use lcembed_catalog::{Catalog, Input, PendingFile, ReadOptions, Reader, TableShape, remove_abandoned_files};
use serde_json::json;

use crate::folder::{self, Folder, Task};
use crate::stages::Embedding;
use crate::{Error, JobSpec, Output, Progress, Shard, Summary, reading};

/// About how many bytes a curve takes in a file, to guess the size of a job.
const CURVE_BYTES: u64 = 700;

/// Embeds every light curve of a catalogue.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    spec: JobSpec,
    embedder: Option<Embedder>,
}

impl Job {
    /// A job that loads its own model.
    pub fn new(spec: JobSpec) -> Self {
        Self { spec, embedder: None }
    }

    /// Uses a model that is already loaded. The job then fails if an option asks for it to be loaded otherwise.
    pub fn with_embedder(self, embedder: Embedder) -> Self {
        Self { embedder: Some(embedder), ..self }
    }

    /// Stops the job soon after `flag` is set.
    pub fn cancelled_by(mut self, flag: Arc<AtomicBool>) -> Self {
        self.spec.read.cancel = flag;
        self
    }

    /// Runs the job on threads of its own. `progress` is called from those, one call at a time.
    pub fn run(
        mut self,
        catalog: &Catalog,
        output: &Output,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Summary, Error> {
        if let Some(embedder) = &self.embedder {
            adopt(&mut self.spec, embedder)?;
        }
        self.spec.check()?;
        if matches!(output, Output::Folder(_)) && self.spec.run.shard.is_none() {
            self.spec.run.shard = Shard::from_slurm()?;
            if let Some(shard) = self.spec.run.shard {
                log::info!("shard {shard}, from the SLURM array; ‹shard=0/1› does every part");
            }
        }
        Threads::new(self.spec.run.threads).install(|| self.run_in_pool(catalog, output, progress))?
    }

    fn run_in_pool(
        &self,
        catalog: &Catalog,
        output: &Output,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Summary, Error> {
        log::debug!("threads: {}", rayon::current_num_threads());
        let (inputs, files) = (catalog.inputs(), output.files());
        if let Output::Folder(path) = output {
            folder::prepare(catalog, path)?;
        }
        for path in &files {
            catalog.protect(path)?;
            PendingFile::create(path)?;
        }
        let is_folder = matches!(output, Output::Folder(_));
        let read = Arc::new(self.read_options(catalog, &inputs, is_folder)?);
        let rows = Reader::check(if is_folder { &[] } else { &inputs }, &read)?;
        let embedder = self.load(&inputs)?.cancelled_by(read.cancel.clone());
        let shape = self.shape(&embedder, &read, rows);
        read.check_cancel()?;

        let (mut folder, mut summary) = (None, Summary::default());
        let tasks = match output {
            Output::Folder(path) => {
                folder.insert(Folder::open(path, catalog, &shape)?).tasks(self.spec.run.shard, &mut summary)?
            }
            _ => vec![Task { inputs, path: files.first().cloned(), stamp: None }],
        };
        Embedding { tasks: &tasks, read: &read, embedder: &embedder, shape: &shape, is_folder }
            .run(&mut summary, progress)?;
        summary.device = Some(embedder.device());
        if let Some(folder) = folder {
            folder.finish()?;
            // One part may well lack a band; only the whole input shows a wrong label.
            if summary.parts_written == catalog.partitions().len() {
                Reader::check_bands(&summary.report, &read)?;
            }
        }
        remove_abandoned_files(files.iter().map(PathBuf::as_path));
        Ok(summary)
    }

    fn read_options(&self, catalog: &Catalog, inputs: &[Input], is_folder: bool) -> Result<ReadOptions, Error> {
        let (mut read, model) = (reading::within_limits(&self.spec.read), self.spec.model.model);
        read.model.bands = model.bands().iter().map(|&band| band.to_owned()).collect();
        read.model.errors = model.needs_errors();
        read.model.brightness = model.brightness();
        read.seed = self.spec.model.seed;
        if let Some(hats) = catalog.hats().filter(|_| is_folder) {
            let spatial = hats.spatial_columns(inputs, &read)?;
            read.keep.retain(|name| !spatial.iter().any(|other| other.eq_ignore_ascii_case(name)));
            read.keep.extend(spatial);
        }
        if self.spec.output.wide && read.bands.is_empty() && read.model.bands.is_empty() {
            read.bands = reading::all_bands(catalog, &read, "wide")?;
        }
        read.shard = self.spec.run.shard.filter(|_| !is_folder).map(|shard| shard.0);
        Ok(read)
    }

    fn load(&self, inputs: &[Input]) -> Result<Embedder, Error> {
        let JobSpec { model, run, read, .. } = &self.spec;
        if let Some(embedder) = &self.embedder {
            let reductions = if model.reduction.is_empty() { embedder.reductions() } else { &model.reduction };
            return Ok(lcembed::raw::with_options(embedder, reductions, read.sentinel)?);
        }
        let _span = profile::span("stage", "load the model");
        let mut builder = Embedder::builder(model.model).sentinel(read.sentinel).precision(model.precision);
        let bytes = inputs.iter().map(|input| Some(input.path()?.metadata().ok()?.len())).sum::<Option<u64>>();
        if let Some(bytes) = bytes {
            builder = builder.expected_curves((bytes / CURVE_BYTES) as usize);
        }
        if let Some(pooling) = model.pooling {
            builder = builder.pooling(pooling);
        }
        if !model.reduction.is_empty() {
            builder = builder.reductions(model.reduction.iter().copied());
        }
        if let Some(path) = &model.weights {
            builder = builder.weights(path);
        }
        if let Some(bytes) = model.max_weights_bytes {
            builder = builder.max_weights_bytes(bytes as u64);
        }
        if let Some(device) = run.device {
            builder = builder.device(device);
        }
        if let Some(parallelism) = run.parallelism {
            builder = builder.parallelism(parallelism);
        }
        Ok(builder.build()?)
    }

    /// `rows` are the bands that every object has a row for.
    fn shape(&self, embedder: &Embedder, read: &ReadOptions, rows: Vec<String>) -> TableShape {
        let (model, output) = (embedder.model(), &self.spec.output);
        let mut shape = TableShape::default();
        shape.is_sequence = embedder.pooling() == Pooling::Sequence;
        shape.width = model.dimension() * if shape.is_sequence { 1 } else { embedder.reductions().len() };
        shape.dtype = output.dtype;
        shape.wide_bands = (output.wide && !rows.is_empty()).then_some(rows);
        let mut options = json!(read);
        options["pooling"] = json!(embedder.pooling().name());
        options["reductions"] = embedder.reductions().iter().map(|reduction| reduction.name()).collect();
        options["precision"] = json!(embedder.precision().to_string());
        options["dtype"] = json!(output.dtype);
        options["wide"] = json!(output.wide);
        shape.metadata = BTreeMap::from([
            (folder::MODEL.to_owned(), model.name().to_owned()),
            (folder::WEIGHTS.to_owned(), embedder.weights_sha256().to_owned()),
            (folder::OPTIONS.to_owned(), options.to_string()),
            ("lcembed.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ]);
        shape
    }
}

/// Makes `spec` describe a loaded model. An option at its default asks for nothing.
fn adopt(spec: &mut JobSpec, loaded: &Embedder) -> Result<(), Error> {
    let JobSpec { model, run, .. } = spec;
    let contradictions = [
        ("model", ![Model::default(), loaded.model()].contains(&model.model)),
        ("precision", ![Precision::default(), loaded.precision()].contains(&model.precision)),
        ("pooling", model.pooling.is_some_and(|pooling| pooling != loaded.pooling())),
        ("device", run.device.is_some_and(|device| ![Device::Auto, loaded.device()].contains(&device))),
        ("weights", model.weights.is_some()),
        ("max_weights_bytes", model.max_weights_bytes.is_some()),
        ("parallelism", run.parallelism.is_some()),
    ];
    if let Some((name, _)) = contradictions.into_iter().find(|(_, contradicts)| *contradicts) {
        return Err(Error::SettledByModel { name });
    }
    (model.model, model.precision, model.pooling) = (loaded.model(), loaded.precision(), Some(loaded.pooling()));
    Ok(())
}
