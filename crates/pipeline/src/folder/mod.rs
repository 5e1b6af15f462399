//! A job's output folder: which parts are still to write, and what must hold before one appears.

mod presets;
mod share;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::StringArray;
use lcembed_catalog::{Catalog, Error as CatalogError, Hats, InputFault, Partition, ReadOptions, Reader, Report};
use lcembed_table::{Error as TableError, HatsIndex, Origin, PartInput, Recipe, Writer};
pub(crate) use presets::reading;
use rayon::prelude::*;
pub(crate) use share::Share;

use crate::Fault;
use crate::join::{Join, fingerprint_text};

/// The inputs of this many finished parts are checked at the same time, since a server is slow to answer.
const CHECKED_AT_ONCE: usize = 16;

/// Makes sure that the folder can be written, before any work is done.
pub(crate) fn prepare(catalog: &Catalog, path: &Path) -> Result<(), Fault> {
    catalog.protect(path)?;
    if let Some(stream) = catalog.partitions().iter().flat_map(Partition::inputs).find(|input| !input.is_resumable()) {
        return Err(Fault::StreamToFolder { input: stream.name().to_owned() });
    }
    Ok(lcembed_table::Folder::prepare(path)?)
}

pub(crate) struct Folder<'a> {
    stored: lcembed_table::Folder,
    catalog: &'a Catalog,
    read: Arc<ReadOptions>,
    join: Option<&'a Join>,
    /// The fingerprint of the whole joined table.
    join_fingerprint: Option<String>,
    hats: Option<HatsIndex>,
    /// Whether some input is known to have a band that was asked for.
    has_wanted_band: AtomicBool,
    warnings: Vec<String>,
}

/// The state of some of a folder's parts.
#[derive(Default)]
pub(crate) struct Todo {
    /// The partitions whose parts are missing, or out of date with the joined table.
    pub partitions: Vec<usize>,
    pub finished: usize,
    /// The parts that are damaged, or whose inputs have changed or are gone.
    pub failures: Vec<Fault>,
}

/// A part that is being written.
pub(crate) struct Part {
    index: usize,
    path: PathBuf,
    /// The state of its input before that was read.
    stamp: String,
}

impl Part {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn part_input(partition: &Partition, is_hats: bool) -> PartInput {
    let (name, segments, stem) = (partition.name().to_owned(), partition.segments(), partition.stem().to_owned());
    PartInput { name, segments, stem, pixel: partition.pixel().filter(|_| is_hats).map(str::to_owned) }
}

fn hats_index(hats: &Hats) -> Result<HatsIndex, Fault> {
    Ok(HatsIndex {
        collection: hats.property("obs_collection").unwrap_or("catalogue").to_owned(),
        ra: hats.property("hats_col_ra")?.to_owned(),
        dec: hats.property("hats_col_dec")?.to_owned(),
        healpix: hats.healpix_column().to_owned(),
        healpix_order: hats.property("hats_col_healpix_order").unwrap_or("29").to_owned(),
    })
}

impl<'a> Folder<'a> {
    /// Fails unless the folder is free or this job's.
    pub fn open(
        path: &Path,
        catalog: &'a Catalog,
        recipe: &Recipe,
        read: &Arc<ReadOptions>,
        join: Option<&'a Join>,
        separate_files: bool,
    ) -> Result<Self, Fault> {
        let hats = catalog.hats().map(hats_index).transpose()?;
        let inputs: Vec<_> = catalog.partitions().iter().map(|input| part_input(input, hats.is_some())).collect();
        let recipe = Recipe { reading: presets::possible(read), ..recipe.clone() };
        // An object catalogue has each object in one pixel, so it needs no check for split curves.
        let is_of_objects = |hats: &Hats| hats.property("dataproduct_type").is_ok_and(|kind| kind == "object");
        let separate_files = separate_files || catalog.hats().is_some_and(is_of_objects);
        let mut warnings = Vec::from_iter(presets::check_unrecorded(path, catalog.partitions(), read)?);
        let stored = lcembed_table::Folder::open(path, &recipe, &inputs, separate_files);
        let stored = stored.map_err(|error| presets::explain(error, read))?;
        warnings.extend_from_slice(stored.warnings());
        let has_wanted_band = AtomicBool::new(read.bands.is_empty() && read.model.bands.is_empty());
        let join_fingerprint = recipe.options.join;
        Ok(Self { stored, catalog, read: read.clone(), join, join_fingerprint, hats, has_wanted_band, warnings })
    }

