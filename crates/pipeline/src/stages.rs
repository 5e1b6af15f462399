//! What each step of the [schedule](crate::schedule) does.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use lcembed::raw;
use lcembed_backend::profile;
use lcembed_catalog::Error::{Input as BadInput, Options as BadOptions};
use lcembed_catalog::{Catalog, Chunk, Input, ReadOptions, Reader};
use lcembed_table::Error::Unfit;
use lcembed_table::{Columns, Recipe, Shape, Writer};

use crate::folder::{self, Folder, Part};
use crate::rows::RowMaker;
use crate::schedule::{self, Capacity, Stages};
use crate::{Control, Fault, Progress, Summary, classify, reading};

/// Enough for the library to fill its batches with curves of like length.
const CHUNK_CURVES: usize = 2048;
/// Long embeddings make a chunk shorter, down to a floor that still keeps threads busy.
const CHUNK_FLOATS: usize = 2 << 20;
const LEAST_CHUNK_CURVES: usize = 16;
/// On a GPU a chunk is one batch, which may take this many times the curves.
const GPU_CHUNK_FACTOR: usize = 8;
/// The most rows that a model's sequence has, roughly.
const SEQUENCE_ROWS: usize = 256;
/// What a classifier's messages call a job's rows.
const EMBEDDED: &str = "the embedded input";

/// The parts that a job writes.
pub(crate) enum Target<'a> {
    /// One for all inputs, in a file or with no path in memory.
    Table { inputs: &'a [Input], path: Option<&'a PathBuf> },
    /// One for each of these partitions. A bad input fails only its own.
    Folder { folder: &'a Folder<'a>, catalog: &'a Catalog, partitions: &'a [usize] },
}

/// Writes the parts, and adds what became of them to `summary`.
pub(crate) fn run(
    rows: &RowMaker<'_>,
    recipe: &Recipe,
    target: &Target<'_>,
    summary: &mut Summary,
    control: &Control,
) -> Result<(), Fault> {
    let capacity = Capacity::for_threads(rayon::current_num_threads());
    let parts = match target {
        Target::Table { .. } => 1,
        Target::Folder { partitions, .. } => partitions.len(),
    };
    let read = reading::shared_among(rows.read, parts.min(capacity.parts));
    let done = Mutex::new(Progress { stage: "embedding", fraction: 0.0, count: 0 });
    let job = Running { rows, recipe, target, read, parts, done, control };
    let mut outcome = Ok(());
    schedule::run(&job, parts, capacity, |part| match part {
        Ok(part) => summary.add(part),
        Err(error) if job.is_fatal(&error) => outcome = Err(error),
        Err(failure) => summary.failures.push(failure),
    });
    outcome
}

/// It must not depend on the threads, since a file's row groups end where chunks do.
fn chunk_curves(shape: &Shape) -> usize {
    let floats = shape.width * if shape.is_sequence { SEQUENCE_ROWS } else { 1 };
    (CHUNK_FLOATS / floats).clamp(LEAST_CHUNK_CURVES, CHUNK_CURVES)
}

struct Running<'a> {
    rows: &'a RowMaker<'a>,
    recipe: &'a Recipe,
    target: &'a Target<'a>,
    read: Arc<ReadOptions>,
    parts: usize,
    done: Mutex<Progress<'static>>,
    control: &'a Control,
}

struct PartReader {
    reader: Reader,
    columns: Arc<Columns>,
}

struct PartWriter {
    writer: Writer,
    /// Its place in a folder.
    part: Option<Part>,
    objects: u64,
    summary: Summary,
}

struct Rows {
    batch: RecordBatch,
    objects: usize,
    summary: Summary,
}

