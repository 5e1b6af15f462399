//! A table that is read once and kept in memory, to be asked for neighbours many times.

use std::collections::HashMap;

use crate::batch::Rows;
use crate::inventory::{Wanted, report_unused};
use crate::objects::Objects;
use crate::ranking::{self, Sink};
use crate::reader::Reader;
use crate::search::Candidates;
use crate::similar::Answer;
use crate::source::POINTS;
use crate::space::{Purpose, Space};
use crate::{Control, Error, Queries, Report, SimilarOptions, Source, Weights, leak, similar};

/// It gives the same answers as [`similar`].
pub struct Index {
    table: Source,
    /// The table's ids and kept columns.
    labels: Source,
    weights: Weights,
    space: Space,
    candidates: Candidates,
    by_id: HashMap<String, usize>,
    first_id: String,
}

impl Index {
    pub fn new(table: Source, weights: &Weights, control: Control<'_>) -> Result<(Self, Report), Error> {
        let wanted = Wanted { sample: if table.has(POINTS) { leak::SAMPLE } else { 0 }, ..Wanted::default() };
        let (space, inventory) = Space::fit(&table, None, weights, Purpose::Neighbours, wanted, control)?;
        let mut reader = Reader::new(&table, &space, Rows::All, control)?;
        let (objects, mut report) = (reader.rest()?, Report::default());
        report_unused(&table, reader.used_rows, &mut report);
        drop(reader);
        let sample = inventory.sample(wanted.sample);
        let mut sampled = leak::Sampled::new(&sample, &space);
        sampled.take_from(&objects);
        sampled.check(&table, &space, wanted.sample, &mut report);
        report.lines.push(format!("holding {} objects, weighing {}", objects.len(), space.describe()));

        let labels = table.loaded(&ranking::looked_up(&table))?;
        let by_id = labels.ids_at(&objects.rows)?.into_iter().zip(0..).collect();
        let (weights, candidates) = (weights.clone(), Candidates::new(objects));
        Ok((Self { table, labels, weights, space, candidates, by_id, first_id: inventory.first_id }, report))
    }

    pub fn table(&self) -> &Source {
        &self.table
    }

    /// The number of objects.
    pub fn objects(&self) -> usize {
        self.candidates.objects.len()
    }

    /// Gives `sink` the `k` nearest objects for each query, in the queries' order in their table.
    pub fn similar(
        &self,
        queries: Queries<'_>,
        k: usize,
        control: Control<'_>,
        sink: Sink<'_>,
    ) -> Result<Report, Error> {
        let options = SimilarOptions { k, weights: self.weights.clone() };
        // Bare vectors cannot lose the trend, so they are compared with the table as it is stored.
        if self.space.has_trend() && queries.others().is_some_and(|others| !others.has(POINTS)) {
            return similar(&self.table, queries, &options, control, sink);
        }
        let mut answer = Answer::new(&self.table, queries, &options, sink)?.labelled_by(&self.labels, queries);
        let mut find = |answer: &mut Answer<'_, '_>, asking: &Objects, expected: u64| {
            answer.add(asking, self.candidates.nearest(asking, k, queries.same_row()))?;
            control.step("searching", answer.searched, expected)
        };
        let own = match queries {
            Queries::Ids(ids) => self.objects_called(ids)?,
            Queries::All => Vec::from_iter(0..self.objects()),
            Queries::Others(others) => {
                answer.ask_others(others, &self.space, control, &mut find).map(|()| Vec::new())?
            }
        };
        for some in own.chunks(answer.queries_at_once(&self.space).min(self.space.shape().block())) {
            let mut asking = Objects::new(self.space.shape());
            asking.extend_from(&self.candidates.objects, some.iter().copied());
            find(&mut answer, &asking, own.len() as u64)?;
        }
        answer.finish(self.objects(), &self.space)
    }

    /// In the table's order, and each once.
    fn objects_called(&self, ids: &[String]) -> Result<Vec<usize>, Error> {
        let (table, example) = (|| self.table.name().to_owned(), || self.first_id.clone());
        let unknown = |id: &String| Error::NoObject { table: table(), id: id.clone(), example: example() };
        let objects = ids.iter().map(|id| self.by_id.get(id).copied().ok_or_else(|| unknown(id)));
        let mut objects = objects.collect::<Result<Vec<_>, _>>()?;
        objects.sort_unstable();
        objects.dedup();
        Ok(objects)
    }
}
