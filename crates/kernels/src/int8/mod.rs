//! Products of 8-bit integers, four times as fast as those of floats, for processors with AVX-512 VNNI.
//!
//! Each row of the input and each output's weights are scaled on their own, so that their largest value is 127.
//! Integer sums are exact, so results depend on neither the batch nor the threads.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
pub(crate) mod vnni;

use crate::buffer::{Aligned, Scratch};
use crate::elementwise::apply;
use crate::matrix::{Matrix, MatrixMut};
use crate::product::{Epilogue, for_each_part};
use crate::simd::Isa;
use crate::tile::TILE_ROWS;
use crate::work::{Split, count_multiply_adds};

/// The outputs of one panel.
pub(crate) const PANEL: usize = 64;
/// The inputs that one instruction adds up for each output.
pub(crate) const QUAD: usize = 4;

/// Proof that the processor has AVX-512 VNNI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vnni(Isa);

impl Isa {
    /// The integer instructions that go with this instruction set, if the processor has them.
    pub fn vnni(self) -> Option<Vnni> {
        #[cfg(target_arch = "x86_64")]
        if self.name() == "avx512" && is_x86_feature_detected!("avx512vnni") {
            return Some(Vnni(self));
        }
        None
    }
}

/// Calls a function of the module `vnni`.
macro_rules! with_vnni {
    ($proof:expr, $function:ident($($argument:expr),*)) => {{
        let _: $crate::Vnni = $proof;
        #[cfg(not(target_arch = "x86_64"))]
        {
            let _ = ($(&$argument),*);
            None.expect("no other processor gives a `Vnni`")
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a `Vnni` exists only where the function's instructions do.
        unsafe { $crate::int8::vnni::$function($($argument),*) }
    }};
}
pub(crate) use with_vnni;

/// The quantisation parameters of one vector.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quantisation {
    /// The value of one step.
    pub(crate) scale: f32,
    /// The L2 norms of the vector, and of what rounding changed.
    pub(crate) size: f32,
    pub(crate) change: f32,
}

/// Rows as unsigned bytes, with zero in the middle of their range. Each float of `bytes` holds four.
pub(crate) struct Int8Rows {
    /// Padded to whole tiles, with anything.
    pub(crate) bytes: Scratch,
    /// Floats from row to row.
    pub(crate) stride: usize,
    pub(crate) quantisations: Vec<Quantisation>,
}

impl Int8Rows {
    pub(crate) fn new(vnni: Vnni, rows: Matrix<'_>) -> Self {
        Self::quantised_by(rows, |row, bytes| with_vnni!(vnni, quantise_row(row, bytes)))
    }

    /// The rows, without those that pad the last tile.
    pub(crate) fn each(&self) -> impl Iterator<Item = &[f32]> {
        self.bytes.chunks_exact(self.stride).take(self.quantisations.len())
    }

    pub(crate) fn stride(columns: usize) -> usize {
        columns.next_multiple_of(16) / QUAD
    }

    pub(crate) fn quantised_by(rows: Matrix<'_>, quantise_row: impl Fn(&[f32], &mut [f32]) -> Quantisation) -> Self {
        let stride = Self::stride(rows.columns);
        let mut bytes = Scratch::new(rows.rows.next_multiple_of(TILE_ROWS) * stride);
        let round = |(row, bytes)| quantise_row(rows.row(row), bytes);
        let quantisations = bytes.chunks_exact_mut(stride).take(rows.rows).enumerate().map(round).collect();
        Self { bytes, stride, quantisations }
    }
}

/// The weights of a linear layer, quantised to int8.
pub struct Int8Matrix {
    pub(crate) vnni: Vnni,
    inputs: usize,
    outputs: usize,
    /// Panel after panel; in each, for every four inputs, four signed bytes per output.
    bytes: Aligned,
    /// The rest have an entry for each output, padded to whole panels. This one cancels the inputs' 128.
    starts: Vec<i32>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Int8Matrix {
    /// Rounds `weights`, which are `[outputs, inputs]`, with 1 to 65,536 inputs.
    pub fn new(vnni: Vnni, weights: Matrix<'_>, bias: Option<&[f32]>) -> Self {
        Self::with_quantisations(vnni, weights, bias).0
    }

    pub(crate) fn with_quantisations(
        vnni: Vnni,
        weights: Matrix<'_>,
        bias: Option<&[f32]>,
    ) -> (Self, Vec<Quantisation>) {
        let (outputs, inputs) = (weights.rows, weights.columns);
        assert!((1..=1 << 16).contains(&inputs) && outputs > 0, "the sums must fit 32 bits");
        let (padded, quads) = (outputs.next_multiple_of(PANEL), inputs.div_ceil(QUAD));
        let (mut bytes, mut starts, mut quantisations) = (Aligned::zeros(padded * quads), vec![0; padded], Vec::new());
        for (index, panel) in bytes.chunks_exact_mut(PANEL * quads).enumerate() {
            let rows = Int8Rows::new(vnni, weights.part(index * PANEL..outputs.min((index + 1) * PANEL), 0..inputs));
            for (column, row) in rows.each().enumerate() {
                let signed = row[..quads].iter().map(|quad| quad.to_bits() ^ 0x8080_8080);
                let sum: i32 = signed.clone().flat_map(u32::to_le_bytes).map(|byte| i32::from(byte as i8)).sum();
                starts[index * PANEL + column] = -128 * sum;
                panel[column..].iter_mut().step_by(PANEL).zip(signed).for_each(|(to, quad)| *to = f32::from_bits(quad));
            }
            quantisations.extend(rows.quantisations);
        }
        quantisations.resize(padded, Quantisation::default());
        let scales = quantisations.iter().map(|quantisation| quantisation.scale).collect();
        let mut bias = bias.unwrap_or_default().to_vec();
        bias.resize(padded, 0.0);
        (Self { vnni, inputs, outputs, bytes, starts, scales, bias }, quantisations)
    }

    /// The width of the rows that go in.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The width of the rows that come out.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Rounds each row of `input`, and multiplies it into the same row of `output`.
    pub fn multiply(&self, input: Matrix<'_>, output: MatrixMut<'_>, epilogue: Epilogue, split: Split) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        for_each_part(input, output, PANEL, split, |input, first_column, mut output| {
            count_multiply_adds(input.rows * self.inputs * output.columns);
            let rows = Int8Rows::new(self.vnni, input);
            let (tile_epilogue, afterwards) = epilogue.for_block(true, true);
            for left in (0..output.columns).step_by(PANEL) {
                let mut output = output.part(0..input.rows, left..output.columns.min(left + PANEL));
                let () =
                    with_vnni!(self.vnni, multiply_panel(self, &rows, first_column + left, &mut output, tile_epilogue));
                if let Some(function) = afterwards {
                    (0..input.rows).for_each(|row| apply(self.vnni.0, function, output.row(row)));
                }
            }
        });
    }
}
