//! What our own GPU kernels compute, for callers that are built with or without a GPU backend. `shaders` has the code.
//!
//! Every tensor is float32 on one GPU, and may be a strided view. Sizes that do not fit together are a bug, and panic.

use std::sync::LazyLock;

use burn::tensor::Tensor;
use lcembed_kernels::{Function, NormKind};

/// The side of the square of results that one block of a product computes.
pub const TILE: usize = 128;
/// A thread keeps the results of its queries in registers, which hold no wider head.
pub const WIDEST_HEAD: usize = 64;

/// How many results one thread of a product or of attention keeps in its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadTile {
    /// 128, for a GPU with 255 registers for each thread.
    Large,
    /// 64, for one with 128.
    Small,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wave {
    Sine,
    Cosine,
}

/// Whether the user lets the executor leave its products to Burn, which rounds them to TF32 where a GPU has it.
pub fn allows_tf32() -> bool {
    static ALLOWED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("LCEMBED_TF32").is_some_and(|flag| flag == "1"));
    *ALLOWED
}

/// Each method is one launch.
pub trait Kernels: Sync {
    /// `[batch, rows, columns]`.
    fn multiply(&self, product: Product) -> Tensor<3>;
    /// `[sequences, queries, heads, value width]`.
    fn attend(&self, attention: Attention) -> Tensor<4>;
    /// Standardises each row of `x`, and then applies the gain and the bias, which are `[1, 1, width]`.
    fn normalise(&self, x: Tensor<3>, norm: RowNorm, gain: Tensor<3>, bias: Option<Tensor<3>>) -> Tensor<3>;
    /// Adds to `x`, `[1, rows, width]`, the sine of time by rate in the even channels and the cosine in the odd ones.
    fn add_sinusoids(&self, x: Tensor<3>, times: Tensor<3>, rates: Tensor<3>) -> Tensor<3>;
    /// As accurate as on the processor.
    fn wave(&self, wave: Wave, angles: Tensor<1>) -> Tensor<1>;
    /// `[sequences, width]`.
    fn pool(&self, pool: Pool) -> Tensor<2>;
}

/// A norm without a gain or a bias.
#[derive(Clone, Copy)]
pub struct RowNorm {
    pub kind: NormKind,
    pub epsilon: f32,
}

/// The functions that a product can apply to its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activation {
    Relu,
    Tanh,
    Sigmoid,
    Gelu,
    GeluTanh,
}

impl Activation {
    /// The twin of a function of the `cpu` device, if there is one.
    pub fn of(function: Function) -> Option<Self> {
        match function {
            Function::Relu => Some(Self::Relu),
            Function::Tanh => Some(Self::Tanh),
            Function::Sigmoid => Some(Self::Sigmoid),
            Function::Gelu => Some(Self::Gelu),
            Function::GeluTanh => Some(Self::GeluTanh),
            Function::Elu | Function::Erf | Function::Exp | Function::Sin | Function::Cos => None,
        }
    }
}

/// `activation(norm(left) · right + bias) + residual`.
pub struct Product {
    /// `[batch, rows, depth]`.
    pub left: Tensor<3>,
    /// `[batch or 1, depth, columns]`.
    pub right: Tensor<3>,
    pub norm: Option<RowNorm>,
    /// `[1, 1, columns]`.
    pub bias: Option<Tensor<3>>,
    pub activation: Option<Activation>,
    /// The second half of the columns multiplies the activated first half, so the result is half as wide.
    pub gated: bool,
    /// Of the result's shape.
    pub residual: Option<Tensor<3>>,
    /// 0 for each spare row, whose result may be anything. In each [`TILE`] of rows the spare ones come last.
    pub in_use: Option<Tensor<1>>,
}

impl Product {
    /// The bare product.
    pub fn new(left: Tensor<3>, right: Tensor<3>) -> Self {
        Self { left, right, norm: None, bias: None, activation: None, gated: false, residual: None, in_use: None }
    }
}

