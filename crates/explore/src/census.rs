//! A first pass without the embeddings: the bands, the number of objects, and which of them a sample holds.

use std::collections::BTreeSet;

use lcembed_table::RepeatFinder;
use twox_hash::XxHash64;

use crate::{Control, Error, Report, Source};

/// An object's bands are the bits of a `u64`.
const MAX_BANDS: u32 = u64::BITS;
const SAMPLE_SEED: u64 = 0x6c63_656d_6265_6421;

fn lot(id: &str) -> u64 {
    XxHash64::oneshot(SAMPLE_SEED, id.as_bytes())
}

/// The objects whose ids have the least hashes. So it depends on neither their order nor their files.
#[derive(Clone, Copy)]
pub struct Sample {
    last_lot: u64,
}

impl Sample {
    pub fn holds(self, id: &str) -> bool {
        lot(id) <= self.last_lot
    }
}

pub struct Census {
    /// Sorted. A table without bands has one, with an empty name.
    pub bands: Vec<String>,
    /// Those with an embedding.
    pub objects: u64,
    pub first_id: String,
    /// The least hashes, in order.
    lots: Vec<u64>,
}

impl Census {
    /// `largest_sample` is the most objects that [`sample`](Self::sample) will be asked for.
    pub fn take(table: &Source, largest_sample: usize, control: Control<'_>) -> Result<Self, Error> {
        let name = || table.name().to_owned();
        let (mut bands, mut lots) = (BTreeSet::new(), BTreeSet::new());
        let (mut objects, mut first_id, mut last_lot) = (0, None, None);
        let (room, mut repeats) = (largest_sample.max(1), RepeatFinder::default());
        table.for_each_row(false, &[], "counting", control, &mut |row| {
            if !bands.contains(row.band) {
                bands.insert(row.band.to_owned());
            }
            if bands.len() > MAX_BANDS as usize {
                return Err(Error::TooManyBands { table: name(), limit: MAX_BANDS });
            }
            let lot = lot(row.id);
            if last_lot.replace(lot) == Some(lot) {
                return Ok(());
            }
            objects += 1;
            repeats.add(RepeatFinder::hash(row.id.as_bytes()))?;
            first_id.get_or_insert_with(|| row.id.to_owned());
            if lots.len() == room && lots.last().is_some_and(|&last| lot > last) {
                return Ok(());
            }
            lots.insert(lot);
            if lots.len() > room {
                lots.pop_last();
            }
            Ok(())
        })?;
        if let Some(mut suspects) = repeats.finish()? {
            let (mut object, mut last_id) = (0, String::new());
            table.for_each_row(false, &[], "counting", control, &mut |row| {
                object += usize::from(row.id != last_id);
                row.id.clone_into(&mut last_id);
                let earlier = suspects.earlier_place(row.id.as_bytes(), object);
                earlier.map_or(Ok(()), |_| Err(Error::Scattered { table: name(), id: row.id.to_owned() }))
            })?;
        }
        let first_id = first_id.ok_or_else(|| Error::Empty { table: name() })?;
        Ok(Self { bands: Vec::from_iter(bands), objects, first_id, lots: Vec::from_iter(lots) })
    }

    /// `size` objects, or all if there are no more. A smaller sample is part of a larger one.
    pub fn sample(&self, size: usize) -> Sample {
        Sample { last_lot: self.lots[size.clamp(1, self.lots.len()) - 1] }
    }
}

/// Says how many rows of a table were passed over, if any.
pub fn report_unused(table: &Source, used_rows: u64, report: &mut Report) {
    let (name, rows) = (table.name(), table.rows());
    if used_rows < rows {
        report
            .lines
            .push(format!("left out {} of the {rows} rows of {name}, for want of an embedding", rows - used_rows));
    }
}
