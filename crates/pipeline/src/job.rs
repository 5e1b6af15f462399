//! A job's options, and everything that is settled before the first curve is read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lcembed::{Device, Embedder, Model, Parallelism, Pooling, Precision, Reduction, profile};
use lcembed_catalog::{
    Catalog, Dtype, Input, PendingFile, ReadOptions, Reader, Shard, TableShape, Writer, remove_abandoned_files,
};
use serde_json::json;

use crate::folder::{self, Folder};
use crate::stream::{Stream, Task};
use crate::{Error, Progress, Summary, options_error};

/// About how many bytes a curve takes in a file, to guess the size of a job.
const CURVE_BYTES: u64 = 700;
/// Common bands from blue to red: the order of `wide` when the user gives none.
const BAND_ORDER: [&str; 22] =
    ["U", "u", "B", "g", "BP", "c", "V", "G", "r", "R", "o", "i", "RP", "I", "z", "Z", "y", "Y", "J", "H", "K", "Ks"];

/// Where the embeddings go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Output {
    /// One Parquet or `.npy` file. An object's rows are merged across all inputs.
    File(PathBuf),
    /// One Parquet file for each input partition, which a rerun does not repeat.
    Folder(PathBuf),
    /// Record batches, in [`Summary::batches`].
    Memory,
}

impl Output {
    /// A file if the name ends as one of ours does, else a folder.
    pub fn from_path(path: &Path) -> Result<Self, Error> {
        let name = path.to_string_lossy();
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let other_tables = ["csv", "tsv", "txt", "ecsv", "json", "fits", "h5", "hdf5", "npz", "arrow", "feather", "gz"];
        if name.contains("://") || name == "-" {
            Err(options_error(format!("cannot write to `{name}`; name a local file or folder")))
        } else if name.ends_with(std::path::is_separator) {
            Ok(Self::Folder(path.to_owned()))
        } else if ["parquet", "parq", "pq", "npy"].contains(&ending.as_str()) {
            Ok(Self::File(path.to_owned()))
        } else if other_tables.contains(&ending.as_str()) && !path.is_dir() {
            Err(options_error(format!(
                "cannot write .{ending}; end the output with .parquet or .npy, or with / for a folder"
            )))
        } else {
            Ok(Self::Folder(path.to_owned()))
        }
    }
}

/// Embeds every light curve of a catalogue.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Job {
    /// How to read the curves. Its `cancel` flag stops the job.
    pub read: ReadOptions,
    pub model: Model,
    /// `model`, already loaded. It then decides the pooling, the reductions, the weights and how it runs.
    pub embedder: Option<Embedder>,
    /// `None`, like no reductions, is the model's default.
    pub pooling: Option<Pooling>,
    pub reductions: Vec<Reduction>,
    pub weights: Option<PathBuf>,
    pub max_weights_bytes: Option<u64>,
    pub precision: Precision,
    pub device: Option<Device>,
    /// The most threads to keep busy, reading and writing included.
    pub threads: Option<usize>,
    pub parallelism: Option<Parallelism>,
    pub dtype: Dtype,
    /// One row per object, with its bands' embeddings joined.
    pub wide: bool,
    /// A share of a folder's parts, or of a file's objects.
    pub shard: Option<Shard>,
}

impl Job {
    /// Runs the job on threads of its own. `progress` is called from those.
    pub fn run(
        &self,
        catalog: &Catalog,
        output: &Output,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Summary, Error> {
        let threads = self.threads.filter(|threads| *threads > 0).unwrap_or_else(lcembed::default_threads);
        log::debug!("threads: {threads}");
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("lcembed-{index}"));
        let pool = pool.build().map_err(|error| Error::Threads(error.to_string()))?;
        pool.install(|| self.run_in_pool(catalog, output, progress))
    }

