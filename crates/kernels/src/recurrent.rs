//! RNN, GRU and LSTM layers over a whole sequence, with the gates in ONNX's order.

use std::ops::Range;

use crate::buffer::Scratch;
use crate::elementwise::{Apply, Function};
use crate::math::{gated_tanh, lstm_cell};
use crate::matrix::{Matrix, MatrixMut};
use crate::packed::{Order, PackedMatrix};
use crate::product::Epilogue;
use crate::simd::lanewise::InStep;
use crate::simd::{Isa, Kernel, Simd};
use crate::tile::TILE_ROWS;
use crate::work::Split;

/// About this many rows of input are projected in one product, and then stay in cache until their steps.
const PROJECTED_ROWS: usize = 48;
/// From this many sequences on, a narrow layer takes its input and its feedback in one product.
const JOINED_SEQUENCES: usize = 24;
/// The most inputs and states of a narrow layer. With more, the start and end of a tile cost little.
const NARROW: usize = 256;
/// The most sequences that advance together.
const MAX_SEQUENCES: usize = 96;

/// The kind of layer. Gates use the sigmoid, and candidate states use tanh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// One gate, with this activation.
    Plain(Function),
    /// Update, reset, candidate. With `late_reset`, the reset gate scales the candidate's product and not its input.
    Gru { late_reset: bool },
    /// Input, output, forget, candidate.
    Lstm,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Plain(_) => 1,
            Self::Gru { .. } => 3,
            Self::Lstm => 4,
        }
    }

    /// The hidden state, and for an LSTM also the cell state.
    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

/// One direction of a layer, with packed weights.
pub struct Recurrence {
    cell: Cell,
    projection: PackedMatrix,
    feedback: PackedMatrix,
    /// For a GRU that resets early, the candidate's part of the feedback.
    candidate: Option<PackedMatrix>,
    /// The projection beside the feedback, for a narrow layer that only adds the two.
    joined: Option<PackedMatrix>,
}

/// A batch of sequences.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    /// `[time, sequence, feature]`.
    pub values: &'a [f32],
    pub count: usize,
    /// Past its length, a sequence keeps its states and gives zeros.
    pub lengths: Option<&'a [i64]>,
    pub backwards: bool,
}

