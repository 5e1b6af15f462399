//! Exact nearest neighbours of some objects, among others that stream past.
//!
//! The squared distance of two objects is the mean of ‖q − x‖² over the bands that both have. One matrix product gives
//! a lower bound of it for every pair. The few pairs whose bound could enter a ranking are then measured directly, so
//! the result depends on neither the product's rounding, the blocks nor the threads.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use lcembed_kernels::{Epilogue, Isa, Matrix, MatrixMut, Order, PackedMatrix, Split};
use rayon::prelude::*;

use crate::objects::{Objects, Shape};

/// The most queries of one task. With [`TILE_ROWS`], its product stays in the L2 cache.
const GROUP_QUERIES: usize = 256;
const TILE_ROWS: usize = 96;
/// The bounds that are compared at once. A panel of the product is a multiple of it.
const RUN: usize = 16;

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

/// Which factor of the product a row is.
#[derive(Clone, Copy)]
enum Factor {
    Query,
    Candidate,
}

/// Turns objects into rows whose product bounds the sum of ‖q‖² + ‖x‖² − 2 q·x over their shared bands from below.
struct Screen {
    shape: Shape,
    /// Embeddings share a large common part, which would loosen the bound.
    centre: Vec<f32>,
    /// Shrinks the squared norms by more than the product and the direct sum can err.
    shrink: f32,
}

impl Screen {
    fn new(queries: &Objects) -> Self {
        let shape = queries.shape;
        let shrink = 1.0 - 2.0 * (shape.bands * (shape.width + 2) + 16) as f32 * f32::EPSILON;
        Self { shape, centre: queries.centre(), shrink }
    }

    /// Each band has two more columns: its squared norm, and a one that picks up the other factor's.
    fn columns(&self) -> usize {
        self.shape.bands * (self.shape.width + 2)
    }

    fn write_row(&self, objects: &Objects, object: usize, factor: Factor, row: &mut [f32]) {
        let width = self.shape.width;
        for (band, row) in row.chunks_exact_mut(width + 2).enumerate() {
            let Some(vector) = objects.band(object, band) else {
                row.fill(0.0);
                continue;
            };
            let centre = &self.centre[band * width..][..width];
            let norm = self.shrink * squared_distance(vector, centre);
            let (gain, ends) = match factor {
                Factor::Query => (-2.0, [norm, 1.0]),
                Factor::Candidate => (1.0, [1.0, norm]),
            };
            for ((to, value), centre) in row.iter_mut().zip(vector).zip(centre) {
                *to = gain * (value - centre);
            }
            row[width..].copy_from_slice(&ends);
        }
    }
}

fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    // Separate sums let the compiler use vectors.
    let mut sums = [0.0; RUN];
    let ((a_runs, a_rest), (b_runs, b_rest)) = (a.as_chunks::<RUN>(), b.as_chunks::<RUN>());
    for (a, b) in a_runs.iter().zip(b_runs) {
        for lane in 0..RUN {
            sums[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]);
        }
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b)).sum();
    sums.iter().sum::<f32>() + rest
}

/// Some consecutive queries, and their rankings so far.
struct Group {
    first: usize,
    packed: PackedMatrix,
    /// The furthest neighbour is on top.
    nearest: Vec<BinaryHeap<Neighbour>>,
    /// The squared distance to beat for each query, padded to whole runs with one that nothing beats.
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
    screen: Screen,
    groups: Vec<Group>,
    rows: Vec<f32>,
    offered: usize,
}

impl<'a> Search<'a> {
    pub fn new(queries: &'a Objects, k: usize, same_id: SameId) -> Self {
        let screen = Screen::new(queries);
        // Twice as many tasks as threads even out the time that one thread spends reading.
        let size = queries.len().div_ceil(2 * rayon::current_num_threads()).max(1);
        let size = size.next_multiple_of(RUN).min(GROUP_QUERIES);
        let group = |index: usize| {
            let first = index * size;
            let (count, columns) = (size.min(queries.len() - first), screen.columns());
            let mut rows = vec![0.0; count * columns];
            for (query, row) in rows.chunks_exact_mut(columns).enumerate() {
                screen.write_row(queries, first + query, Factor::Query, row);
            }
            let packed = PackedMatrix::new(Isa::best(), Matrix::new(&rows, columns), Order::OutputMajor, None);
            let mut limits = vec![f32::INFINITY; count];
            limits.resize(count.next_multiple_of(RUN), f32::NEG_INFINITY);
            Group { first, packed, nearest: vec![BinaryHeap::new(); count], limits }
        };
        let groups = (0..queries.len().div_ceil(size)).into_par_iter().map(group).collect();
        Self { question: Question { queries, k, same_id }, screen, groups, rows: Vec::new(), offered: 0 }
    }

    /// Measures every query against every one of `candidates`.
    pub fn offer(&mut self, candidates: &Objects) {
        let (screen, columns) = (&self.screen, self.screen.columns());
        for first in (0..candidates.len()).step_by(candidates.shape.block()) {
            let count = candidates.shape.block().min(candidates.len() - first);
            self.rows.resize(count * columns, 0.0);
            for (index, row) in self.rows.chunks_exact_mut(columns).enumerate() {
                screen.write_row(candidates, first + index, Factor::Candidate, row);
            }
            let block = Block { candidates, first, rows: &self.rows, offered: self.offered };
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

/// The screen's rows of the candidates from `first` on.
struct Block<'a> {
    candidates: &'a Objects,
    first: usize,
    rows: &'a [f32],
    offered: usize,
}

impl Group {
    fn meet(&mut self, question: Question<'_>, block: &Block<'_>) {
        let (columns, stride) = (self.packed.inputs(), self.limits.len());
        let mut bounds = vec![0.0; TILE_ROWS * stride];
        for (tile, rows) in block.rows.chunks(TILE_ROWS * columns).enumerate() {
            let count = rows.len() / columns;
            let output = MatrixMut::strided(&mut bounds, count, self.packed.outputs(), stride);
            self.packed.multiply(Matrix::new(rows, columns), output, Epilogue::Store, Split::No);
            for (row, bounds) in bounds.chunks_exact(stride).take(count).enumerate() {
                self.sift(question, block, block.first + tile * TILE_ROWS + row, bounds);
            }
        }
    }

    /// Measures a candidate against the queries whose rankings it might enter.
    fn sift(&mut self, question: Question<'_>, block: &Block<'_>, candidate: usize, bounds: &[f32]) {
        // A bound is a sum over the shared bands, which are at most the candidate's own.
        let per_band = 1.0 / block.candidates.bands[candidate].count_ones() as f32;
        for (run, bounds) in bounds.as_chunks::<RUN>().0.iter().enumerate() {
            let limits = &self.limits.as_chunks::<RUN>().0[run];
            let any_passes = (0..RUN).fold(false, |any, lane| any | (bounds[lane] * per_band < limits[lane]));
            if any_passes {
                for (query, bound) in (run * RUN..).zip(bounds) {
                    if bound * per_band < self.limits[query] {
                        self.measure(question, query, block, candidate);
                    }
                }
            }
        }
    }

    #[inline(never)]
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