impl Stages for Running<'_> {
    type Reader = PartReader;
    type Writer = PartWriter;
    type Chunk = (Chunk, Arc<Columns>);
    type Rows = Rows;
    type Finished = Summary;
    type Error = Fault;

    fn open(&self, index: usize) -> Result<(PartReader, PartWriter), Fault> {
        let _span = profile::span("stage", "group");
        self.read.check_cancel()?;
        let (inputs, path, part) = match *self.target {
            Target::Table { inputs, path } => (inputs, path.cloned(), None),
            Target::Folder { folder, catalog, partitions } => {
                let part = folder.begin(partitions[index])?;
                (catalog.partitions()[partitions[index]].inputs(), Some(part.path().to_owned()), Some(part))
            }
        };
        let reader = Reader::open(inputs, &self.read)?;
        let (columns, objects) = (Arc::new(self.rows.columns(reader.columns())?), reader.objects());
        let of_classes = self.rows.classifier.map(|classifier| classifier.schema(EMBEDDED, columns.schema()));
        let writer = Writer::create(path.as_deref(), of_classes.transpose()?.unwrap_or(columns.schema()))?;
        log::trace!("part {index} is open, with {objects} objects");
        Ok((PartReader { reader, columns }, PartWriter { writer, part, objects, summary: Summary::default() }))
    }

    fn read(&self, PartReader { reader, columns }: &mut PartReader) -> Result<Option<Self::Chunk>, Fault> {
        let _span = profile::span("stage", "read");
        let (curves, views) = (chunk_curves(&self.rows.shape), &self.rows.views);
        let chunk = match views.embedder.and_then(|embedder| Some((embedder, raw::batch_size(embedder)?))) {
            Some((embedder, size)) => {
                reader.next_chunk_filling(GPU_CHUNK_FACTOR * curves, &|points| views.share(embedder, size, points))
            }
            None => reader.next_chunk(curves),
        };
        Ok(chunk?.map(|chunk| (chunk, columns.clone())))
    }

    fn process(&self, (chunk, columns): Self::Chunk) -> Result<Rows, Fault> {
        let (mut batch, mut summary) = self.rows.batch(&chunk, &columns)?;
        if let Some(classifier) = self.rows.classifier {
            let _span = profile::span("stage", "classify");
            classify::check_brightness(classifier, &chunk)?;
            batch = classify::rows(classifier, EMBEDDED, &batch, &mut summary)?;
        }
        Ok(Rows { batch, objects: chunk.objects(), summary })
    }

    fn write(&self, part: &mut PartWriter, rows: Rows) -> Result<(), Fault> {
        let _span = profile::span("stage", "write");
        self.read.check_cancel()?;
        part.writer.write(&rows.batch)?;
        let curves = rows.summary.curves();
        part.summary.add(rows.summary);

        let share = rows.objects as f64 / part.objects.max(1) as f64 / self.parts as f64;
        let mut done = self.done.lock().unwrap_or_else(PoisonError::into_inner);
        *done = Progress { fraction: (done.fraction + share).min(1.0), count: done.count + curves, ..*done };
        self.control.report(*done);
        Ok(())
    }

    fn finish(
        &self,
        reader: PartReader,
        PartWriter { writer, part, mut summary, .. }: PartWriter,
    ) -> Result<Summary, Fault> {
        let _span = profile::span("stage", "write");
        self.read.check_cancel()?;
        let report = reader.reader.finish();
        let recipe = Recipe { reading: folder::reading(&report, &self.read), ..self.recipe.clone() };
        self.rows.classifier.map(|classifier| classify::check_recipe(classifier, &recipe)).transpose()?;
        match self.target {
            Target::Folder { folder, .. } => {
                folder.commit(part.expect("it was begun"), writer, &report, summary.join_fingerprint)?
            }
            Target::Table { .. } => {
                Reader::check_bands(&report, &self.read)?;
                summary.batches = writer.finish(&recipe)?;
            }
        }
        summary.report.add(report);
        Ok(Summary { parts_written: 1, ..summary })
    }

    fn is_fatal(&self, error: &Fault) -> bool {
        let is_of_one_input = matches!(error, Fault::Catalog(BadInput { .. } | BadOptions(_)) | Fault::Table(Unfit(_)));
        !(is_of_one_input && matches!(self.target, Target::Folder { .. }))
    }
}