impl Recurrence {
    /// Both matrices are `[gates · width, inputs]`. `biases` holds that of the projection, then that of the feedback.
    pub fn new(isa: Isa, cell: Cell, projection: Matrix<'_>, feedback: Matrix<'_>, biases: Option<&[f32]>) -> Self {
        let (all, width) = (feedback.rows, feedback.columns);
        assert!(all == cell.gates() * width && projection.rows == all);
        let pack = |weights: Matrix<'_>, rows: Range<usize>, first_bias: usize| {
            let bias = biases.map(|biases| &biases[first_bias..][rows.clone()]);
            PackedMatrix::new(isa, weights.part(rows, 0..weights.columns), Order::OutputMajor, bias)
        };
        let together = if cell == (Cell::Gru { late_reset: false }) { 2 * width } else { all };
        let join = || {
            let weights = Vec::from_iter((0..all).flat_map(|row| [projection.row(row), feedback.row(row)].concat()));
            let bias = biases.map(|biases| Vec::from_iter((0..all).map(|row| biases[row] + biases[all + row])));
            PackedMatrix::new(isa, Matrix::new(&weights, weights.len() / all), Order::OutputMajor, bias.as_deref())
        };
        Self {
            cell,
            joined: (!matches!(cell, Cell::Gru { .. }) && projection.columns + width <= NARROW).then(join),
            projection: pack(projection, 0..all, 0),
            feedback: pack(feedback, 0..together, all),
            candidate: (together < all).then(|| pack(feedback, together..all, all)),
        }
    }

    /// The multiply-adds of one step of one sequence.
    pub fn work(&self) -> usize {
        self.projection.outputs * (self.projection.inputs + self.feedback.inputs)
    }

    /// `output` is `[time + states, sequence, width]`. The states at its end are read first, and updated.
    pub fn run(&self, sequences: Sequences<'_>, output: &mut [f32], split: Split) {
        let (width, rows) = (self.feedback.inputs, output.len() / (sequences.count * self.feedback.inputs));
        assert_eq!(sequences.values.len(), (rows - self.cell.states()) * sequences.count * self.projection.inputs);
        let parts = sequences.count.div_ceil(MAX_SEQUENCES).max(split.parts());
        let share = sequences.count.div_ceil(parts).next_multiple_of(TILE_ROWS);
        let blocks = MatrixMut::new(output, sequences.count * width).into_blocks(rows, share * width);
        split.for_each(blocks, |([_, left], output)| self.run_part(sequences, left / width, output));
    }

    /// The sequences from `first` on, as many as `output` has columns for.
    fn run_part(&self, sequences: Sequences<'_>, first: usize, mut output: MatrixMut<'_>) {
        let (features, width, gates) = (self.projection.inputs, self.feedback.inputs, self.projection.outputs);
        let (steps, count) = (output.rows - self.cell.states(), output.columns / width);
        let joined = self.joined.as_ref().filter(|_| sequences.count >= JOINED_SEQUENCES);
        let together = if count == sequences.count && joined.is_none() { PROJECTED_ROWS.div_ceil(count) } else { 1 };
        let mut scratch = Scratch::new(count * ((together + 1) * gates + features + 3 * width));
        let (projected, rest) = scratch.split_at_mut(together * count * gates);
        let (both, rest) = rest.split_at_mut(count * (features + width));
        let (fed_back, states) = rest.split_at_mut(count * gates);
        for (index, state) in states.chunks_exact_mut(count * width).take(self.cell.states()).enumerate() {
            state.copy_from_slice(output.row(steps + index));
        }
        for done in (0..steps).step_by(together) {
            let length = together.min(steps - done);
            let start = if sequences.backwards { steps - done - length } else { done };
            let input = &sequences.values[(start * sequences.count + first) * features..][..length * count * features];
            let all = MatrixMut::new(&mut projected[..length * count * gates], gates);
            if let Some(joined) = joined {
                for (row, both) in both.chunks_exact_mut(features + width).enumerate() {
                    both[..features].copy_from_slice(&input[row * features..][..features]);
                    both[features..].copy_from_slice(&states[row * width..][..width]);
                }
                joined.multiply(Matrix::new(both, features + width), all, Epilogue::Store, Split::No);
            } else {
                self.projection.multiply(Matrix::new(input, features), all, Epilogue::Store, Split::No);
            }
            for turn in 0..length {
                let offset = if sequences.backwards { length - 1 - turn } else { turn };
                self.feedback.isa.run(Advance {
                    layer: self,
                    projected: &mut projected[offset * count * gates..][..count * gates],
                    has_feedback: joined.is_some(),
                    fed_back,
                    states,
                    lengths: sequences.lengths.map(|lengths| &lengths[first..]),
                    time: start + offset,
                    output: output.row(start + offset),
                });
            }
        }
        for (index, state) in states.chunks_exact(count * width).take(self.cell.states()).enumerate() {
            output.row(steps + index).copy_from_slice(state);
        }
    }
}

/// One time step of several sequences.
struct Advance<'a> {
    layer: &'a Recurrence,
    projected: &'a mut [f32],
    /// Whether `projected` includes it already.
    has_feedback: bool,
    fed_back: &'a mut [f32],
    /// All hidden states, then all cell states.
    states: &'a mut [f32],
    lengths: Option<&'a [i64]>,
    time: usize,
    output: &'a mut [f32],
}

