//! The primitives to which every operator is lowered. Operands are never empty, and their shapes are already checked.

use std::sync::Arc;

use lcembed_backend::gpu::kernels::Activation;
use lcembed_kernels::{
    Filters, Function, Instruction, NormKind, PackedMatrix, Pooling, QuantisedMatrix, Recurrence, Split, WindowAxis,
};

use crate::error::Result;
use crate::format::DType;
use crate::tensor::{Data, Origin, Placement, Value};

/// With fewer multiply-adds, waking other threads costs more than it saves.
pub const LEAST_SHARED_WORK: usize = 1 << 20;
/// The multiply-adds that an elementwise operation on one value is worth.
pub const ELEMENT_WORK: usize = 16;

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
    /// For a scatter, where each row comes from in the data followed by the updates. The operand lists the updated
    /// rows; a row that is listed twice takes the later update.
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
    Host(Routine),
}

/// Code of an operator's own, which runs on the host whatever the device.
#[derive(Clone)]
pub struct Routine {
    /// About how many multiply-adds its time is worth.
    pub work: usize,
    pub compute: Arc<HostFunction>,
}

type HostFunction = dyn Fn(&[Data], Split, &mut Numbers) -> Result<()> + Send + Sync;

/// The memory of a [`Routine`], which is kept from run to run.
#[derive(Default)]
pub struct Numbers {
    /// Room for an operand.
    pub operand: Vec<f64>,
    /// The result goes into the one of these that suits its type, in row-major order. Both start empty.
    pub floats: Vec<f64>,
    pub integers: Vec<i64>,
}

/// `clamp(convolution · scale + shift + residual)`, with a scale and a shift for each filter.
#[derive(Clone)]
pub struct Convolution {
    pub filters: Arc<Filters>,
    pub axes: [WindowAxis; 2],
    /// The weights of one filter.
    pub depth: usize,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub bounds: [f32; 2],
}

impl Convolution {
    pub const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];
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
    /// Elementwise steps in one pass. Operands have one rank, and broadcast.
    Formula(Arc<[Instruction]>),
    /// The input, and then the residual if there is one.
    Convolution(Convolution),
    Pooling(Pooling, [WindowAxis; 2]),
    /// The sequences, the first states, and then the lengths if there are any.
    Recurrence {
        layer: Arc<Recurrence>,
        backwards: bool,
    },
    /// Rows; the step, shift and zero of their [`Grid`](lcembed_kernels::Grid); the outputs' scales; and then the
    /// residual if there is one.
    QuantisedProduct {
        weights: Arc<QuantisedMatrix>,
        lowest: f32,
        bias: Option<Arc<[f32]>>,
        activation: Option<Function>,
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

    /// About how many multiply-adds its time is worth.
    pub fn work(&self) -> usize {
        let each = match &self.primitive {
            Primitive::Input(_) | Primitive::Permute(_) | Primitive::Slice(_) | Primitive::Expand => 0,
            Primitive::Host(routine) => return routine.work,
            Primitive::Tuned(Tuned::Recurrence { layer, .. }) => layer.work() / self.shape[2],
            Primitive::Tuned(Tuned::Convolution(layer)) => layer.depth.max(ELEMENT_WORK),
            Primitive::Tuned(Tuned::Attention { .. }) => 2 * self.operands[1].shape.last().unwrap_or(&1),
            Primitive::Tuned(Tuned::Linear { weights, .. }) => weights.inputs(),
            Primitive::Tuned(Tuned::QuantisedProduct { weights, .. }) => weights.inputs(),
            Primitive::MatMul => *self.operands[0].shape.last().unwrap_or(&1),
            _ => ELEMENT_WORK,
        };
        self.count().saturating_mul(each)
    }

    /// Whether it is worth waking other threads for.
    pub fn is_heavy(&self) -> bool {
        self.work() >= LEAST_SHARED_WORK
    }

    /// The result of this step, which stands at `index`.
    pub fn result(&self, index: usize) -> Value {
        Value { shape: self.shape.clone(), dtype: self.dtype, placement: self.placement, source: Origin::Step(index) }
    }

    /// The name under which a profile counts a step that stands for several nodes.
    pub fn fused_name(&self) -> Option<&'static str> {
        let Primitive::Tuned(tuned) = &self.primitive else { return None };
        Some(match tuned {
            Tuned::Function(Function::Elu) => "Elu",
            Tuned::Function(_) => "Gelu (fused)",
            Tuned::Linear { .. } => "MatMul (packed, fused)",
            Tuned::Product { .. } => "MatMul (fused)",
            Tuned::Norm { .. } => "Normalization (fused)",
            Tuned::Attention { .. } => "Attention (fused)",
            Tuned::Formula(_) => "Elementwise (fused)",
            Tuned::Convolution(_) => "Conv (fused)",
            Tuned::QuantisedProduct { .. } => "MatMulInteger (fused)",
            Tuned::Pooling(..) | Tuned::Recurrence { .. } => return None,
        })
    }
}
