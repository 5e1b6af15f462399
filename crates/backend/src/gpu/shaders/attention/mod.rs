//! Attention in one pass over the keys, with the online softmax of Milakov and Gimelshein (2018).
//!
//! A thread has one head of one or two queries of a sequence, and keeps their results in registers. It takes the keys a
//! chunk at a time: their products with its queries, then the softmax, then the values.

mod half;
mod work;

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use work::{Work, find_work, key_at};

use super::quads::{Line, Quad, Rows, read, write};
use super::tensor_cores::ALIGNMENT;
use crate::gpu::kernels::Ragged;

const LOWEST: f32 = f32::MIN;

/// How a thread gets its keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keys {
    /// From global memory. A block has the threads of many short sequences.
    Direct,
    /// Through shared memory, which a block fills together. All its threads have one sequence.
    Shared,
    /// The same in float16, for the tensor cores. A thread has one query.
    Half,
}

/// Each is compiled apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub key_width: usize,
    pub value_width: usize,
    /// Of a thread. With two, each key and value that it reads serves twice.
    pub queries: usize,
    pub keys: Keys,
}

impl Form {
    /// The queries that are looked up together, as neighbours in one sequence.
    pub fn group(self) -> usize {
        Ragged::group(self.keys != Keys::Direct)
    }

    pub fn group_threads(self) -> usize {
        self.group() / self.queries
    }

    pub fn block_threads(self) -> usize {
        if self.keys == Keys::Direct { 128 } else { self.group_threads() }
    }

    /// The keys that are scored together, for one reading of the queries.
    fn chunk(self) -> usize {
        match self.keys {
            Keys::Direct => 4 * self.queries,
            Keys::Shared => 4 * self.queries * self.queries,
            Keys::Half => 32,
        }
    }

    /// The length of a row of `scores`.
    fn pitch(self) -> usize {
        self.block_threads() + 4
    }

    fn key_quads(self) -> usize {
        self.key_width.div_ceil(4)
    }

    fn value_quads(self) -> usize {
        self.value_width.div_ceil(4)
    }
}

