//! Reading a catalogue without a model.

use std::collections::BTreeSet;
use std::sync::Arc;

use lcembed::Model;
use lcembed_backend::Threads;
use lcembed_catalog::{Catalog, Partition, ReadOptions, Reader, Report};
use lcembed_curves::{Curve, CurveBuf, Window};
use rayon::prelude::*;

use crate::{Error, JobSpec};

/// With less, the sorted runs on disk are so many that their buffers take more than was saved.
pub(crate) const LEAST_MEMORY: usize = 1 << 20;
/// Common bands from blue to red.
const BAND_ORDER: [&str; 22] =
    ["U", "u", "B", "g", "BP", "c", "V", "G", "r", "R", "o", "i", "RP", "I", "z", "Z", "y", "Y", "J", "H", "K", "Ks"];

/// Reads every curve on at most `threads` threads, for the report alone.
pub fn inspect(catalog: &Catalog, read: &ReadOptions, threads: Option<usize>) -> Result<Report, Error> {
    let read = Arc::new(within_limits(read));
    Ok(Threads::new(threads).install(|| Reader::inspect(&catalog.inputs(), &read))??)
}

/// Gives `visit` the id, the band and the curve of each band of each object, cleaned as for `spec`'s model and in time
/// order. Nothing is folded, and no column is kept.
pub fn for_each_curve(
    spec: &JobSpec,
    catalog: &Catalog,
    mut visit: impl FnMut(&str, Option<&str>, Curve<'_>) + Send,
) -> Result<(), Error> {
    const CHUNK_CURVES: usize = 1024;
    let mut read = for_model(&spec.read, spec.model.model);
    (read.fold, read.keep, read.model.optional_errors) = (None, Vec::new(), true);
    let read = Arc::new(read);
    Threads::new(spec.run.threads).install(|| {
        let mut reader = Reader::open(&catalog.inputs(), &read)?;
        while let Some(chunk) = reader.next_chunk(CHUNK_CURVES)? {
            for row in chunk.rows() {
                let (id, sorted) = (chunk.id_text(row.object), CurveBuf::sorted(row.curve));
                let mut give = |band, points: &CurveBuf| {
                    visit(&id, band, points.as_curve().with_brightness(row.curve.brightness()));
                };
                if read.model.bands.is_empty() {
                    give(row.band, &sorted);
                }
                split_bands(sorted.as_curve(), &read.model.bands).for_each(|(band, points)| give(Some(band), &points));
            }
        }
        Ok(())
    })?
}

/// The points of each of a multi-band model's `bands` that `curve` has any in.
pub(crate) fn split_bands<'a>(curve: Curve<'a>, bands: &'a [String]) -> impl Iterator<Item = (&'a str, CurveBuf)> {
    bands.iter().enumerate().filter_map(move |(index, name)| {
        let band = curve.band()?;
        let picks = Window::Picks((0..band.len()).filter(|&row| usize::from(band[row]) == index).collect());
        let (time, value) = (picks.select(curve.time()), picks.select(curve.value()));
        let error = curve.error().map(|error| picks.select(error)).unwrap_or_default();
        (!time.is_empty()).then(|| (name.as_str(), CurveBuf { time, value, error, band: Vec::new() }))
    })
}

/// `read`, with its memory in the range that works.
fn within_limits(read: &ReadOptions) -> ReadOptions {
    let mut read = read.clone();
    if read.limits.memory < LEAST_MEMORY {
        log::warn!("‹memory› is {} bytes, so the least, 1M, is used; sizes take K, M or G", read.limits.memory);
        read.limits.memory = LEAST_MEMORY;
    }
    read
}

/// `read`, with what `model` asks of its curves.
pub(crate) fn for_model(read: &ReadOptions, model: Model) -> ReadOptions {
    let mut read = within_limits(read);
    read.model.bands = model.bands().iter().map(|&band| band.to_owned()).collect();
    read.model.errors = model.needs_errors();
    read.model.brightness = model.brightness();
    read
}

/// `read`, for one of `readers` that share its memory.
pub(crate) fn shared_among(read: &ReadOptions, readers: usize) -> Arc<ReadOptions> {
    let mut read = read.clone();
    read.limits.memory = (read.limits.memory / readers.max(1)).max(LEAST_MEMORY);
    Arc::new(read)
}

/// Every band in the catalogue, from blue to red. A partition that cannot be read is reported when it is embedded.
pub(crate) fn all_bands(catalog: &Catalog, read: &ReadOptions) -> Result<Vec<String>, Error> {
    log::debug!("reading the input once to find its bands; ‹bands› would save that");
    // A few long runs of partitions, since a thread that waits within a reader may start any other task.
    let partitions = catalog.partitions();
    let readers = rayon::current_num_threads().min(partitions.len()).max(1);
    let read = shared_among(read, readers);
    let bands_of = |partition: &Partition| {
        let report = Reader::inspect(partition.inputs(), &read).unwrap_or_default();
        let labels = report.bands.keys().filter(|label| *label != "none");
        Vec::from_iter(labels.map(|label| report.band_names.get(label).unwrap_or(label).clone()))
    };
    let runs = partitions.par_chunks(partitions.len().div_ceil(readers).max(1));
    let bands: BTreeSet<String> = runs.flat_map_iter(|run| run.iter().flat_map(bands_of)).collect();
    read.check_cancel()?;
    Ok(blue_to_red(Vec::from_iter(bands)))
}

/// Unknown bands come last, in the order given.
pub(crate) fn blue_to_red(mut bands: Vec<String>) -> Vec<String> {
    bands.sort_by_key(|band| BAND_ORDER.iter().position(|known| known == band).unwrap_or(usize::MAX));
    bands
}