    /// Problems with the folder that do not stop the job.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Looks at the parts of these partitions.
    pub fn todo(&self, own: Vec<usize>) -> Result<Todo, Fault> {
        let partitions = self.catalog.partitions();
        let mut checked = Vec::new();
        for some in own.chunks(CHECKED_AT_ONCE.max(rayon::current_num_threads())) {
            some.iter().filter(|&&index| self.stored.had_part(index)).for_each(|&index| partitions[index].will_open());
            checked.par_extend(some.par_iter().map(|&index| self.check(index)));
        }
        self.read.check_cancel()?;
        let mut todo = Todo::default();
        for (index, outcome) in own.into_iter().zip(checked) {
            match outcome {
                Ok(false) => todo.partitions.push(index),
                Ok(true) => todo.finished += 1,
                Err(error @ Fault::Table(TableError::OtherJob { .. } | TableError::NewerFormat { .. })) => {
                    return Err(error);
                }
                Err(failure) => todo.failures.push(failure),
            }
        }
        Ok(todo)
    }

    /// Whether the part is there and up to date.
    fn check(&self, index: usize) -> Result<bool, Fault> {
        self.read.check_cancel()?;
        let finished = self.stored.finished(index).map_err(|error| presets::explain(error, &self.read))?;
        let Some((recipe, origin)) = finished else { return Ok(false) };
        let partition = &self.catalog.partitions()[index];
        let is_same = origin.stamp == partition.stamp()?
            || origin.fingerprint.is_some() && origin.fingerprint == partition.fingerprint()?;
        if !is_same {
            return Err(Fault::InputChanged { input: partition.name().to_owned(), part: self.stored.part(index) });
        }
        if let Some(join) = self.join.filter(|_| recipe.options.join != self.join_fingerprint) {
            let mut sum = 0u64;
            let add = |ids: &StringArray| {
                sum = sum.wrapping_add(join.fingerprint_of(ids.iter().map(|id| join.row(id?))));
            };
            self.stored.for_ids(index, add)?;
            return Ok(origin.join_fingerprint == Some(fingerprint_text(sum)));
        }
        Ok(true)
    }

    /// To be called before the partition is read.
    pub fn begin(&self, index: usize) -> Result<Part, Fault> {
        let stamp = self.catalog.partitions()[index].stamp()?;
        Ok(Part { index, path: self.stored.begin(index)?, stamp })
    }

    /// Gives a part its name. `report` says what was read for it, and `joined` is the fingerprint of its joined values.
    pub fn commit(&self, part: Part, writer: Writer, report: &Report, joined: u64) -> Result<(), Fault> {
        self.check_bands(part.index, report)?;
        let partition = &self.catalog.partitions()[part.index];
        // Hash first and compare the stamp afterwards, so that the hash is of the same bytes that were embedded.
        let fingerprint = partition.fingerprint()?;
        if partition.stamp()? != part.stamp {
            let (file, problem) =
                (partition.name().to_owned(), "it changed while being read; run again once it is complete");
            return Err(CatalogError::Input {
                file,
                place: None,
                kind: InputFault::Changed,
                problem: problem.to_owned(),
            }
            .into());
        }
        let origin =
            Origin { stamp: part.stamp, fingerprint, join_fingerprint: self.join.map(|_| fingerprint_text(joined)) };
        Ok(self.stored.commit(part.index, writer, reading(report, &self.read), origin)?)
    }

    /// One input may lack the listed bands, for example if each band has its own file. So before such a part is written,
    /// the other inputs, of any shard, are read until one has a listed band.
    fn check_bands(&self, index: usize, report: &Report) -> Result<(), Fault> {
        let is_wanted = |report: &Report| report.observations() > report.other_bands.values().sum();
        let mut mismatch = Reader::check_bands(report, &self.read).err();
        let partitions = self.catalog.partitions();
        let mut others = partitions[index + 1..].iter().chain(&partitions[..index]);
        let mut is_found = is_wanted(report);
        while !is_found && !self.has_wanted_band.load(Ordering::Relaxed) {
            self.read.check_cancel()?;
            let Some(other) = others.next() else {
                match mismatch {
                    Some(error) => return Err(Fault::NoBand(error)),
                    None => break,
                }
            };
            log::debug!("looking for the bands in {}", other.name());
            // An input that cannot be read is reported by its own shard.
            match Reader::inspect(other.inputs(), &self.read) {
                Ok(report) => is_found = is_wanted(&report),
                Err(error @ CatalogError::Options(_)) => _ = mismatch.get_or_insert(error),
                Err(_) => {}
            }
        }
        self.has_wanted_band.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// If every part is there, checks them and makes them one table. `is_alone` says that there are no other shards.
    pub fn finish(&self, is_alone: bool) -> Result<(), Fault> {
        self.stored.finish(is_alone, self.hats.as_ref()).map_err(|error| presets::explain(error, &self.read))
    }
}