    fn run_in_pool(
        &self,
        catalog: &Catalog,
        output: &Output,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Summary, Error> {
        let inputs = catalog.inputs();
        let mut files = Vec::new();
        match output {
            Output::File(path) => files.extend([Some(path.clone()), Writer::id_table(path)].into_iter().flatten()),
            Output::Folder(path) => folder::prepare(catalog, path)?,
            Output::Memory => {}
        }
        for path in &files {
            catalog.protect(path)?;
            PendingFile::create(path)?;
        }
        let is_folder = matches!(output, Output::Folder(_));
        let read = Arc::new(self.read_options(catalog, &inputs, is_folder)?);
        let rows = Reader::check(if is_folder { &[] } else { &inputs }, &read)?;
        let embedder = self.load(&inputs)?.cancelled_by(read.cancel.clone());
        let shape = self.shape(&embedder, &read, rows)?;
        read.check_cancel()?;

        let (mut folder, mut summary) = (None, Summary::default());
        let tasks = match output {
            Output::Folder(path) => {
                folder.insert(Folder::open(path, catalog, &shape)?).tasks(self.shard, &mut summary)?
            }
            _ => vec![Task { inputs, path: files.first().cloned(), stamp: None }],
        };
        let stream = Stream { tasks: &tasks, read: &read, embedder: &embedder, shape: &shape, is_folder, progress };
        let mut summary = stream.run(summary)?;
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
        let mut read = self.read.clone();
        read.model.bands = self.model.bands().iter().map(|&band| band.to_owned()).collect();
        read.model.errors = self.model.needs_errors();
        read.model.brightness = self.model.brightness();
        if let Some(hats) = catalog.hats().filter(|_| is_folder) {
            let spatial = hats.spatial_columns(inputs, &read)?;
            read.keep.retain(|name| !spatial.iter().any(|other| other.eq_ignore_ascii_case(name)));
            read.keep.extend(spatial);
        }
        if self.wide && read.bands.is_empty() && read.model.bands.is_empty() {
            read.bands = all_bands(catalog, &read)?;
        }
        read.shard = self.shard.filter(|_| !is_folder);
        Ok(read)
    }

    fn load(&self, inputs: &[Input]) -> Result<Embedder, Error> {
        match &self.embedder {
            Some(embedder) if embedder.model() == self.model => return Ok(embedder.clone()),
            Some(embedder) => return Err(options_error(format!("{} is loaded, not {}", embedder.model(), self.model))),
            None => {}
        }
        let _span = profile::span("stage", "load the model");
        let mut builder = Embedder::builder(self.model).sentinel(self.read.sentinel).precision(self.precision);
        let bytes = inputs.iter().map(|input| Some(input.path()?.metadata().ok()?.len())).sum::<Option<u64>>();
        if let Some(bytes) = bytes {
            builder = builder.expected_curves((bytes / CURVE_BYTES) as usize);
        }
        if let Some(pooling) = self.pooling {
            builder = builder.pooling(pooling);
        }
        if !self.reductions.is_empty() {
            builder = builder.reductions(self.reductions.iter().copied());
        }
        if let Some(path) = &self.weights {
            builder = builder.weights(path);
        }
        if let Some(bytes) = self.max_weights_bytes {
            builder = builder.max_weights_bytes(bytes);
        }
        if let Some(device) = self.device {
            builder = builder.device(device);
        }
        if let Some(parallelism) = self.parallelism {
            builder = builder.parallelism(parallelism);
        }
        Ok(builder.build()?)
    }

    /// `rows` are the bands that every object has a row for.
    fn shape(&self, embedder: &Embedder, read: &ReadOptions, rows: Vec<String>) -> Result<TableShape, Error> {
        let mut shape = TableShape::default();
        shape.is_sequence = embedder.pooling() == Pooling::Sequence;
        if shape.is_sequence && self.wide {
            return Err(options_error(
                "sequences differ in length, so --wide cannot join them; choose another --pooling",
            ));
        }
        shape.width = self.model.dimension() * if shape.is_sequence { 1 } else { embedder.reductions().len() };
        shape.dtype = self.dtype;
        shape.wide_bands = (self.wide && !rows.is_empty()).then_some(rows);
        let mut options = json!(read);
        options["pooling"] = json!(embedder.pooling().name());
        options["reductions"] = embedder.reductions().iter().map(|reduction| reduction.name()).collect();
        options["precision"] = json!(embedder.precision().to_string());
        options["dtype"] = json!(self.dtype);
        options["wide"] = json!(self.wide);
        shape.metadata = BTreeMap::from([
            (folder::MODEL.to_owned(), self.model.name().to_owned()),
            (folder::WEIGHTS.to_owned(), embedder.weights_sha256().to_owned()),
            (folder::OPTIONS.to_owned(), options.to_string()),
            ("lcembed.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ]);
        Ok(shape)
    }
}

/// Every band in the catalogue. A partition that cannot be read is reported later, when it is embedded.
fn all_bands(catalog: &Catalog, read: &ReadOptions) -> Result<Vec<String>, Error> {
    if catalog.inputs().iter().any(Input::is_stream) {
        return Err(options_error("a stream is read only once, so one row per object needs the list of bands"));
    }
    log::debug!("reading the input once to find its bands; --bands would save that");
    let (read, mut bands) = (Arc::new(read.clone()), BTreeSet::new());
    for partition in catalog.partitions() {
        let report = Reader::inspect(partition.inputs(), &read).unwrap_or_default();
        let labels = report.bands.keys().filter(|label| *label != "none");
        bands.extend(labels.map(|label| report.band_names.get(label).unwrap_or(label).clone()));
        read.check_cancel()?;
    }
    let mut bands = Vec::from_iter(bands);
    bands.sort_by_key(|band| BAND_ORDER.iter().position(|known| known == band).unwrap_or(usize::MAX));
    Ok(bands)
}
