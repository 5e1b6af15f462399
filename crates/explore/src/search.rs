//! Exact nearest neighbours of some objects, among others that stream past.
//!
//! The squared distance of two objects is the mean of ‖q − x‖² over the bands that both have. A [`Screen`] rules out
//! most pairs. The few that could enter a ranking are then measured directly, so the result depends on neither the
//! screen's rounding, the blocks nor the threads.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::objects::{Objects, squared_distance};
use crate::screen::{Candidates, Screen, TILE_ROWS};

/// The most queries of one task. With [`TILE_ROWS`], its product stays in the L2 cache.
const GROUP_QUERIES: usize = 256;
/// A group is a multiple of this, which no screen has to pad.
const QUERY_STEP: usize = 32;

/// One entry of a ranking. Of two at the same distance, the earlier in the table comes first.
#[derive(Clone, Debug)]
pub struct Neighbour {
    pub squared_distance: f32,
    /// The number of objects that were offered before it.
    pub position: usize,
    pub id: Arc<str>,
}

impl Neighbour {
    pub fn distance(&self) -> f32 {
        self.squared_distance.sqrt()
    }
}

impl Ord for Neighbour {
    fn cmp(&self, other: &Self) -> Ordering {
        self.squared_distance.total_cmp(&other.squared_distance).then(self.position.cmp(&other.position))
    }
}

impl PartialOrd for Neighbour {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Neighbour {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Neighbour {}

/// Whether an object with a query's own id may be its neighbour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SameId {
    Skip,
    Keep,
}

/// Some consecutive queries, and their rankings so far.
struct Group {
    first: usize,
    screen: Screen,
    /// The furthest neighbour is on top.
    nearest: Vec<BinaryHeap<Neighbour>>,
    /// The squared distance to beat for each query.
    limits: Vec<f32>,
}

/// What a search asks for.
#[derive(Clone, Copy)]
struct Question<'a> {
    queries: &'a Objects,
    k: usize,
    same_id: SameId,
}

/// A search in progress.
pub struct Search<'a> {
    question: Question<'a>,
    /// Embeddings share a large common part, which would loosen the screen.
    centre: Vec<f32>,
    groups: Vec<Group>,
    /// Room for the screen's rows of one block.
    rows: Vec<f32>,
    offered: usize,
}

impl<'a> Search<'a> {
    pub fn new(queries: &'a Objects, k: usize, same_id: SameId) -> Self {
        let centre = queries.centre();
        // Twice as many tasks as threads even out the time that one thread spends reading.
        let size = queries.len().div_ceil(2 * rayon::current_num_threads()).max(1);
        let size = size.next_multiple_of(QUERY_STEP).min(GROUP_QUERIES);
        let group = |index: usize| {
            let first = index * size;
            let count = size.min(queries.len() - first);
            let screen = Screen::new(queries, first..first + count, &centre);
            Group { first, screen, nearest: vec![BinaryHeap::new(); count], limits: vec![f32::INFINITY; count] }
        };
        let groups = (0..queries.len().div_ceil(size)).into_par_iter().map(group).collect();
        Self { question: Question { queries, k, same_id }, centre, groups, rows: Vec::new(), offered: 0 }
    }

    /// Measures every query against every one of `candidates`.
    pub fn offer(&mut self, candidates: &Objects) {
        for first in (0..candidates.len()).step_by(candidates.shape.block()) {
            let Some(Group { screen, .. }) = self.groups.first() else { break };
            let range = first..candidates.len().min(first + candidates.shape.block());
            let screened = screen.candidates(candidates, range.clone(), &self.centre, &mut self.rows);
            let block = Block { candidates, range, screened, offered: self.offered };
            self.groups.par_iter_mut().for_each(|group| group.meet(self.question, &block));
        }
        self.offered += candidates.len();
    }

    /// The neighbours of each query, nearest first.
    pub fn finish(self) -> Vec<Vec<Neighbour>> {
        self.groups.into_iter().flat_map(|group| group.nearest).map(BinaryHeap::into_sorted_vec).collect()
    }
}

/// The neighbours of `queries` among `candidates`, but for themselves.
pub fn nearest(queries: &Objects, candidates: &Objects, k: usize) -> Vec<Vec<Neighbour>> {
    let mut search = Search::new(queries, k, SameId::Skip);
    search.offer(candidates);
    search.finish()
}

/// Some consecutive candidates, ready for the screen.
struct Block<'a> {
    candidates: &'a Objects,
    range: Range<usize>,
    screened: Candidates<'a>,
    offered: usize,
}

impl Group {
    fn meet(&mut self, question: Question<'_>, block: &Block<'_>) {
        let mut pairs = Vec::new();
        for top in (0..block.range.len()).step_by(TILE_ROWS) {
            let rows = top..block.range.len().min(top + TILE_ROWS);
            self.screen.list_near(&block.screened, rows, &self.limits, &mut pairs);
            for (row, query) in pairs.drain(..) {
                self.measure(question, query, block, block.range.start + row);
            }
        }
    }

    fn measure(&mut self, question: Question<'_>, query: usize, block: &Block<'_>, candidate: usize) {
        let (Question { queries, k, same_id }, candidates) = (question, block.candidates);
        let (mut sum, mut shared) = (0.0, 0);
        for band in 0..queries.shape.bands {
            if let (Some(a), Some(b)) = (queries.band(self.first + query, band), candidates.band(candidate, band)) {
                sum += squared_distance(a, b);
                shared += 1;
            }
        }
        if shared == 0 {
            return;
        }
        let (squared_distance, id) = (sum / shared as f32, &candidates.ids[candidate]);
        let is_itself = || same_id == SameId::Skip && *id == queries.ids[self.first + query];
        if squared_distance >= self.limits[query] || is_itself() {
            return;
        }
        let nearest = &mut self.nearest[query];
        if nearest.len() == k {
            nearest.pop();
        }
        nearest.push(Neighbour { squared_distance, position: block.offered + candidate, id: id.clone() });
        if let Some(furthest) = nearest.peek().filter(|_| nearest.len() == k) {
            self.limits[query] = furthest.squared_distance;
        }
    }
}
