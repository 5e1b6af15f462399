//! Which queries a thread has, and where their sequence's keys are.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::Form;
use crate::gpu::kernels::Ragged;

const LENGTH: usize = Ragged::LENGTH;
const PLACE: usize = Ragged::PLACE;
const FIRST: usize = Ragged::FIRST;
const ORDER: usize = Ragged::ORDER;
const GROUPS: usize = Ragged::GROUPS;

#[derive(CubeType)]
pub struct Work {
    /// Their rows. One that is absent or unwanted is past the last query, where reads give zeros and writes do nothing.
    pub queries: Array<usize>,
    pub has_wanted_query: bool,
    /// That of the first query in the sequence.
    pub place: usize,
    /// That of the sequence; 0 if the group is spare.
    pub length: usize,
    /// Where the sequence starts in the ragged table's list of rows.
    pub first: usize,
    /// The rows of all sequences.
    pub tokens: usize,
}

/// The work of the thread that is `member` of `group`. Only the first `wanted` of the `tokens` are queries.
#[cube]
pub fn find_work(
    ragged: ComptimeOption<&Tensor<f32>>,
    group: usize,
    member: usize,
    tokens: usize,
    wanted: usize,
    #[comptime] form: Form,
) -> Work {
    let mut place = group * comptime![form.group()];
    let mut length = tokens;
    let mut first = 0usize;
    #[comptime]
    if let ComptimeOption::Some(table) = ragged {
        let listed = entry(table, GROUPS, group, tokens, tokens);
        let row = max(listed, 1) - 1;
        place = entry(table, PLACE, row, tokens, tokens);
        length = select(listed > 0, entry(table, LENGTH, row, tokens, tokens), 0);
        first = entry(table, FIRST, row, tokens, tokens - length);
    }
    place += member * form.queries;
    let mut queries = Array::<usize>::new(form.queries);
    let mut has_wanted_query = false;
    #[unroll]
    for own in 0..form.queries {
        queries[own] = place + own;
        #[comptime]
        if let ComptimeOption::Some(_) = ragged {
            queries[own] = key_at(ragged, first, length, place + own, tokens);
        }
        has_wanted_query = has_wanted_query || queries[own] < wanted;
    }
    Work { queries, has_wanted_query, place, length, first, tokens }
}

/// The row of the key at `place`. Past the sequence's end it is `tokens`, which is no row.
#[cube]
pub fn key_at(ragged: ComptimeOption<&Tensor<f32>>, first: usize, length: usize, place: usize, tokens: usize) -> usize {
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
