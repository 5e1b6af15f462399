//! The nearest neighbours of some objects, of all, or of new ones.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use arrow_schema::SchemaRef;
use lcembed_table::Compared;

use crate::batch::Rows;
use crate::inventory::{Inventory, Wanted, report_unused};
use crate::objects::Objects;
use crate::ranking::{self, Entry, Ranking, Sink};
use crate::reader::{Reach, Reader};
use crate::search::{Neighbour, SameRow, Search};
use crate::source::POINTS;
use crate::space::{Purpose, Space};
use crate::{Control, Error, Report, Source, Weights, leak};

/// The memory for the queries that share one pass over the table.
const QUERY_BYTES: usize = 32 << 20;
/// Enough that searching a pass takes longer than reading it, however wide the vectors are.
const LEAST_QUERIES: usize = 1024;

/// Small blocks bring a query's reach down sooner.
const REACHED_BLOCK: usize = 64;

/// Whose neighbours are wanted.
#[derive(Clone, Copy)]
pub enum Queries<'a> {
    /// These objects of the table.
    Ids(&'a [String]),
    /// Every object of the table.
    All,
    /// Every object of another table. They count as new, so an object with the same id may be a neighbour.
    Others(&'a Source),
}

impl<'a> Queries<'a> {
    pub(crate) fn others(self) -> Option<&'a Source> {
        if let Self::Others(others) = self { Some(others) } else { None }
    }

    pub(crate) fn same_row(self) -> SameRow {
        if self.others().is_some() { SameRow::Keep } else { SameRow::Skip }
    }
}

/// The options of a search for neighbours.
#[derive(Clone, Debug)]
pub struct SimilarOptions {
    /// The number of neighbours of each object: 10 by default.
    pub k: usize,
    /// How much each view and column counts.
    pub weights: Weights,
}

impl Default for SimilarOptions {
    fn default() -> Self {
        Self { k: 10, weights: Weights::default() }
    }
}

/// `id`, `neighbour`, `rank`, `distance`, and the neighbour's kept columns.
pub fn neighbour_schema(table: &Source, queries: Queries<'_>) -> SchemaRef {
    ranking::schema(Some(queries.others().unwrap_or(table)), table)
}

/// Gives `sink` the `k` nearest objects of `table` for each query, in the queries' order in their table.
///
/// The table streams past the queries, so it need not fit in memory.
pub fn similar(
    table: &Source,
    queries: Queries<'_>,
    options: &SimilarOptions,
    control: Control<'_>,
    sink: Sink<'_>,
) -> Result<Report, Error> {
    let mut answer = Answer::new(table, queries, options, sink)?;
    let ids = if let Queries::Ids(ids) = queries { ids } else { &[] };
    let leak_sample = match queries {
        _ if !table.has(POINTS) => 0,
        Queries::Ids(_) => leak::QUICK_SAMPLE,
        _ => leak::SAMPLE,
    };
    let wanted = Wanted { sample: leak_sample, ids, ..Wanted::default() };
    let (space, inventory) =
        Space::fit(table, queries.others(), &options.weights, Purpose::Neighbours, wanted, control)?;
    let k = options.k.min(usize::try_from(inventory.objects).unwrap_or(usize::MAX));
    let (sample, mut objects) = (inventory.sample(leak_sample), 0);

    // One pass over the table. The first also gathers the sample that the leak is measured on.
    let mut search = |answer: &mut Answer<'_, '_>, asking: &Objects, expected: u64| {
        let (searched, mut sampled) = (answer.searched, leak::Sampled::new(&sample, &space));
        let mut search = Search::new(asking, k, queries.same_row());
        let is_simple = asking.len() == 1 && asking.shape.bands == 1 && inventory.rows == inventory.objects;
        let limit = f32::INFINITY.to_bits().into();
        let reach = is_simple.then(|| Reach { coordinates: asking.vector(0), limit, always: sample.rows() });
        let mut reader = Reader::new(table, &space, Rows::All, control)?.within(reach.as_ref());
        reader.for_each_block(if is_simple { REACHED_BLOCK } else { asking.shape.block() }, &mut |block, rows| {
            search.offer(block);
            reach.iter().for_each(|reach| reach.limit.store(search.first_limit().to_bits(), Ordering::Relaxed));
            if searched == 0 {
                objects += block.len();
                sampled.take_from(block);
            }
            let done = searched * table.rows() + asking.len() as u64 * rows;
            control.step("searching", done, expected * table.rows())
        })?;
        if searched == 0 {
            objects += reader.far_rows as usize;
            report_unused(table, reader.used_rows, &mut answer.report);
            sampled.check(table, &space, leak_sample, &mut answer.report);
        }
        answer.add(asking, search.finish())
    };
    match queries {
        Queries::Ids(ids) => {
            let asking =
                Reader::new(table, &space, Rows::Unverified(&inventory.found), control)?.next(usize::MAX, None)?;
            let found = HashSet::<String>::from_iter(table.ids_at(&asking.rows)?);
            if let Some(id) = ids.iter().find(|&id| !found.contains(id)) {
                return Err(Error::NoObject {
                    table: table.name().to_owned(),
                    id: id.clone(),
                    example: inventory.first_id,
                });
            }
            search(&mut answer, &asking, asking.len() as u64)?;
        }
        Queries::All => {
            let mut reader = Reader::new(table, &space, Rows::All, control)?;
            answer.ask_each(&mut reader, &space, &mut |answer, asking| search(answer, asking, inventory.objects))?;
        }
        Queries::Others(others) => answer.ask_others(others, &space, control, &mut search)?,
    }
    answer.finish(objects, &space)
}

