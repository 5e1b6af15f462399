//! The nearest neighbours of some objects, of all, or of new ones.

use std::collections::BTreeSet;

use arrow_schema::SchemaRef;
use lcembed_table::Compared;

use crate::census::{Census, report_unused};
use crate::objects::Objects;
use crate::ranking::{self, Ranking, Sink};
use crate::reader::Reader;
use crate::search::{self, Neighbour, SameId, Search};
use crate::space::{Purpose, Space};
use crate::{Control, Error, Report, Source, Weights, leak};

/// The memory for the queries that share one pass over the table.
const QUERY_BYTES: usize = 32 << 20;
/// Enough that searching a pass takes longer than reading it, however wide the vectors are.
const LEAST_QUERIES: usize = 1024;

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

/// `id`, `neighbour`, `rank` and `distance`.
pub fn neighbour_schema(table: &Source, queries: Queries<'_>) -> SchemaRef {
    let asking = if let Queries::Others(others) = queries { others } else { table };
    ranking::schema(&[("id", asking.id_type()), ("neighbour", table.id_type())])
}

/// Gives `sink` the `k` nearest objects of `table` for each query, in the queries' order in their table.
pub fn similar(
    table: &Source,
    queries: Queries<'_>,
    options: &SimilarOptions,
    control: Control<'_>,
    sink: Sink<'_>,
) -> Result<Report, Error> {
    if options.k == 0 {
        return Err(Error::Zero("‹k›"));
    }
    let mut report = Report::default();
    if let Queries::Others(others) = queries {
        // Of the features, only the amplitude counts by default.
        let features = options.weights.parts(table)?.iter().any(|part| part.name.starts_with("f_"));
        report.warnings.extend(table.check_comparable(others, Compared { embeddings: true, features })?);
    }
    let census = Census::take(table, leak::SAMPLE, control)?;
    let space = Space::fit(table, &census, &options.weights, Purpose::Neighbours, control)?;
    let k = options.k.min(usize::try_from(census.objects).unwrap_or(usize::MAX));
    let mut job = Job {
        table,
        census: &census,
        space: &space,
        k,
        same_id: if matches!(queries, Queries::Others(_)) { SameId::Keep } else { SameId::Skip },
        control,
        ranking: Ranking::new(neighbour_schema(table, queries), sink),
        report,
        expected: census.objects,
        searched: 0,
        short: 0,
    };
    match queries {
        Queries::All => job.search_each(&mut Reader::new(table, &space, control)?)?,
        Queries::Ids(ids) => job.search_ids(ids)?,
        Queries::Others(others) => job.search_others(others)?,
    }
    job.ranking.flush()?;
    let Job { mut report, searched, short, .. } = job;
    let (objects, weights) = (census.objects, space.describe());
    report.lines.push(format!("compared {searched} with {objects} objects, weighing {weights}"));
    if short > 0 {
        report
            .warnings
            .push(format!("{short} of {searched} have too few objects in their bands for ‹k={}›", options.k));
    }
    Ok(report)
}

struct Job<'a, 'sink> {
    table: &'a Source,
    census: &'a Census,
    space: &'a Space,
    k: usize,
    same_id: SameId,
    control: Control<'a>,
    ranking: Ranking<'sink, 2>,
    report: Report,
    /// The queries in all, those done, and those with fewer than `k` neighbours.
    expected: u64,
    searched: u64,
    short: u64,
}

impl Job<'_, '_> {
    fn search_ids(&mut self, ids: &[String]) -> Result<(), Error> {
        let wanted = BTreeSet::from_iter(ids.iter().map(String::as_str));
        let is_wanted = |id: &str| wanted.contains(id);
        let mut reader = Reader::new(self.table, self.space, self.control)?.only(&is_wanted);
        let queries = reader.next(usize::MAX, Some("reading"))?;
        let (table, mut missing) = (self.table.name().to_owned(), wanted.clone());
        if let Some(id) = queries.ids.iter().find(|&id| !missing.remove(&**id)) {
            return Err(Error::Scattered { table, id: id.to_string() });
        }
        if let Some(id) = missing.first() {
            return Err(Error::NoObject { table, id: id.to_string(), example: self.census.first_id.clone() });
        }
        self.expected = queries.len() as u64;
        self.search(&queries)
    }

    fn search_others(&mut self, others: &Source) -> Result<(), Error> {
        let census = Census::take(others, 0, self.control)?;
        // A curve in no named band can only mean the one band that the other side has.
        let is_same_band =
            matches!((&census.bands[..], &self.space.bands[..]), ([a], [b]) if a.is_empty() || b.is_empty());
        let bands = if is_same_band { &census.bands } else { &self.space.bands };
        let unknown = Vec::from_iter(census.bands.iter().filter(|band| !bands.contains(band)));
        let (table, query) = (self.table.name().to_owned(), others.name().to_owned());
        if unknown.len() == census.bands.len() {
            return Err(Error::OtherBands { table, query, bands: bands.clone(), query_bands: census.bands });
        }
        self.expected = census.objects;
        let mut reader = Reader::new(others, self.space, self.control)?.with_bands(bands);
        self.search_each(&mut reader)?;
        report_unused(others, reader.used_rows, &mut self.report);
        if !unknown.is_empty() {
            self.report.warnings.push(format!("{table} lacks the bands {unknown:?} of {query}, which are left out"));
        }
        Ok(())
    }

    fn search_each(&mut self, reader: &mut Reader<'_>) -> Result<(), Error> {
        let (vector_bytes, ranking_bytes) = (2 * self.space.shape().bytes(), self.k * size_of::<Neighbour>());
        let size = (QUERY_BYTES / vector_bytes).max(LEAST_QUERIES).min((QUERY_BYTES / ranking_bytes).max(1));
        loop {
            let queries = reader.next(size, None)?;
            if queries.is_empty() {
                return Ok(());
            }
            self.search(&queries)?;
        }
    }

    /// One pass over the table. The first also gathers the sample that the leak is measured on.
    fn search(&mut self, queries: &Objects) -> Result<(), Error> {
        let (table, control, is_first) = (self.table, self.control, self.searched == 0);
        let (sample, mut sampled) = (self.census.sample(leak::SAMPLE), Objects::new(queries.shape));
        let (searched, expected, count) = (self.searched, self.expected, queries.len() as u64);
        let mut search = Search::new(queries, self.k, self.same_id);
        let mut reader = Reader::new(table, self.space, control)?;
        reader.for_each_block(queries.shape.block(), &mut |block, rows| {
            search.offer(block);
            if is_first {
                sampled.extend_from(block, (0..block.len()).filter(|&object| sample.holds(&block.ids[object])));
            }
            control.step("searching", searched * table.rows() + count * rows, expected * table.rows())
        })?;
        if is_first {
            report_unused(table, reader.used_rows, &mut self.report);
            let neighbours = search::nearest(&sampled, &sampled, leak::NEIGHBOURS);
            leak::check(table, self.space, &sampled, &neighbours, &mut self.report);
        }
        for (id, neighbours) in queries.ids.iter().zip(search.finish()) {
            self.short += u64::from(neighbours.len() < self.k);
            for (rank, neighbour) in (1..).zip(neighbours) {
                self.ranking.push([id.clone(), neighbour.id.clone()], rank, neighbour.distance())?;
            }
        }
        self.searched += count;
        Ok(())
    }
}