/// `output` is `[sequences, heads, queries, width]` like the others, though it lies in another order. Each head of each
/// sequence gets the threads for `groups` groups.
#[cube(launch_unchecked)]
pub fn attention<N: Size>(
    queries: &Tensor<Vector<f32, N>>,
    keys: &Tensor<Vector<f32, N>>,
    values: &Tensor<Vector<f32, N>>,
    mask: ComptimeOption<&Tensor<f32>>,
    by_place: ComptimeOption<&Tensor<f32>>,
    query_factors: ComptimeOption<&Tensor<f32>>,
    key_factors: ComptimeOption<&Tensor<f32>>,
    ragged: ComptimeOption<&Tensor<f32>>,
    output: &mut Tensor<Vector<f32, N>>,
    scale: f32,
    groups: usize,
    #[comptime] form: Form,
) {
    let is_direct = comptime![form.keys == Keys::Direct];
    let (chunk, pitch) = (comptime![form.chunk()], comptime![form.pitch()]);
    let thread = UNIT_POS as usize;
    let mut group = CUBE_POS;
    if is_direct {
        group = ABSOLUTE_POS / comptime![form.group_threads()];
    }
    let head = group / groups % queries.shape(1);
    let sequence = group / groups / queries.shape(1);
    let (tokens, wanted) = (keys.shape(2), queries.shape(2));
    let member = thread % comptime![form.group_threads()];
    let work = find_work(ragged, group % groups, member, tokens, wanted, form);
    // Where a block shares its keys, a thread without a query still fetches some.
    if sequence >= queries.shape(0) || work.length == 0 || (is_direct && !work.has_wanted_query) {
        terminate!();
    }
    let query_rows = head_of::<N>(queries, sequence, head, wanted, form.key_width);
    let key_rows = head_of::<N>(keys, sequence, head, tokens, form.key_width);
    let value_rows = head_of::<N>(values, sequence, head, tokens, form.value_width);
    let mask_rows = sized(&bias_of(mask, sequence, head), wanted, tokens, form);
    let place_rows = bias_of(by_place, sequence, head);
    let query_factor_rows = bias_of(query_factors, sequence, head);
    let key_factor_rows = sized(&bias_of(key_factors, sequence, head), wanted, tokens, form);

    let quads = comptime![form.value_quads()];
    let mut sums = Array::<Quad>::new(comptime![form.queries * quads]);
    let mut weights = Array::<f32>::new(form.queries);
    let mut highest = Array::<f32>::new(form.queries);
    let mut own_factors = Array::<f32>::new(form.queries);
    #[unroll]
    for own in 0..form.queries {
        highest[own] = LOWEST;
        own_factors[own] = element(query_factors, &query_factor_rows, work.queries[own], 0);
    }
    // A row for each key and query, and a column for each thread. Unlike registers, it can be indexed by a loop.
    let score_rows = comptime![if form.keys == Keys::Half { half::SCORE_ROWS } else { form.queries * chunk }];
    let mut scores = Shared::<[f32]>::new_aligned_slice(comptime![score_rows * pitch], ALIGNMENT);
    let staged_rows = comptime![if form.keys == Keys::Shared { chunk } else { 1 }];
    let mut staged_keys = Shared::<[Quad]>::new_slice(comptime![staged_rows * form.key_quads()]);
    let mut staged_values = Shared::<[Quad]>::new_slice(comptime![staged_rows * quads]);

    for turn in 0..work.length.div_ceil(chunk) {
        let first_place = turn * chunk;
        let count = select(work.has_wanted_query, min(work.length - first_place, chunk), 0);
        if comptime![form.keys == Keys::Half] {
            half::score::<N>(queries, &query_rows, keys, &key_rows, ragged, &work, first_place, &mut scores, form);
        } else {
            if comptime![!is_direct] {
                sync_cube();
                stage::<N>(keys, &key_rows, ragged, &work, first_place, &mut staged_keys, form.key_width, form);
                stage::<N>(values, &value_rows, ragged, &work, first_place, &mut staged_values, form.value_width, form);
                sync_cube();
            }
            if count > 0 {
                let dots = dot_products::<N>(
                    queries,
                    &query_rows,
                    keys,
                    &key_rows,
                    &staged_keys,
                    ragged,
                    &work,
                    first_place,
                    form,
                );
                #[unroll]
                for row in 0..score_rows {
                    scores[row * pitch + thread] = dots[row];
                }
            }
        }

        let mut before = Array::<f32>::new(form.queries);
        #[unroll]
        for own in 0..form.queries {
            before[own] = highest[own];
        }
        for index in range_stepped(0usize.runtime(), count, step_of_one(&work, form)) {
            let place = first_place + index;
            let key = key_at(ragged, work.first, work.length, place, tokens);
            let key_factor = element(key_factors, &key_factor_rows, 0, key);
            #[unroll]
            for own in 0..form.queries {
                let at = (index * form.queries + own) * pitch + thread;
                let score = scores[at] * scale
                    + element(by_place, &place_rows, work.place + own, place)
                    + own_factors[own] * key_factor
                    + element(mask, &mask_rows, work.queries[own], key);
                highest[own] = select(score > highest[own], score, highest[own]);
                scores[at] = score;
            }
        }
        #[unroll]
        for own in 0..form.queries {
            if highest[own] > before[own] {
                let shrink = (before[own] - highest[own]).exp();
                weights[own] *= shrink;
                #[unroll]
                for quad in 0..quads {
                    sums[quad * form.queries + own] *= Quad::new(shrink);
                }
            }
        }

        for index in 0..count {
            let mut shares = Array::<f32>::new(form.queries);
            #[unroll]
            for own in 0..form.queries {
                shares[own] = (scores[(index * form.queries + own) * pitch + thread] - highest[own]).exp();
                weights[own] += shares[own];
            }
            if comptime![form.keys == Keys::Half] {
                scores[index * pitch + thread] = shares[0];
            } else {
                let line = value_rows.line(key_at(ragged, work.first, work.length, first_place + index, tokens));
                #[unroll]
                for quad in 0..quads {
                    let value = if is_direct {
                        read::<N>(values, &line, 4 * quad)
                    } else {
                        staged_values[index * quads + quad]
                    };
                    #[unroll]
                    for own in 0..form.queries {
                        let sum = comptime![quad * form.queries + own];
                        sums[sum] = fma(Quad::new(shares[own]), value, sums[sum]);
                    }
                }
            }
        }
        if comptime![form.keys == Keys::Half] {
            half::add_values::<N>(values, &value_rows, ragged, &work, first_place, count, &mut scores, &mut sums, form);
        }
    }

    let output_rows = head_of::<N>(&*output, sequence, head, wanted, form.value_width);
    #[unroll]
    for own in 0..form.queries {
        let line = output_rows.line(work.queries[own]);
        let share = Quad::new(1.0f32 / weights[own]);
        #[unroll]
        for quad in 0..quads {
            write::<N>(output, &line, 4 * quad, sums[quad * form.queries + own] * share);
        }
    }
}

/// On a GPU that takes one query, the compiler cannot see that this is 1. So it does not unroll the loop into more
/// registers than there are.
#[cube]
fn step_of_one(work: &Work, #[comptime] form: Form) -> usize {
    if comptime![form.queries == 1] { min(work.tokens, 1) } else { 1usize.runtime() }
}

/// A quad of the key or the value at `place` in the sequence. Past its end there are zeros.
#[cube]
fn quad_at<N: Size>(
    tensor: &Tensor<Vector<f32, N>>,
    rows: &Rows,
    ragged: ComptimeOption<&Tensor<f32>>,
    work: &Work,
    place: usize,
    quad: usize,
) -> Quad {
    read::<N>(tensor, &rows.line(key_at(ragged, work.first, work.length, place, work.tokens)), 4 * quad)
}

