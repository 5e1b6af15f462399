//! A first pass without the embeddings: the bands, the number of objects, and where some of them are.

use std::collections::BTreeSet;
use std::ops::Range;

use lcembed_curves::SplitMix64;
use lcembed_table::first_repeat;
use twox_hash::XxHash64;

use crate::batch::{Id, LastId, Number, Pass, Rows};
use crate::{Control, Error, Report, Source};

/// An object's bands are the bits of a `u64`.
const MAX_BANDS: u32 = u64::BITS;
const SAMPLE_SEED: u64 = 0x6c63_656d_6265_6421;

/// A number has one hash, whether it is stored as an integer or as text.
#[inline]
fn hash(id: Id<'_>) -> u64 {
    match id {
        Id::Integer(id) => SplitMix64::new(SAMPLE_SEED ^ id as u64).next_u64(),
        Id::Text(id) => hash_of_text(id),
    }
}

fn hash_of_text(id: &str) -> u64 {
    as_integer(id).map_or_else(|| XxHash64::oneshot(SAMPLE_SEED, id.as_bytes()), |id| hash(Id::Integer(id)))
}

/// The integer that is written so.
fn as_integer(id: &str) -> Option<i64> {
    id.parse().ok().filter(|&integer| itoa::Buffer::new().format(integer) == id)
}

/// The objects whose ids have the least hashes. So it depends on neither their order nor their files.
pub struct Sample {
    last_hash: u64,
    pub spans: Vec<Range<u64>>,
}

impl Sample {
    pub fn holds(&self, id: &str) -> bool {
        hash_of_text(id) <= self.last_hash
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::Only(&self.spans)
    }
}

/// What the pass looks out for.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// A row that has one of these counts even without an embedding.
    pub numbers: &'a [Number],
    /// The most objects that [`Inventory::sample`] will be asked for.
    pub sample: usize,
    /// The objects whose rows are noted.
    pub ids: &'a [String],
}

#[derive(Default)]
pub struct Inventory {
    /// Sorted. A table without bands has one, with an empty name.
    pub bands: Vec<String>,
    /// Without a column `status`, this includes objects whose embedding turns out to be null.
    pub objects: u64,
    /// The rows of those objects.
    pub rows: u64,
    pub first_id: String,
    /// The rows of the wanted ids, in the table's order.
    pub found: Vec<Range<u64>>,
    /// The objects with the least hashes, in the table's order: each hash, and its rows.
    least: Vec<(u64, Range<u64>)>,
}

/// The object whose rows are being passed.
#[derive(Default)]
struct Current {
    rows: Range<u64>,
    hash: u64,
    is_wanted: bool,
}

impl Inventory {
    pub fn take(table: &Source, wanted: Wanted<'_>, control: Control<'_>) -> Result<Self, Error> {
        let name = || table.name().to_owned();
        let pass = Pass { with_vectors: false, numbers: wanted.numbers, rows: Rows::All };
        let wanted_texts = BTreeSet::from_iter(wanted.ids.iter().map(String::as_str));
        let mut wanted_integers = Vec::from_iter(wanted.ids.iter().filter_map(|id| as_integer(id)));
        wanted_integers.sort_unstable();
        let (mut inventory, mut bands, mut least) = (Self::default(), Vec::<String>::new(), Vec::new());
        let (mut last_id, mut current) = (LastId::default(), Current::default());
        let (mut found, mut is_ascending, mut greatest_hash) = (Vec::new(), true, u64::MAX);
        let mut close = |Current { rows, hash, is_wanted }: Current| {
            if !rows.is_empty() && wanted.sample > 0 && hash <= greatest_hash {
                least.push((hash, rows.clone()));
                if least.len() / 2 > wanted.sample {
                    greatest_hash = last_hash(&least, wanted.sample);
                    least.retain(|(hash, _)| *hash <= greatest_hash);
                }
            }
            if is_wanted {
                found.push(rows);
            }
        };
        table.for_each_row(pass, "counting", control, |row| {
            if !bands.iter().any(|band| band.bytes().eq(row.band.bytes())) {
                if bands.len() == MAX_BANDS as usize {
                    return Err(Error::TooManyBands { table: name(), limit: MAX_BANDS });
                }
                bands.push(row.band.to_owned());
            }
            inventory.rows += 1;
            if last_id.is(row.id) {
                current.rows.end = row.number + 1;
                return Ok(());
            }
            is_ascending &= last_id.is_before(row.id);
            last_id.set(row.id);
            if inventory.objects == 0 {
                inventory.first_id = row.id.owned();
            }
            inventory.objects += 1;
            let is_wanted = match row.id {
                Id::Integer(id) => wanted_integers.binary_search(&id).is_ok(),
                Id::Text(id) => wanted_texts.contains(id),
            };
            let hash = if wanted.sample > 0 { hash(row.id) } else { 0 };
            close(std::mem::replace(&mut current, Current { rows: row.number..row.number + 1, hash, is_wanted }));
            Ok(())
        })?;
        if inventory.objects == 0 {
            return Err(Error::Empty { table: name() });
        }
        close(current);
        if !is_ascending {
            check_objects_are_together(table, pass, control)?;
        }
        bands.sort_unstable();
        Ok(Self { bands, found, least, ..inventory })
    }

    /// `size` objects, or all if there are no more. A smaller sample is part of a larger one.
    pub fn sample(&self, size: usize) -> Sample {
        let last_hash = last_hash(&self.least, size);
        let chosen = self.least.iter().filter(|(hash, _)| *hash <= last_hash).take(size);
        Sample { last_hash, spans: chosen.map(|(_, rows)| rows.clone()).collect() }
    }
}

/// The greatest of the `count` least hashes.
fn last_hash(objects: &[(u64, Range<u64>)], count: usize) -> u64 {
    let mut hashes = Vec::from_iter(objects.iter().map(|(hash, _)| *hash));
    count.min(hashes.len()).checked_sub(1).map_or(0, |last| *hashes.select_nth_unstable(last).1)
}

fn check_objects_are_together(table: &Source, pass: Pass<'_>, control: Control<'_>) -> Result<(), Error> {
    let repeat = first_repeat(|visit| {
        table.for_each_row(pass, "counting", control, |row| {
            Ok(row.id.with_bytes(|id| visit(id, row.number as usize))?)
        })
    })?;
    let Some((_, [row, _])) = repeat else { return Ok(()) };
    Err(Error::Scattered { table: table.name().to_owned(), id: table.ids_at(&[row as u64])?.remove(0) })
}

/// Says how many rows of a table were passed over, if any.
pub fn report_unused(table: &Source, used_rows: u64, report: &mut Report) {
    let (name, rows) = (table.name(), table.rows());
    if used_rows < rows {
        report
            .lines
            .push(format!("left out {} of the {rows} rows of {name}, which have nothing to compare", rows - used_rows));
    }
}
