//! Whole objects, in order of first appearance, in bounded memory.
//!
//! The ids are read first. If each object's rows are adjacent, the inputs stream. If not, or if reading them twice
//! costs too much, the pieces are split into buckets by id, joined there, and merged back into the order of their first rows.

mod adjacent;
mod buckets;
mod id_pass;
mod join;
mod merge;
mod record;
mod runs;
mod scattered;

use std::sync::Arc;

use adjacent::Adjacent;
use scattered::Scattered;

use crate::extract::Block;
use crate::{Error, Input, ObjectColumns, ReadOptions, Report};

/// Processes a block of whole objects, on any thread. Returns the result and its size in bytes.
pub(crate) type Build<T> = Arc<dyn Fn(Block) -> (T, usize) + Send + Sync>;

pub(crate) struct Objects<T> {
    pub columns: ObjectColumns,
    pub count: u64,
    order: Order<T>,
}

enum Order<T> {
    Adjacent(Box<Adjacent<T>>),
    Scattered(Box<Scattered<T>>),
}

impl<T: Send + 'static> Objects<T> {
    pub fn open(inputs: &Arc<[Input]>, options: &Arc<ReadOptions>, build: Build<T>) -> Result<Self, Error> {
        let plan = &Arc::default();
        if !Input::are_small_files(inputs) && Input::are_cheap_to_reread(inputs) {
            if let Some((columns, count)) = id_pass::count_if_adjacent(inputs, options, plan)? {
                let order = Order::Adjacent(Box::new(Adjacent::new(inputs, options, plan, build)));
                return Ok(Self { columns, count, order });
            }
            log::debug!("the rows of an object are not all adjacent, so they are grouped first");
        }
        let (scattered, columns, count) = Scattered::group(inputs, options, plan, build)?;
        Ok(Self { columns, count, order: Order::Scattered(Box::new(scattered)) })
    }

    /// The result for the next block of objects.
    pub fn next(&mut self) -> Result<Option<T>, Error> {
        match &mut self.order {
            Order::Adjacent(adjacent) => adjacent.next(),
            Order::Scattered(scattered) => scattered.next(),
        }
    }

    /// The layouts and warnings of the files so far, and the observations of no object.
    pub fn into_report(self) -> Report {
        match self.order {
            Order::Adjacent(adjacent) => adjacent.scan.report,
            Order::Scattered(scattered) => scattered.report,
        }
    }
}