/// Finds the neighbours of some queries and adds them to the answer. The last argument counts all the queries.
type Find<'a, 'table, 'sink> = &'a mut dyn FnMut(&mut Answer<'table, 'sink>, &Objects, u64) -> Result<(), Error>;

/// The neighbours found so far, and what to say of them.
pub(crate) struct Answer<'a, 'sink> {
    table: &'a Source,
    k: usize,
    ranking: Ranking<'a, 'sink>,
    pub report: Report,
    /// The queries done, and those with fewer than `k` neighbours.
    pub searched: u64,
    short: u64,
}

impl<'a, 'sink> Answer<'a, 'sink> {
    /// Fails if the queries cannot be compared with the table.
    pub fn new(
        table: &'a Source,
        queries: Queries<'a>,
        options: &SimilarOptions,
        sink: Sink<'sink>,
    ) -> Result<Self, Error> {
        if options.k == 0 {
            return Err(Error::Zero("‹k›"));
        }
        let mut report = Report::default();
        if let Some(others) = queries.others() {
            // The amplitude has had one definition in every release.
            let features = options.weights.parts(table)?.iter().any(|part| part.name.starts_with("f_"));
            report.warnings.extend(table.check_comparable(others, Compared { embeddings: true, features })?);
        }
        let ranking = Ranking::new(Some(queries.others().unwrap_or(table)), table, sink);
        Ok(Self { table, k: options.k, ranking, report, searched: 0, short: 0 })
    }

    /// Looks up the ids and kept columns in `labels`, which has the table's rows.
    pub fn labelled_by(mut self, labels: &'a Source, queries: Queries<'a>) -> Self {
        self.ranking = self.ranking.reading(queries.others().unwrap_or(labels), labels);
        self
    }

    pub fn add(&mut self, queries: &Objects, neighbours: Vec<Vec<Neighbour>>) -> Result<(), Error> {
        for (&query, neighbours) in queries.rows.iter().zip(neighbours) {
            self.short += u64::from(neighbours.len() < self.k);
            for (rank, neighbour) in (1..).zip(neighbours) {
                self.ranking.push(Entry { query, row: neighbour.row, rank, distance: neighbour.distance() })?;
            }
        }
        self.searched += queries.len() as u64;
        Ok(())
    }

    /// How many queries are searched for together.
    pub fn queries_at_once(&self, space: &Space) -> usize {
        let ranking_bytes = self.k.min(self.table.rows() as usize).max(1) * size_of::<Neighbour>();
        (QUERY_BYTES / (2 * space.shape().bytes())).max(LEAST_QUERIES).min((QUERY_BYTES / ranking_bytes).max(1))
    }

    fn ask_each(
        &mut self,
        reader: &mut Reader<'_>,
        space: &Space,
        find: &mut dyn FnMut(&mut Self, &Objects) -> Result<(), Error>,
    ) -> Result<(), Error> {
        loop {
            let queries = reader.next(self.queries_at_once(space), None)?;
            if queries.is_empty() {
                return if self.searched > 0 { Ok(()) } else { Err(reader.has_nothing()) };
            }
            find(self, &queries)?;
        }
    }

    /// Asks for the neighbours of every object of another table.
    pub fn ask_others(
        &mut self,
        others: &Source,
        space: &Space,
        control: Control<'_>,
        find: Find<'_, 'a, 'sink>,
    ) -> Result<(), Error> {
        let inventory = Inventory::take(others, Wanted { numbers: &space.numbers, ..Wanted::default() }, control)?;
        // A curve in no named band can only mean the one band that the other side has.
        let is_same_band =
            matches!((&inventory.bands[..], &space.bands[..]), ([a], [b]) if a.is_empty() || b.is_empty());
        let bands = if is_same_band { &inventory.bands } else { &space.bands };
        let unknown = Vec::from_iter(inventory.bands.iter().filter(|band| !bands.contains(band)));
        let (table, query) = (self.table.name().to_owned(), others.name().to_owned());
        if unknown.len() == inventory.bands.len() {
            return Err(Error::OtherBands { table, query, bands: bands.clone(), query_bands: inventory.bands });
        }
        let mut reader = Reader::new(others, space, Rows::All, control)?.with_bands(bands);
        self.ask_each(&mut reader, space, &mut |answer, queries| find(answer, queries, inventory.objects))?;
        report_unused(others, reader.used_rows, &mut self.report);
        if !unknown.is_empty() {
            self.report.warnings.push(format!("{table} lacks the bands {unknown:?} of {query}, which are left out"));
        }
        Ok(())
    }

    /// `objects` counts those of the table.
    pub fn finish(mut self, objects: usize, space: &Space) -> Result<Report, Error> {
        self.ranking.flush()?;
        let Self { mut report, searched, short, k, .. } = self;
        report.lines.push(format!("compared {searched} with {objects} objects, weighing {}", space.describe()));
        if short > 0 {
            report.warnings.push(format!("{short} of {searched} have too few objects in their bands for ‹k={k}›"));
        }
        Ok(report)
    }
}