/// Copies a chunk of keys or values. Neighbouring threads read neighbouring quads.
#[cube]
#[allow(clippy::too_many_arguments)]
fn stage<N: Size>(
    tensor: &Tensor<Vector<f32, N>>,
    rows: &Rows,
    ragged: ComptimeOption<&Tensor<f32>>,
    work: &Work,
    first_place: usize,
    staged: &mut Shared<[Quad]>,
    #[comptime] width: usize,
    #[comptime] form: Form,
) {
    let quads = comptime![width.div_ceil(4)];
    let step = comptime![form.block_threads()] * step_of_one(work, form);
    for slot in range_stepped(UNIT_POS as usize, comptime![form.chunk() * quads], step) {
        staged[slot] = quad_at::<N>(tensor, rows, ragged, work, first_place + slot / quads, slot % quads);
    }
}

/// For each key of a chunk in turn, its products with the thread's queries.
#[cube]
#[allow(clippy::too_many_arguments)]
fn dot_products<N: Size>(
    queries: &Tensor<Vector<f32, N>>,
    query_rows: &Rows,
    keys: &Tensor<Vector<f32, N>>,
    key_rows: &Rows,
    staged: &Shared<[Quad]>,
    ragged: ComptimeOption<&Tensor<f32>>,
    work: &Work,
    first_place: usize,
    #[comptime] form: Form,
) -> Array<f32> {
    let (is_direct, chunk) = (comptime![form.keys == Keys::Direct], comptime![form.chunk()]);
    let mut rows = Array::<usize>::new(chunk);
    if is_direct {
        #[unroll]
        for index in 0..chunk {
            rows[index] = key_at(ragged, work.first, work.length, first_place + index, key_rows.count);
        }
    }
    let mut dots = Array::<f32>::new(comptime![form.queries * chunk]);
    for quad in range_stepped(0usize.runtime(), key_rows.first.count.div_ceil(4), step_of_one(work, form)) {
        let mut own_quads = Array::<Quad>::new(form.queries);
        #[unroll]
        for own in 0..form.queries {
            own_quads[own] = read::<N>(queries, &query_rows.line(work.queries[own]), 4 * quad);
        }
        #[unroll]
        for index in 0..chunk {
            let key = if is_direct {
                read::<N>(keys, &key_rows.line(rows[index]), 4 * quad)
            } else {
                staged[comptime![index * form.key_quads()] + quad]
            };
            #[unroll]
            for lane in 0..4usize {
                #[unroll]
                for own in 0..form.queries {
                    let dot = comptime![index * form.queries + own];
                    dots[dot] = fma(own_quads[own].extract(lane), key.extract(lane), dots[dot]);
                }
            }
        }
    }
    dots
}

#[cube]
fn head_of<N: Size>(
    tensor: &Tensor<Vector<f32, N>>,
    sequence: usize,
    head: usize,
    count: usize,
    #[comptime] width: usize,
) -> Rows {
    let start = sequence * tensor.stride(0) + head * tensor.stride(1);
    let first = Line { start, step: tensor.stride(3), count: width.runtime() };
    Rows { first, stride: tensor.stride(2), count }
}

/// A row for each query.
#[cube]
fn bias_of(bias: ComptimeOption<&Tensor<f32>>, sequence: usize, head: usize) -> Rows {
    #[comptime]
    match bias {
        ComptimeOption::Some(bias) => {
            let start = sequence * bias.stride(0) + head * bias.stride(1);
            let first = Line { start, step: bias.stride(3), count: extent(bias, 3usize) };
            Rows { first, stride: bias.stride(2), count: extent(bias, 2usize) }
        }
        ComptimeOption::None => {
            let zero = 0usize.runtime();
            Rows { first: Line { start: zero, step: zero, count: zero }, stride: zero, count: zero }
        }
    }
}

/// An axis with a stride of 0 repeats without end.
#[cube]
fn extent(bias: &Tensor<f32>, #[comptime] axis: usize) -> usize {
    select(bias.stride(axis) == 0, comptime![i32::MAX as usize], bias.shape(axis))
}

/// The same rows. With one query a thread is short of registers, so they get the equal sizes that it holds already.
#[cube]
fn sized(rows: &Rows, count: usize, length: usize, #[comptime] form: Form) -> Rows {
    let count = if comptime![form.queries == 1] { count } else { rows.count };
    let length = if comptime![form.queries == 1] { length } else { rows.first.count };
    Rows { first: Line { start: rows.first.start, step: rows.first.step, count: length }, stride: rows.stride, count }
}

/// 0 without a bias, and outside it.
#[cube]
fn element(bias: ComptimeOption<&Tensor<f32>>, rows: &Rows, query: usize, key: usize) -> f32 {
    let mut value = 0.0f32;
    #[comptime]
    if let ComptimeOption::Some(bias) = bias {
        let line = rows.line(query);
        if key < line.count {
            value = bias[line.start + key * line.step];
        }
    }
    value
}
