//! Reading a catalogue without a model.

use std::collections::BTreeSet;
use std::sync::Arc;

use lcembed_backend::Threads;
use lcembed_catalog::{Catalog, Input, ReadOptions, Reader, Report};

use crate::Error;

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

/// `read`, with its memory in the range that works.
pub(crate) fn within_limits(read: &ReadOptions) -> ReadOptions {
    let mut read = read.clone();
    if read.limits.memory < LEAST_MEMORY {
        log::warn!("‹memory› is {} bytes, so the least, 1M, is used; sizes take K, M or G", read.limits.memory);
        read.limits.memory = LEAST_MEMORY;
    }
    read
}

/// Every band in the catalogue, from blue to red. A partition that cannot be read is reported when it is embedded.
pub(crate) fn all_bands(catalog: &Catalog, read: &ReadOptions, needed_by: &'static str) -> Result<Vec<String>, Error> {
    if catalog.inputs().iter().any(Input::is_stream) {
        return Err(Error::BandsOfStream { needed_by });
    }
    log::debug!("reading the input once to find its bands; ‹bands› would save that");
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
