//! Whole objects, in order of first appearance, in bounded memory.
//!
//! The ids are read ahead. If each object's rows are adjacent, the inputs stream. If not, or if they cannot be read
//! twice, the pieces are sorted by id, joined, and sorted back into the order of their first rows.

mod record;
mod sorter;
mod types;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use lcembed_curves::SplitMix64;
use sorter::{Sorted, Sorter};
pub use types::ObjectColumns;

use crate::error::{Fault, quoted};
use crate::extract::{Dictionary, Extractor, Object};
use crate::{Error, Input, ReadOptions, Report};

/// How many ids are watched for a repeat while reading ahead, so that shuffled input shows itself early.
const WATCHED_IDS: usize = 1 << 14;
const ID_SORT_BYTES: usize = 4 << 20;

/// The runs of equal ids of all inputs, one after another.
pub(crate) struct Pieces {
    pub inputs: Vec<Input>,
    pub options: Arc<ReadOptions>,
    pub dictionary: Dictionary,
    pub report: Report,
    columns: ObjectColumns,
    ids_only: bool,
    opened: usize,
    file: Option<Extractor>,
    queue: VecDeque<Object>,
}

impl Pieces {
    fn new(inputs: &[Input], options: &Arc<ReadOptions>, ids_only: bool) -> Self {
        Self {
            inputs: inputs.to_vec(),
            options: options.clone(),
            dictionary: Dictionary::default(),
            report: Report::default(),
            columns: ObjectColumns::new(options),
            ids_only,
            opened: 0,
            file: None,
            queue: VecDeque::new(),
        }
    }

    fn peek(&mut self) -> Result<Option<&Object>, Error> {
        while self.queue.is_empty() {
            self.options.check_cancel()?;
            let Some(file) = &mut self.file else {
                let Some(input) = self.inputs.get(self.opened) else { break };
                let file = Extractor::open(&self.inputs, self.opened, &self.options, self.ids_only);
                let file = self.file.insert(file.map_err(|fault| input.fail(fault))?);
                self.columns.see_file(&file.plan);
                self.report.count_files(&file.plan.layout, 1);
                self.opened += 1;
                continue;
            };
            let input = &self.inputs[self.opened - 1];
            let has_more = file.read(&mut self.queue, &mut self.dictionary, &mut self.report, &self.options);
            let has_more = has_more.map_err(|fault| input.fail(fault))?;
            self.queue.iter().for_each(|piece| self.columns.see_object(&file.plan, piece));
            if let Some(shard) = self.options.shard {
                self.queue.retain(|piece| shard.owns(SplitMix64::keyed(piece.id.as_bytes()).next_u64()));
            }
            let no_rows = (!has_more && !file.has_rows()).then(|| ("no rows", "it has no rows".to_owned()));
            file.take_warnings().chain(no_rows).for_each(|(kind, text)| self.report.warn(kind, input.name(), &text));
            if !has_more {
                self.file = None;
            }
        }
        Ok(self.queue.front())
    }

    /// The next object, as far as its rows are adjacent.
    fn next(&mut self) -> Result<Option<Object>, Error> {
        self.peek()?;
        let Some(mut object) = self.queue.pop_front() else { return Ok(None) };
        self.check_size(&object)?;
        while self.peek()?.is_some_and(|next| next.id == object.id) {
            let piece = self.queue.pop_front().unwrap_or_default();
            self.join(&mut object, piece)?;
        }
        Ok(Some(object))
    }

    pub fn fail(&self, object: &Object, fault: Fault) -> Error {
        self.inputs[object.input].fail(fault.placed(format!("object {}", quoted(&object.id))))
    }

    fn check_size(&self, object: &Object) -> Result<(), Error> {
        let limit = self.options.limits.points;
        if object.points.len() <= limit {
            return Ok(());
        }
        Err(self.fail(object, Fault::over_limit(object.points.len(), "points", limit, "--max-points")))
    }

    fn join(&self, object: &mut Object, piece: Object) -> Result<(), Error> {
        object.points.extend(piece.points);
        for (field, other) in object.fields.iter_mut().zip(piece.fields).filter(|(field, _)| field.is_none()) {
            *field = other;
        }
        self.check_size(object)
    }

    /// The number of objects, if no id comes back after another.
    fn count_if_grouped(&mut self) -> Result<Option<u64>, Error> {
        let mut ids = Sorter::new(ID_SORT_BYTES.min(self.options.limits.memory / 8));
        let (mut watched, mut count) = (HashSet::new(), 0);
        while let Some(object) = self.next()? {
            ids.push(object.id.as_bytes(), |_| {}).map_err(Error::Spill)?;
            if watched.contains(&object.id) {
                return Ok(None);
            }
            watched.extend((watched.len() < WATCHED_IDS).then_some(object.id));
            count += 1;
        }
        let (mut ids, mut previous) = (ids.finish().map_err(Error::Spill)?, None);
        while let Some((id, _)) = ids.next().map_err(Error::Spill)? {
            if previous.as_ref() == Some(&id) {
                return Ok(None);
            }
            previous = Some(id);
        }
        Ok(Some(count))
    }

    /// Reads everything, and returns the whole objects in order of first appearance, and their number.
    fn regroup(&mut self) -> Result<(Sorted, u64), Error> {
        let budget = self.options.limits.memory / 8;
        let (mut by_id, mut order) = (Sorter::new(budget), 0);
        while let Some(piece) = self.next()? {
            by_id.push(piece.id.as_bytes(), |bytes| record::encode(&piece, order, bytes)).map_err(Error::Spill)?;
            order += 1;
        }
        let mut by_id = by_id.finish().map_err(Error::Spill)?;
        let (mut by_order, mut count) = (Sorter::new(budget), 0);
        let mut next =
            || by_id.next().map(|found| found.map(|(_, bytes)| record::decode(&bytes))).map_err(Error::Spill);
        let mut ahead = next()?;
        while let Some((mut object, order)) = ahead {
            self.options.check_cancel()?;
            ahead = next()?;
            while let Some((piece, _)) = ahead.take_if(|(piece, _)| piece.id == object.id) {
                self.join(&mut object, piece)?;
                ahead = next()?;
            }
            by_order.push(&order.to_be_bytes(), |bytes| record::encode(&object, order, bytes)).map_err(Error::Spill)?;
            count += 1;
        }
        Ok((by_order.finish().map_err(Error::Spill)?, count))
    }
}

pub(crate) struct Objects {
    pub pieces: Pieces,
    pub columns: ObjectColumns,
    pub count: u64,
    regrouped: Option<Sorted>,
}

impl Objects {
    pub fn open(inputs: &[Input], options: &Arc<ReadOptions>) -> Result<Self, Error> {
        let mut pieces = Pieces::new(inputs, options, false);
        if inputs.iter().all(Input::is_cheap_to_reread) {
            let mut ahead = Pieces::new(inputs, options, true);
            if let Some(count) = ahead.count_if_grouped()? {
                return Ok(Self { pieces, columns: ahead.columns.settled(), count, regrouped: None });
            }
            log::debug!("the rows of an object are not all adjacent, so they are grouped first");
        }
        let (sorted, count) = pieces.regroup()?;
        Ok(Self { columns: pieces.columns.clone().settled(), pieces, count, regrouped: Some(sorted) })
    }

    pub fn next(&mut self) -> Result<Option<Object>, Error> {
        let Some(sorted) = &mut self.regrouped else { return self.pieces.next() };
        self.pieces.options.check_cancel()?;
        Ok(sorted.next().map_err(Error::Spill)?.map(|(_, bytes)| record::decode(&bytes).0))
    }
}
