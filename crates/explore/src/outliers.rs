//! Objects in the order of their distance to their neighbours in a fixed sample.

use arrow_schema::SchemaRef;

use crate::batch::Rows;
use crate::inventory::{Wanted, report_unused};
use crate::objects::Objects;
use crate::ranking::{self, Entry, Ranking, Sink};
use crate::reader::Reader;
use crate::search::{Candidates, Neighbour, SameRow};
use crate::sorter::Sorter;
use crate::space::{Purpose, Space};
use crate::{Control, Error, Report, Source, Weights};

/// The most neighbours that are held at a time.
const HELD_NEIGHBOURS: usize = 1 << 18;

/// The options of a search for outliers.
#[derive(Clone, Debug)]
pub struct OutlierOptions {
    /// Objects are ranked by the distance to this neighbour: the 50th by default.
    pub k: usize,
    /// The maximum number of objects that the others are measured against: 10,000 by default.
    pub sample: usize,
    /// How much each view and column counts.
    pub weights: Weights,
}

impl Default for OutlierOptions {
    fn default() -> Self {
        Self { k: 50, sample: 10_000, weights: Weights::default() }
    }
}

/// `id`, `rank`, `distance` and the kept columns.
pub fn outlier_schema(table: &Source) -> SchemaRef {
    ranking::schema(None, table)
}

/// Each object's distance to its `k`th neighbour in `reference`, or its furthest. `None` if no band is shared.
pub(crate) fn strangeness(objects: &Objects, reference: &Candidates, k: usize) -> Vec<Option<f32>> {
    let neighbours = reference.nearest(objects, k, SameRow::Skip);
    neighbours.iter().map(|neighbours| neighbours.last().map(Neighbour::distance)).collect()
}

/// In a small table, the `k`th neighbour would be on its far side, where the distance says little of an object.
pub(crate) fn usable_k(k: usize, reference: &Candidates) -> usize {
    k.min(reference.objects.len() / 2).max(1)
}

/// Gives `sink` every object of `table`, the strangest first.
pub fn outliers(
    table: &Source,
    options: &OutlierOptions,
    control: Control<'_>,
    sink: Sink<'_>,
) -> Result<Report, Error> {
    if options.k == 0 || options.sample == 0 {
        return Err(Error::Zero(if options.k == 0 { "‹k›" } else { "‹sample›" }));
    }
    let wanted = Wanted { sample: options.sample, ..Wanted::default() };
    let (space, inventory) = Space::fit(table, None, &options.weights, Purpose::Outliers, wanted, control)?;
    let sample = inventory.sample(options.sample);
    let reference = Candidates::new(Reader::new(table, &space, sample.rows(), control)?.rest()?);
    let k = usable_k(options.k, &reference);

    let (mut sorter, mut ranked, mut alone) = (Sorter::default(), 0, 0);
    let mut reader = Reader::new(table, &space, Rows::All, control)?;
    reader.for_each_block(space.shape().block().min(HELD_NEIGHBOURS.div_ceil(k)), &mut |block, rows| {
        for (&row, distance) in block.rows.iter().zip(strangeness(block, &reference, k)) {
            match distance {
                Some(distance) => sorter.push(row, distance).map_err(Error::Spill)?,
                None => alone += 1,
            }
        }
        control.step("measuring", rows, table.rows())
    })?;

    let mut ranking = Ranking::new(None, table, sink);
    for entry in sorter.sorted().map_err(Error::Spill)? {
        let entry = entry.map_err(Error::Spill)?;
        ranked += 1;
        ranking.push(Entry { query: entry.row, row: entry.row, rank: ranked, distance: entry.distance() })?;
        control.check()?;
    }
    ranking.flush()?;

    let mut report = Report::default();
    report_unused(table, reader.used_rows, &mut report);
    let is_sample = inventory.objects > options.sample as u64;
    let among = if is_sample { format!(" in a sample of {}", reference.objects.len()) } else { String::new() };
    report.lines.push(format!(
        "ranked {ranked} objects by the distance to neighbour {k}{among}, weighing {}",
        space.describe()
    ));
    if alone > 0 {
        report.warnings.push(format!("{alone} could not be ranked: no other object{among} has any of their bands"));
    }
    Ok(report)
}
