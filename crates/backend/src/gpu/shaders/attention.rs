//! Attention in one pass over the keys, with the online softmax of Milakov and Gimelshein (2018).
//!
//! A thread has one head of two queries of a sequence, so each key and value that it reads serves twice, and it keeps
//! their results in registers. Neighbouring threads mostly read the same key at the same time.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::quads::{Line, Quad, Rows, read, write};
use crate::gpu::kernels::Ragged;

pub const THREADS: usize = 128;
/// The keys that are scored together, for one reading of the queries.
const KEYS: usize = 8;
const LOWEST: f32 = f32::MIN;
const LENGTH: usize = Ragged::LENGTH;
const PLACE: usize = Ragged::PLACE;
const FIRST: usize = Ragged::FIRST;
const ORDER: usize = Ragged::ORDER;
const PAIRS: usize = Ragged::PAIRS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Widths {
    pub key: usize,
    pub value: usize,
}

/// `output` is `[sequences, heads, queries, width]` like the others, though it lies in another order. Each head of each
/// sequence gets `pairs` threads.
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
    pairs: usize,
    #[comptime] widths: Widths,
) {
    let pair = ABSOLUTE_POS % pairs;
    let head = ABSOLUTE_POS / pairs % queries.shape(1);
    let sequence = ABSOLUTE_POS / pairs / queries.shape(1);
    let tokens = keys.shape(2);
    let work = find_work(ragged, pair, tokens, queries.shape(2));
    if sequence >= queries.shape(0) || work.length == 0 {
        terminate!();
    }
    let query_rows = head_of::<N>(queries, sequence, head, widths.key);
    let key_rows = head_of::<N>(keys, sequence, head, widths.key);
    let value_rows = head_of::<N>(values, sequence, head, widths.value);
    let mask_rows = bias_of(mask, sequence, head);
    let place_rows = bias_of(by_place, sequence, head);
    let query_factor_rows = bias_of(query_factors, sequence, head);
    let key_factor_rows = bias_of(key_factors, sequence, head);

    let quads = comptime![widths.value.div_ceil(4)];
    let mut sums = Array::<Quad>::new(comptime![2 * quads]);
    let mut weights = Array::<f32>::new(2usize);
    let mut highest = Array::<f32>::new(2usize);
    let mut own_factors = Array::<f32>::new(2usize);
    #[unroll]
    for own in 0..2usize {
        highest[own] = LOWEST;
        own_factors[own] = element(query_factors, &query_factor_rows, work.queries[own], 0);
    }
    // Each thread has a column of this to itself. Unlike registers, it can be indexed by a loop.
    let mut products = Shared::<[f32]>::new_slice(comptime![2 * KEYS * THREADS]);
    let column = UNIT_POS as usize;

    for chunk in 0..work.length.div_ceil(KEYS) {
        let first_place = chunk * KEYS;
        let mut chunk_keys = Array::<usize>::new(KEYS);
        #[unroll]
        for index in 0..KEYS {
            chunk_keys[index] = key_at(ragged, work.first, work.length, first_place + index, tokens);
        }
        let dots = dot_products::<N>(queries, &query_rows, &work.queries, keys, &key_rows, &chunk_keys);
        #[unroll]
        for index in 0..comptime![2 * KEYS] {
            products[index * THREADS + column] = dots[index];
        }

        for index in 0..min(work.length - first_place, KEYS) {
            let place = first_place + index;
            let key = key_at(ragged, work.first, work.length, place, tokens);
            let key_factor = element(key_factors, &key_factor_rows, 0, key);
            let mut shares = Array::<f32>::new(2usize);
            #[unroll]
            for own in 0..2usize {
                let score = products[(2 * index + own) * THREADS + column] * scale
                    + element(by_place, &place_rows, work.place + own, place)
                    + own_factors[own] * key_factor
                    + element(mask, &mask_rows, work.queries[own], key);
                if score > highest[own] {
                    let shrink = (highest[own] - score).exp();
                    weights[own] *= shrink;
                    #[unroll]
                    for quad in 0..quads {
                        sums[2 * quad + own] *= Quad::new(shrink);
                    }
                    highest[own] = score;
                }
                shares[own] = (score - highest[own]).exp();
                weights[own] += shares[own];
            }
            let line = value_rows.line(key);
            #[unroll]
            for quad in 0..quads {
                let value = read::<N>(values, &line, 4 * quad);
                #[unroll]
                for own in 0..2usize {
                    sums[2 * quad + own] = fma(Quad::new(shares[own]), value, sums[2 * quad + own]);
                }
            }
        }
    }

    let output_rows = head_of::<N>(&*output, sequence, head, widths.value);
    #[unroll]
    for own in 0..2usize {
        let line = output_rows.line(work.queries[own]);
        let share = Quad::new(1.0f32 / weights[own]);
        #[unroll]
        for quad in 0..quads {
            write::<N>(output, &line, 4 * quad, sums[2 * quad + own] * share);
        }
    }
}

