//! The primitives to which every operator is lowered. Operands are never empty, and their shapes are already checked.

use std::sync::Arc;

use lcembed_backend::gpu::kernels::Activation;
use lcembed_kernels::{Function, NormKind, PackedMatrix};

use crate::format::DType;
use crate::tensor::{Origin, Placement, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Abs,
    Neg,
    Sign,
    Relu,
    Sqrt,
    Reciprocal,
    Exp,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Sigmoid,
    Floor,
    Ceil,
    Round,
    IsNan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Min,
    Max,
    /// With the sign of the divisor. On the host only.
    Modulo,
    /// With the sign of the dividend. On the host only.
    Remainder,
    Equal,
    Less,
    LessOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduce {
    Sum,
    Mean,
    Max,
    Min,
    Product,
}

/// `length` elements along `axis`, from `start`, `step` apart.
#[derive(Clone, Copy)]
pub struct Span {
    pub axis: usize,
    pub start: usize,
    pub step: isize,
    pub length: usize,
}

#[derive(Clone)]
pub enum Primitive {
    /// The value given for the plan's input with this index.
    Input(usize),
    Unary(Unary),
    /// Operands have one rank, and broadcast.
    Binary(Binary),
    /// Condition, value if true, value if false.
    Select,
    /// To the step's placement and type.
    Convert,
    /// To the nearest value of the step's half-precision type.
    Narrow,
    Permute(Vec<usize>),
    Slice(Span),
    Expand,
    Concat(usize),
    /// Counts negative indices from the end of an axis of this size, and refuses those outside it.
    Index(usize),
    /// Data, and a vector of checked indices along this axis.
    Take(usize),
    /// For each row of the result, its own index, or its length plus the last position at which the operand names it.
    Overwrites,
    /// Along axis 1 of `[outer, size, inner]`, as are the next two.
    Reduce(Reduce),
    CumulativeSum,
    /// The indices that sort. Ties keep their order, and NaN is the largest value.
    Order {
        descending: bool,
    },
    Softmax(usize),
    /// Operands have one rank, and broadcast but for the last two dimensions.
    MatMul,
    Tuned(Tuned),
}

/// Work for the kernels of the `cpu` device or of a GPU.
#[derive(Clone)]
pub enum Tuned {
    Function(Function),
    /// Rows, and then the residual if there is one.
    Linear {
        weights: Arc<PackedMatrix>,
        activation: Option<Function>,
        sparse: bool,
    },
    /// The same on a GPU: rows and weights, then the bias if there is one, then the residual if there is one.
    Product {
        activation: Option<Activation>,
        has_bias: bool,
    },
    Norm {
        kind: NormKind,
        width: usize,
        epsilon: f32,
        gain: Option<Arc<[f32]>>,
        bias: Option<Arc<[f32]>>,
    },
    /// Queries, transposed keys, values, and any number of biases.
    Attention {
        scale: f32,
    },
}

#[derive(Clone)]
pub struct Step {
    pub primitive: Primitive,
    pub operands: Vec<Value>,
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub placement: Placement,
    /// The node of the main graph that it came from.
    pub node: usize,
}

impl Step {
    pub fn count(&self) -> usize {
        crate::shape::count(&self.shape)
    }

    /// The result of this step, which stands at `index`.
    pub fn result(&self, index: usize) -> Value {
        Value { shape: self.shape.clone(), dtype: self.dtype, placement: self.placement, source: Origin::Step(index) }
    }

    /// The name under which a profile counts a step that stands for several nodes.
    pub fn fused_name(&self) -> Option<&'static str> {
        let Primitive::Tuned(tuned) = &self.primitive else { return None };
        Some(match tuned {
            Tuned::Function(_) => "Gelu (fused)",
            Tuned::Linear { .. } => "MatMul (packed, fused)",
            Tuned::Product { .. } => "MatMul (fused)",
            Tuned::Norm { .. } => "Normalization (fused)",
            Tuned::Attention { .. } => "Attention (fused)",
        })
    }
}