impl Kernel for Advance<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { layer, projected, has_feedback, fed_back, states, lengths, time, output } = self;
        let (width, all) = (layer.feedback.inputs, layer.projection.outputs);
        let (count, (hidden, cells)) = (output.len() / width, states.split_at_mut(output.len()));
        // A GRU needs the feedback apart from the input.
        let is_gru = matches!(layer.cell, Cell::Gru { .. });
        let (sums, epilogue) =
            if is_gru { (&mut *fed_back, Epilogue::Store) } else { (&mut *projected, Epilogue::Add) };
        if !has_feedback && count == 1 {
            layer.feedback.multiply_row(simd, hidden, &mut sums[..layer.feedback.outputs], epilogue, time % 2 == 1);
        } else if !has_feedback {
            let sums = MatrixMut::strided(sums, count, layer.feedback.outputs, all);
            layer.feedback.multiply(Matrix::new(hidden, width), sums, epilogue, Split::No);
        }
        for (gates, shares) in projected.chunks_exact_mut(all).zip(fed_back.chunks_exact(all)).filter(|_| is_gru) {
            for (gate, share) in gates[..2 * width].iter_mut().zip(shares) {
                *gate += share;
            }
            Apply { function: Function::Sigmoid, values: &mut gates[..2 * width] }.run(simd);
        }
        if let Some(candidate) = &layer.candidate {
            for row in 0..count {
                output[row * width..][..width].copy_from_slice(&hidden[row * width..][..width]);
                scale(&mut output[row * width..][..width], &projected[row * all + width..]);
            }
            let shares = MatrixMut::strided(&mut fed_back[2 * width..], count, width, all);
            candidate.multiply(Matrix::new(output, width), shares, Epilogue::Store, Split::No);
        }

        for row in 0..count {
            let (hidden, output) = (&mut hidden[row * width..][..width], &mut output[row * width..][..width]);
            if lengths.is_some_and(|lengths| lengths[row] <= time as i64) {
                output.fill(0.0);
                continue;
            }
            let (gates, candidate) = projected[row * all..][..all].split_at_mut(all - width);
            match layer.cell {
                Cell::Plain(function) => {
                    simd.run(Apply { function, values: candidate });
                    hidden.copy_from_slice(candidate);
                }
                Cell::Gru { late_reset } => {
                    let share = &mut fed_back[row * all + 2 * width..][..width];
                    if late_reset {
                        scale(share, &gates[width..]);
                    }
                    update_gru(simd, &gates[..width], candidate, share, hidden);
                }
                Cell::Lstm => update_lstm(simd, gates, candidate, &mut cells[row * width..][..width], hidden),
            }
            output.copy_from_slice(hidden);
        }
    }
}

#[inline(always)]
fn scale(values: &mut [f32], factors: &[f32]) {
    for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
}

#[inline(always)]
fn update_gru<S: Simd>(simd: S, update: &[f32], candidate: &mut [f32], share: &[f32], hidden: &mut [f32]) {
    for (candidate, share) in candidate.iter_mut().zip(share) {
        *candidate += share;
    }
    Apply { function: Function::Tanh, values: candidate }.run(simd);
    for ((hidden, update), candidate) in hidden.iter_mut().zip(update).zip(candidate) {
        *hidden = (1.0 - update) * *candidate + update * *hidden;
    }
}

#[inline(always)]
fn update_lstm<S: Simd>(simd: S, gates: &[f32], candidate: &[f32], cell: &mut [f32], hidden: &mut [f32]) {
    let width = cell.len();
    let (input, output, forget) = (&gates[..width], &gates[width..][..width], &gates[2 * width..][..width]);
    let (candidate, hidden) = (&candidate[..width], &mut hidden[..width]);
    macro_rules! update {
        ($simd:expr, $starts:expr) => {
            for at in $starts {
                let gates = [$simd.load(&input[at..]), $simd.load(&forget[at..]), $simd.load(&candidate[at..])];
                let next = lstm_cell($simd, $simd.load(&cell[at..]), gates);
                $simd.store(&mut cell[at..], next);
            }
            for at in $starts {
                $simd.store(&mut hidden[at..], gated_tanh($simd, $simd.load(&output[at..]), $simd.load(&cell[at..])));
            }
        };
    }
    let step = InStep::<S, 4>::LANES;
    update!(InStep::<S, 4>(simd), (0..width / step).map(|index| index * step));
    update!(simd, (width / step * step..width).step_by(S::LANES));
}
