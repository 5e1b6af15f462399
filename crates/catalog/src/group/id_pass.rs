//! The first pass, over the ids alone.

use std::collections::HashSet;
use std::sync::Arc;

use super::buckets::Buckets;
use crate::extract::{Block, Pass, Piece, Scan, check_size};
use crate::hashing;
use crate::mapping::LastPlan;
use crate::{Error, Input, ObjectColumns, ReadOptions};

/// How many ids are watched for a repeat as they come, so that shuffled input shows itself early.
const WATCHED_IDS: usize = 1 << 14;
const HELD_BYTES: usize = 2 << 20;

/// The types of the objects' columns and their number, if no id comes back after another.
///
/// Ids are compared by hash. Two that share one look like a repeat, which costs time but no correctness.
pub(super) fn count_if_adjacent(
    inputs: &Arc<[Input]>,
    options: &Arc<ReadOptions>,
    plan: &Arc<LastPlan>,
) -> Result<Option<(ObjectColumns, u64)>, Error> {
    let mut scan = Scan::new(inputs, options, (Pass::Ids, plan), |block: Block| {
        let bytes = block.bytes();
        (block.pieces, bytes)
    });
    let (hasher, mut hashes) = (hashing::hasher(0), Buckets::new(HELD_BYTES.min(options.limits.memory / 8)));
    let mut watched = HashSet::with_hasher(hashing::random_hasher());
    let (mut current, mut count) = (None::<Piece>, 0);
    while let Some(pieces) = scan.next()? {
        for piece in pieces {
            let current = match current.as_mut().filter(|current| current.object.id == piece.object.id) {
                Some(current) => {
                    current.points.end += piece.points.len();
                    current
                }
                None => {
                    let hash = hasher.hash_one(&piece.object.id);
                    let is_new = if count < WATCHED_IDS { watched.insert(hash) } else { !watched.contains(&hash) };
                    if !is_new {
                        return Ok(None);
                    }
                    hashes.push(hash, |bytes| bytes.extend(hash.to_le_bytes())).map_err(Error::Spill)?;
                    count += 1;
                    current.insert(piece)
                }
            };
            check_size(current.points.len(), options.limits).map_err(|fault| current.object.fail(inputs, fault))?;
        }
    }
    for bucket in hashes.finish().map_err(Error::Spill)?.0 {
        options.check_cancel()?;
        let bytes = bucket.read().map_err(Error::Spill)?;
        let mut hashes: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        hashes.sort_unstable();
        if hashes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Ok(None);
        }
    }
    Ok(Some((scan.types.settled(options), count as u64)))
}
