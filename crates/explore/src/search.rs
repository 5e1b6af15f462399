//! Exact nearest neighbours of some objects, among others that stream past.
//!
//! The squared distance of two objects is the mean of ‖q − x‖² over the bands that both have. A [`Prefilter`] rules out
//! most pairs. The few that could enter a ranking are then measured directly, so the result depends on neither the
//! prefilter's rounding, the blocks nor the threads.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use lcembed_kernels::{Isa, squared_distance};
use rayon::prelude::*;

use crate::objects::Objects;
use crate::prefilter::{Prefilter, Prepared, TILE_ROWS};

/// The most queries of one task. With [`TILE_ROWS`], its product stays in the L2 cache.
const GROUP_QUERIES: usize = 256;
/// A group is a multiple of this, which no prefilter has to pad.
const QUERY_STEP: usize = 32;
/// For so few queries, preparing candidates for a prefilter takes longer than measuring them all.
const UNFILTERED_QUERIES: usize = 2;

/// One entry of a ranking. Of two at the same distance, the earlier in the table comes first.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub squared_distance: f32,
    /// The number of objects that were offered before it.
    pub position: usize,
    /// Its first row in its table.
    pub row: u64,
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

/// Whether the object in a query's own row may be its neighbour, as it may if the query is from another table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SameRow {
    Skip,
    Keep,
}

/// Some consecutive queries, and their rankings so far.
struct Group {
    first: usize,
    prefilter: Prefilter,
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
    same_row: SameRow,
}

/// A search in progress.
pub struct Search<'a> {
    question: Question<'a>,
    /// Embeddings share a large common part, which would loosen the prefilter.
    centre: Vec<f32>,
    groups: Vec<Group>,
    /// Room for the prefilter's rows of one block.
    rows: Vec<f32>,
    offered: usize,
}

impl<'a> Search<'a> {
    pub fn new(queries: &'a Objects, k: usize, same_row: SameRow) -> Self {
        Self::around(queries.centre(), Question { queries, k, same_row }, queries.len() > UNFILTERED_QUERIES)
    }

    fn around(centre: Vec<f32>, question: Question<'a>, is_prefiltered: bool) -> Self {
        let queries = question.queries;
        // Twice as many tasks as threads even out the time that one thread spends reading.
        let size = queries.len().div_ceil(2 * rayon::current_num_threads()).max(1);
        let size = size.next_multiple_of(QUERY_STEP).min(GROUP_QUERIES);
        let group = |index: usize| {
            let first = index * size;
            let count = size.min(queries.len() - first);
            let prefilter =
                if is_prefiltered { Prefilter::new(queries, first..first + count, &centre) } else { Prefilter::Open };
            Group { first, prefilter, nearest: vec![BinaryHeap::new(); count], limits: vec![f32::INFINITY; count] }
        };
        let groups = (0..queries.len().div_ceil(size)).into_par_iter().map(group).collect();
        Self { question, centre, groups, rows: Vec::new(), offered: 0 }
    }

    /// Measures every query against every one of `candidates`.
    pub fn offer(&mut self, candidates: &Objects) {
        blocks(candidates).for_each(|range| self.offer_block(candidates, range, None));
        self.offered += candidates.len();
    }

    fn offer_block(&mut self, candidates: &Objects, range: Range<usize>, prepared: Option<&Prepared<'_>>) {
        let Some(Group { prefilter, .. }) = self.groups.first() else { return };
        let fresh =
            prepared.is_none().then(|| prefilter.prepare(candidates, range.clone(), &self.centre, &mut self.rows));
        let prepared = prepared.or(fresh.as_ref()).expect("it is one or the other");
        let block = Block { candidates, range, prepared, offered: self.offered };
        self.groups.par_iter_mut().for_each(|group| group.meet(self.question, &block));
    }

    /// The squared distance that a candidate must beat for the first query.
    pub fn first_limit(&self) -> f32 {
        self.groups.first().map_or(f32::INFINITY, |group| group.limits[0])
    }

    /// The neighbours of each query, nearest first.
    pub fn finish(self) -> Vec<Vec<Neighbour>> {
        self.groups.into_iter().flat_map(|group| group.nearest).map(BinaryHeap::into_sorted_vec).collect()
    }
}

fn blocks(objects: &Objects) -> impl Iterator<Item = Range<usize>> {
    let (count, size) = (objects.len(), objects.shape.block());
    (0..count).step_by(size).map(move |first| first..count.min(first + size))
}