/// A thread's queries, and their sequence.
#[derive(CubeType)]
struct Work {
    /// Their rows. One that is absent or unwanted is past the last query, where reads give zeros and writes do nothing.
    queries: Array<usize>,
    /// That of the first query in the sequence.
    place: usize,
    /// 0 if there is nothing to do.
    length: usize,
    /// Where the sequence starts in the ragged table's list of rows.
    first: usize,
}

#[cube]
fn find_work(ragged: ComptimeOption<&Tensor<f32>>, pair: usize, tokens: usize, wanted: usize) -> Work {
    let mut queries = Array::<usize>::new(2usize);
    #[comptime]
    match ragged {
        ComptimeOption::Some(table) => {
            let listed = entry(table, PAIRS, pair, tokens, tokens);
            let row = max(listed, 1) - 1;
            let length = entry(table, LENGTH, row, tokens, tokens);
            let place = entry(table, PLACE, row, tokens, tokens);
            let first = entry(table, FIRST, row, tokens, tokens - length);
            let next = key_at(ragged, first, length, place + 1, tokens);
            queries[0] = row;
            queries[1] = next;
            Work { queries, place, length: select(listed > 0 && min(row, next) < wanted, length, 0), first }
        }
        ComptimeOption::None => {
            queries[0] = 2 * pair;
            queries[1] = 2 * pair + 1;
            Work { queries, place: 2 * pair, length: tokens, first: 0usize.runtime() }
        }
    }
}

/// The row of the key at `place`. Past the sequence's end it is `tokens`, which is no row.
#[cube]
fn key_at(ragged: ComptimeOption<&Tensor<f32>>, first: usize, length: usize, place: usize, tokens: usize) -> usize {
    let mut key = tokens;
    if place < length {
        key = place;
        #[comptime]
        if let ComptimeOption::Some(table) = ragged {
            key = entry(table, ORDER, first + place, tokens, tokens);
        }
    }
    key
}

/// A number from the table of a ragged batch, cut to `most` so that no table can lead outside a tensor.
#[cube]
fn entry(table: &Tensor<f32>, #[comptime] line: usize, column: usize, columns: usize, most: usize) -> usize {
    min(usize::cast_from(table[line * columns + column]), most)
}

/// For each key in turn, its products with the two queries.
#[cube]
fn dot_products<N: Size>(
    queries: &Tensor<Vector<f32, N>>,
    query_rows: &Rows,
    own_queries: &Array<usize>,
    keys: &Tensor<Vector<f32, N>>,
    key_rows: &Rows,
    chunk_keys: &Array<usize>,
) -> Array<f32> {
    let mut dots = Array::<f32>::new(comptime![2 * KEYS]);
    for quad in 0..key_rows.first.count.div_ceil(4) {
        let first = read::<N>(queries, &query_rows.line(own_queries[0]), 4 * quad);
        let second = read::<N>(queries, &query_rows.line(own_queries[1]), 4 * quad);
        #[unroll]
        for index in 0..KEYS {
            let key = read::<N>(keys, &key_rows.line(chunk_keys[index]), 4 * quad);
            #[unroll]
            for lane in 0..4usize {
                dots[2 * index] = fma(first.extract(lane), key.extract(lane), dots[2 * index]);
                dots[2 * index + 1] = fma(second.extract(lane), key.extract(lane), dots[2 * index + 1]);
            }
        }
    }
    dots
}

#[cube]
fn head_of<N: Size>(tensor: &Tensor<Vector<f32, N>>, sequence: usize, head: usize, #[comptime] width: usize) -> Rows {
    let start = sequence * tensor.stride(0) + head * tensor.stride(1);
    let first = Line { start, step: tensor.stride(3), count: width.runtime() };
    Rows { first, stride: tensor.stride(2), count: tensor.shape(2) }
}

/// A row for each query.
#[cube]
fn bias_of(bias: ComptimeOption<&Tensor<f32>>, sequence: usize, head: usize) -> Rows {
    #[comptime]
    match bias {
        ComptimeOption::Some(bias) => {
            let start = sequence * bias.stride(0) + head * bias.stride(1);
            let first = Line { start, step: bias.stride(3), count: bias.shape(3) };
            Rows { first, stride: bias.stride(2), count: bias.shape(2) }
        }
        ComptimeOption::None => {
            let zero = 0usize.runtime();
            Rows { first: Line { start: zero, step: zero, count: zero }, stride: zero, count: zero }
        }
    }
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
