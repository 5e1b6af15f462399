//! The ranges of remote files that have arrived or are on their way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::network::Pending;

const MOST_BLOCKS: usize = 1024;
/// Enough for each thread to be in a row group, with the next requests of each column under way.
const BYTES_PER_THREAD: u64 = 32 << 20;

pub(super) struct Block {
    /// A number that no other file has.
    pub file: u64,
    pub range: Range<u64>,
    pub bytes: Pending<Bytes>,
}

#[derive(Default)]
pub(super) struct Cache(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    /// The latest used first.
    all: VecDeque<Arc<Block>>,
    most_threads: u64,
}

impl Cache {
    /// The block of `file` that holds all of `wanted`, or else the one that `fetch` gives.
    pub fn find_or(&self, file: u64, wanted: Range<u64>, fetch: impl FnOnce() -> Option<Block>) -> Option<Arc<Block>> {
        let mut blocks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let holds = |block: &Arc<Block>| {
            block.file == file && block.range.start <= wanted.start && wanted.end <= block.range.end
        };
        let block = match blocks.all.iter().position(holds) {
            Some(index) => blocks.all.remove(index)?,
            None => {
                let block = Arc::new(fetch()?);
                blocks.make_room();
                block
            }
        };
        blocks.all.push_front(block.clone());
        Some(block)
    }
}

impl Blocks {
    fn make_room(&mut self) {
        // Asking for the number of threads outside a pool would start rayon's global pool.
        let threads = rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads());
        self.most_threads = self.most_threads.max(threads as u64);
        let mut room = self.most_threads.max(2) * BYTES_PER_THREAD;
        let fits = |block: &&Arc<Block>| {
            room.checked_sub(block.range.end - block.range.start).map(|left| room = left).is_some()
        };
        let count = self.all.iter().take(MOST_BLOCKS).take_while(fits).count();
        self.all.truncate(count);
    }
}
