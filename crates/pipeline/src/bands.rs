//! The bands of a job, which wide rows and colours need before any row is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use lcembed_catalog::{Catalog, Partition, ReadOptions, Reader};
use lcembed_common::options::spelled;
use lcembed_common::text::printable;
use rayon::prelude::*;

use crate::words::{count, list};
use crate::{Fault, reading};

/// Each band adds columns to the table, and no survey has nearly this many.
pub(crate) const MAX_BANDS: usize = 256;
/// Wide rows are refused if fewer than one object in this many would get an embedding.
const MAX_OBJECTS_PER_WIDE_ROW: u64 = 4;
const CHUNK_CURVES: usize = 1024;
/// Common bands from blue to red.
const BAND_ORDER: [&str; 22] =
    ["U", "u", "B", "g", "BP", "c", "V", "G", "r", "R", "o", "i", "RP", "I", "z", "Z", "y", "Y", "J", "H", "K", "Ks"];

/// The bands that the input has. An object counts for a band if it has enough points there to be embedded.
#[derive(Default)]
pub(crate) struct FoundBands {
    objects_by_band: BTreeMap<String, u64>,
    objects_by_number_of_bands: BTreeMap<usize, u64>,
}

impl FoundBands {
    /// Reads the whole catalogue. A partition that cannot be read is reported later, when it is embedded.
    pub fn read(catalog: &Catalog, read: &ReadOptions, min_points: usize) -> Result<Self, Fault> {
        log::debug!("reading the input once to find its bands; {} would save that", spelled("‹bands›"));
        // One task for each reader: a thread that waits inside a reader may start any other task, and with many tasks
        // that would open too many readers at once.
        let partitions = catalog.partitions();
        let readers = rayon::current_num_threads().min(partitions.len()).max(1);
        let read = reading::shared_among(read, readers);
        let in_partition = |partition| Self::in_partition(partition, &read, min_points).unwrap_or_default();
        let runs = partitions.par_chunks(partitions.len().div_ceil(readers).max(1));
        let found = runs.map(|run| run.iter().map(in_partition).fold(Self::default(), Self::add));
        let found = found.reduce(Self::default, Self::add);
        read.check_cancel()?;
        Ok(found)
    }

    fn in_partition(partition: &Partition, read: &Arc<ReadOptions>, min_points: usize) -> Result<Self, Fault> {
        let (mut found, mut reader) = (Self::default(), Reader::open(partition.inputs(), read)?);
        while found.objects_by_band.len() <= MAX_BANDS
            && let Some(chunk) = reader.next_chunk(CHUNK_CURVES)?
        {
            for curves in Vec::from_iter(chunk.rows()).chunk_by(|a, b| a.object == b.object) {
                let mut bands = 0;
                for (band, row) in curves.iter().filter_map(|row| Some((row.band?, row))) {
                    let has_enough = !row.is_withheld && row.curve.len() >= min_points;
                    *found.objects_by_band.entry(band.to_owned()).or_default() += u64::from(has_enough);
                    bands += usize::from(has_enough);
                }
                *found.objects_by_number_of_bands.entry(bands).or_default() += 1;
            }
        }
        Ok(found)
    }

    fn add(mut self, other: Self) -> Self {
        for (band, objects) in other.objects_by_band {
            *self.objects_by_band.entry(band).or_default() += objects;
        }
        for (bands, objects) in other.objects_by_number_of_bands {
            *self.objects_by_number_of_bands.entry(bands).or_default() += objects;
        }
        self
    }

    /// From blue to red.
    pub fn names(&self) -> Vec<String> {
        blue_to_red(self.objects_by_band.keys().cloned().collect())
    }

    /// A wide row needs every band, so one stray point in another band would leave the whole table without embeddings.
    pub fn check_wide_rows(&self) -> Result<(), Fault> {
        let with_at_least = |bands| self.objects_by_number_of_bands.range(bands..).map(|(_, objects)| objects).sum();
        let (complete, objects): (u64, u64) = (with_at_least(self.objects_by_band.len()), with_at_least(1));
        if complete * MAX_OBJECTS_PER_WIDE_ROW >= objects {
            return Ok(());
        }
        let (mut names, objects_in) = (self.names(), |band: &String| self.objects_by_band[band]);
        let found = list(names.iter().map(|band| format!("{} in {}", count(objects_in(band)), printable(band))));
        let most = names.iter().map(objects_in).max().unwrap_or(0);
        names.retain(|band| objects_in(band) == most || 2 * objects_in(band) > objects);
        Err(Fault::FewWideRows { complete, objects, found, common: printable(&names.join(",")) })
    }
}

/// Unknown bands come last, in the order given.
pub(crate) fn blue_to_red(mut bands: Vec<String>) -> Vec<String> {
    bands.sort_by_key(|band| BAND_ORDER.iter().position(|known| known == band).unwrap_or(usize::MAX));
    bands
}

/// The bands for the colours of a folder whose parts already have the colours of `stored`. Each band has a colour with
/// the next one, so new bands go at the ends, where they change no older column.
pub(crate) fn extended(stored: &[String], bands: &[String]) -> Vec<String> {
    let bluer = bands.iter().position(|band| stored.contains(band)).unwrap_or(0);
    let others = bands[bluer..].iter().filter(|band| !stored.contains(band));
    bands[..bluer].iter().chain(stored).chain(others).cloned().collect()
}