/// Objects that are searched many times, and so are prepared for the prefilter only once.
pub struct Candidates {
    pub objects: Objects,
    centre: Vec<f32>,
    /// Each block, with its bytes if the prefilter takes bytes. Floats would double the memory.
    blocks: Vec<(Range<usize>, Option<Prepared<'static>>)>,
}

impl Candidates {
    /// There must be an object.
    pub fn new(objects: Objects) -> Self {
        let centre = objects.centre();
        let prefilter = Prefilter::new(&objects, 0..1, &centre);
        let prepare =
            |range: Range<usize>| (range.clone(), prefilter.prepare_bytes(&objects, range, &centre, &mut Vec::new()));
        let blocks = Vec::from_iter(blocks(&objects)).into_par_iter().map(prepare).collect();
        Self { objects, centre, blocks }
    }

    /// The neighbours of each query, nearest first.
    pub fn nearest(&self, queries: &Objects, k: usize, same_row: SameRow) -> Vec<Vec<Neighbour>> {
        let is_prefiltered = self.blocks[0].1.is_some() || queries.len() > UNFILTERED_QUERIES;
        // Many queries are shared out among the threads. For a few, the candidates are.
        let shares = if queries.len() > QUERY_STEP { 1 } else { rayon::current_num_threads() };
        let search = |blocks: &[(Range<usize>, Option<Prepared<'_>>)]| {
            let mut search = Search::around(self.centre.clone(), Question { queries, k, same_row }, is_prefiltered);
            blocks.iter().for_each(|(range, bytes)| search.offer_block(&self.objects, range.clone(), bytes.as_ref()));
            search.finish()
        };
        let merge = |mut all: Vec<Vec<Neighbour>>, more: Vec<Vec<Neighbour>>| {
            for (nearest, more) in all.iter_mut().zip(more) {
                nearest.extend(more);
                nearest.sort();
                nearest.truncate(k);
            }
            all
        };
        self.blocks.par_chunks(self.blocks.len().div_ceil(shares)).map(search).reduce_with(merge).unwrap_or_default()
    }
}

/// The neighbours of `queries` among `candidates`, but for themselves.
pub fn nearest(queries: &Objects, candidates: &Objects, k: usize) -> Vec<Vec<Neighbour>> {
    let mut search = Search::new(queries, k, SameRow::Skip);
    search.offer(candidates);
    search.finish()
}

/// Some consecutive candidates, ready for the prefilter.
struct Block<'a> {
    candidates: &'a Objects,
    range: Range<usize>,
    prepared: &'a Prepared<'a>,
    offered: usize,
}

impl Group {
    fn meet(&mut self, question: Question<'_>, block: &Block<'_>) {
        let mut pairs = Vec::new();
        for top in (0..block.range.len()).step_by(TILE_ROWS) {
            let rows = top..block.range.len().min(top + TILE_ROWS);
            self.prefilter.list_near(block.prepared, rows, &self.limits, &mut pairs);
            for (row, query) in pairs.drain(..) {
                self.measure(question, query, block, block.range.start + row);
            }
        }
    }

    fn measure(&mut self, question: Question<'_>, query: usize, block: &Block<'_>, candidate: usize) {
        let (Question { queries, k, same_row }, candidates) = (question, block.candidates);
        let (mut sum, mut shared) = (0.0, 0);
        for band in 0..queries.shape.bands {
            if let (Some(a), Some(b)) = (queries.band(self.first + query, band), candidates.band(candidate, band)) {
                sum += Isa::best().vectorised(
                    #[inline(always)]
                    || squared_distance(a, b),
                );
                shared += 1;
            }
        }
        if shared == 0 {
            return;
        }
        let (squared_distance, row) = (sum / shared as f32, candidates.rows[candidate]);
        let is_itself = || same_row == SameRow::Skip && row == queries.rows[self.first + query];
        if squared_distance >= self.limits[query] || is_itself() {
            return;
        }
        let nearest = &mut self.nearest[query];
        let neighbour = Neighbour { squared_distance, position: block.offered + candidate, row };
        if nearest.len() < k {
            nearest.push(neighbour);
        } else if let Some(mut furthest) = nearest.peek_mut() {
            *furthest = neighbour;
        }
        if let Some(furthest) = nearest.peek().filter(|_| nearest.len() == k) {
            self.limits[query] = furthest.squared_distance;
        }
    }
}
