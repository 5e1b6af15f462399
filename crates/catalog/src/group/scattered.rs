//! Objects whose rows are scattered, as in a table in time order.

use std::io;
use std::sync::Arc;

use super::Build;
use super::buckets::Buckets;
use super::join::Grouper;
use super::merge::{BLOCK_BYTES, Merge};
use super::record::{self, Key, Record};
use crate::extract::{Block, Dictionary, Pass, Piece, Point, Scan};
use crate::hashing;
use crate::mapping::LastPlan;
use crate::read_ahead::{ReadAhead, Step};
use crate::{Error, Input, ObjectColumns, ReadOptions, Report, memory};

/// A bucket of this size is never split, however little memory is allowed.
const SMALL_BUCKET: usize = 1 << 20;

pub(super) struct Scattered<T> {
    pub report: Report,
    options: Arc<ReadOptions>,
    blocks: ReadAhead<Result<T, Error>>,
}

impl<T: Send + 'static> Scattered<T> {
    /// Reads everything. Also returns the types of the objects' columns, and their number.
    pub fn group(
        inputs: &Arc<[Input]>,
        options: &Arc<ReadOptions>,
        plan: &Arc<LastPlan>,
        build: Build<T>,
    ) -> Result<(Self, ObjectColumns, u64), Error> {
        let budget = options.limits.memory / 32;
        let mut scan = Scan::new(inputs, options, (Pass::Scattered, plan), |block: Block| {
            let bytes = block.bytes();
            (block, bytes)
        });
        let (buckets, dictionary) = fill_buckets(&mut scan, inputs, budget)?;
        let (buckets, file) = buckets.finish().map_err(Error::Spill)?;
        let largest_bucket = (options.limits.memory / 8 / rayon::current_num_threads()).max(SMALL_BUCKET);
        let grouper = Arc::new(Grouper { inputs: inputs.clone(), options: options.clone(), largest_bucket });
        let (mut merge, count) = Merge::of_runs(ReadAhead::new(grouper.steps(buckets, 1)), file, options, budget)?;

        let (dictionary, inputs) = (Arc::new(dictionary), inputs.clone());
        let step = move |records: io::Result<Vec<u8>>| {
            let (build, dictionary, inputs) = (build.clone(), dictionary.clone(), inputs.clone());
            Step::later(move || {
                match records.map_err(Error::Spill).and_then(|all| decode(&all, &dictionary, &inputs)) {
                    Ok(block) => {
                        let (item, bytes) = build(block);
                        Step::Item { item: Ok(item), bytes }
                    }
                    Err(error) => Step::small(Err(error)),
                }
            })
        };
        let blocks = ReadAhead::new(std::iter::from_fn(move || merge.next_records().transpose()).map(step));
        let columns = scan.types.settled(options);
        Ok((Self { report: scan.report, options: options.clone(), blocks }, columns, count))
    }

    pub fn next(&mut self) -> Result<Option<T>, Error> {
        self.options.check_cancel()?;
        self.blocks.next().transpose()
    }
}

/// Puts every piece into a bucket by its id, with its points numbered by one dictionary.
fn fill_buckets(scan: &mut Scan<Block>, inputs: &[Input], budget: usize) -> Result<(Buckets, Dictionary), Error> {
    let (mut buckets, hasher) = (Buckets::new(budget), hashing::hasher(0));
    let (mut dictionary, mut order) = (Dictionary::default(), 0);
    let mut cells = Vec::new();
    while let Some(block) = scan.next()? {
        let Some(first) = block.pieces.first() else { continue };
        let renumbering =
            dictionary.absorb(&block.dictionary).map_err(|fault| inputs[first.object.input].fail(fault))?;
        for Piece { object, points: range } in &block.pieces {
            cells.clear();
            record::put_cells(&mut cells, object);
            let points = &block.points[range.clone()];
            let put = |bytes: &mut Vec<u8>| record::put_piece(bytes, order, object, &cells, points, &renumbering);
            buckets.push(hasher.hash_one(Key::from(&object.id)), put).map_err(Error::Spill)?;
            order += 1;
        }
    }
    Ok((buckets, dictionary))
}

fn decode(records: &[u8], dictionary: &Dictionary, inputs: &[Input]) -> Result<Block, Error> {
    let mut block = Block { dictionary: dictionary.clone(), ..Block::default() };
    block.points.reserve(2 * BLOCK_BYTES / size_of::<Point>());
    for (record, _) in Record::all(records) {
        let (object, start) = (record.object(), block.points.len());
        memory::reserve(&mut block.points, record.point_count).map_err(|fault| object.fail(inputs, fault))?;
        block.points.extend(record.points());
        block.pieces.push(Piece { object, points: start..block.points.len() });
    }
    Ok(block)
}