/// `softmax(scale · queries · keysᵀ + biases) · values`.
pub struct Attention {
    /// `[sequences, heads, tokens, width]`, as are the keys and the values.
    pub queries: Tensor<4>,
    pub keys: Tensor<4>,
    pub values: Tensor<4>,
    pub scale: f32,
    /// A bias that broadcasts to `[sequences, heads, queries, keys]`.
    pub mask: Option<Tensor<4>>,
    /// Another, which in a ragged batch is looked up by the places of the query and the key in their sequence.
    pub by_place: Option<Tensor<4>>,
    /// A third, as the product of `[sequences, 1, queries, 1]` and `[sequences, 1, 1, keys]`.
    pub factors: Option<[Tensor<4>; 2]>,
    /// With this, a query sees only the tokens of its own sequence.
    pub ragged: Option<Ragged>,
}

/// Which rows of a batch form a sequence. A sequence's rows need not be neighbours, and rows may be spare.
///
/// It is a table with a column for each row. Whole numbers are held as floats, so that a batch is one upload.
#[derive(Clone)]
pub struct Ragged {
    pub(super) table: Tensor<2>,
    pub(super) is_long: bool,
}

impl Ragged {
    /// The lines of the table.
    pub const LINES: usize = 5;
    /// The length of the row's sequence; 0 for a spare row.
    pub(super) const LENGTH: usize = 0;
    /// The row's place in its sequence.
    pub(super) const PLACE: usize = 1;
    /// Where its sequence starts in `ORDER`.
    pub(super) const FIRST: usize = 2;
    /// Unlike those, a list: the rows of each sequence in turn.
    pub(super) const ORDER: usize = 3;
    /// Another list: 1 more than each row that starts a [`group`](Self::group). It ends in zeros.
    pub(super) const GROUPS: usize = 4;

    /// The neighbouring queries that attention takes together. Those of long sequences share their keys.
    pub(super) fn group(is_long: bool) -> usize {
        if is_long { 64 } else { 2 }
    }

    /// Whether sequences of these lengths take more than one large group on average. They then fill at least half.
    pub fn are_long(lengths: impl IntoIterator<Item = usize> + Clone) -> bool {
        lengths.clone().into_iter().count() * Self::group(true) < lengths.into_iter().sum()
    }

    /// Fills a `table` of zeros from the rows of each sequence. `is_long` needs them to fill half of the large groups.
    pub fn write(
        table: &mut [f32],
        is_long: bool,
        sequences: impl Iterator<Item = impl Iterator<Item = usize> + Clone>,
    ) {
        let (rows, mut first, mut groups) = (table.len() / Self::LINES, 0, 0);
        for sequence in sequences {
            let length = sequence.clone().count();
            for (place, row) in sequence.enumerate() {
                table[Self::LENGTH * rows + row] = length as f32;
                table[Self::PLACE * rows + row] = place as f32;
                table[Self::FIRST * rows + row] = first as f32;
                table[Self::ORDER * rows + first + place] = row as f32;
                if place % Self::group(is_long) == 0 {
                    table[Self::GROUPS * rows + groups] = (row + 1) as f32;
                    groups += 1;
                }
            }
            first += length;
        }
    }

    /// From what [`write`](Self::write) wrote, once it is on the GPU.
    pub fn new(table: Tensor<1>, is_long: bool) -> Self {
        let rows = table.dims()[0] / Self::LINES;
        Self { table: table.reshape([Self::LINES, rows]), is_long }
    }

    /// For each row, the length of its sequence; 0 for a spare row.
    pub fn lengths(&self) -> Tensor<1> {
        self.line(Self::LENGTH)
    }

    /// For each row, its place in its sequence.
    pub fn places(&self) -> Tensor<1> {
        self.line(Self::PLACE)
    }

    fn line(&self, line: usize) -> Tensor<1> {
        let rows = self.table.dims()[1];
        self.table.clone().reshape([Self::LINES * rows]).narrow(0, line * rows, rows)
    }
}

/// The mean or the maximum over runs of rows.
pub struct Pool {
    /// `[1, rows, width]`.
    pub rows: Tensor<3>,
    /// `[2, sequences]`: each run's first row, and then the row after its last.
    pub runs: Tensor<2>,
    /// 0 for each row that is left out.
    pub pooled: Tensor<1>,
    /// If set, the maximum is taken, starting from this. It keeps a NaN.
    pub floor: Option<f32>,
}
