//! Weights laid out in the order in which a product reads them.

use std::ops::Range;

use crate::buffer::Aligned;
use crate::matrix::Matrix;
use crate::resident::Resident;
use crate::simd::{Isa, Kernel, Simd};

/// The most inputs per block: a block of rows and two panels then fit the L2 cache.
pub(crate) const BLOCK_DEPTH: usize = 512;

/// Cuts `0..len` into the fewest parts of at most `longest`, all about equally long.
pub(crate) fn even_parts(len: usize, longest: usize) -> impl Iterator<Item = Range<usize>> {
    let part = len.div_ceil(len.div_ceil(longest));
    (0..len).step_by(part).map(move |start| start..len.min(start + part))
}

/// How a weight matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// `[inputs, outputs]`, as Keras and ONNX's MatMul have it.
    InputMajor,
    /// `[outputs, inputs]`, as PyTorch has it.
    OutputMajor,
}

/// The weights and bias of a linear layer, packed for one instruction set.
///
/// The inputs are cut into blocks and the outputs into panels. Each block holds its panels one after the other.
pub struct PackedMatrix {
    pub(crate) isa: Isa,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) panel: usize,
    pub(crate) weights: Resident,
    /// Padded to whole panels.
    pub(crate) bias: Aligned,
}

impl PackedMatrix {
    /// Packs `weights`, which must have at least one input and one output.
    pub fn new(isa: Isa, weights: Matrix<'_>, order: Order, bias: Option<&[f32]>) -> Self {
        let (inputs, outputs) = match order {
            Order::InputMajor => (weights.rows, weights.columns),
            Order::OutputMajor => (weights.columns, weights.rows),
        };
        assert!(inputs > 0 && outputs > 0, "an empty matrix cannot be packed");
        let panel = isa.panel_width();
        let padded = outputs.next_multiple_of(panel);
        let (room, bias) = (Resident::zeros(inputs * padded), Aligned::padded(bias, padded));
        let mut packed = Self { isa, inputs, outputs, panel, weights: room, bias };
        isa.run(Pack { packed: &mut packed, weights, order });
        packed
    }

    /// The width of the rows that go in.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The width of the rows that come out.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        even_parts(self.inputs, BLOCK_DEPTH)
    }

    /// The weights as `[inputs, outputs]`.
    pub(crate) fn unpacked(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.inputs * self.outputs];
        for block in self.blocks() {
            for left in (0..self.outputs).step_by(self.panel) {
                let width = self.panel.min(self.outputs - left);
                for (input, row) in block.clone().zip(self.weights[self.panel_range(&block, left)].chunks(self.panel)) {
                    values[input * self.outputs + left..][..width].copy_from_slice(&row[..width]);
                }
            }
        }
        values
    }

    /// Where the panel that starts at output `column` lies in `weights`.
    #[inline(always)]
    pub(crate) fn panel_range(&self, block: &Range<usize>, column: usize) -> Range<usize> {
        let start = block.start * self.bias.len() + column * block.len();
        start..start + block.len() * self.panel
    }
}

struct Pack<'a> {
    packed: &'a mut PackedMatrix,
    weights: Matrix<'a>,
    order: Order,
}

impl Kernel for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { packed, weights, order } = self;
        for block in packed.blocks() {
            for left in (0..packed.outputs).step_by(S::PANEL) {
                let columns = left..packed.outputs.min(left + S::PANEL);
                let range = packed.panel_range(&block, left);
                let panel = &mut packed.weights[range];
                match order {
                    Order::OutputMajor => weights.part(columns, block.clone()).transpose_into(simd, panel, S::PANEL),
                    Order::InputMajor => {
                        for (to, input) in panel.chunks_exact_mut(S::PANEL).zip(block.clone()) {
                            to[..columns.len()].copy_from_slice(&weights.row(input)[columns.clone()]);
                        }
                    }
                }
            }
        }
    }
}
