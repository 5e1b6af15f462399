//! Several elementwise operations in one pass. The caller feeds blocks that are small enough for the intermediate
//! results to stay in the L1 cache.

use crate::elementwise::{Apply, Function};
use crate::simd::{Isa, Kernel, Simd};

/// What one instruction computes from its arguments. Comparisons give 0 or 1.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Apply(Function),
    /// A function that has no vector form.
    Call(fn(f32) -> f32),
    Abs,
    Neg,
    Sqrt,
    Reciprocal,
    Floor,
    Ceil,
    /// To the nearest integer, and ties to the even one.
    Round,
    IsNan,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// NaN if either argument is.
    Min,
    /// NaN if either argument is.
    Max,
    Equal,
    Less,
    LessOrEqual,
    /// The second argument where the first is 1, and the third where it is 0.
    Select,
}

/// An operation and its arguments. These number the formula's inputs first, and then the earlier instructions.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub operation: Operation,
    /// Those that the operation does not use must still be valid.
    pub arguments: [u8; 3],
}

/// Writes the result of the last instruction to `output`, which is as long as each input. `scratch` must hold that
/// many values for each of the other instructions.
pub fn evaluate(isa: Isa, formula: &[Instruction], inputs: &[&[f32]], scratch: &mut [f32], output: &mut [f32]) {
    isa.run(Evaluate { formula, inputs, scratch, output });
}

struct Evaluate<'a> {
    formula: &'a [Instruction],
    inputs: &'a [&'a [f32]],
    scratch: &'a mut [f32],
    output: &'a mut [f32],
}

impl Kernel for Evaluate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { formula, inputs, scratch, output } = self;
        let length = output.len();
        for (index, Instruction { operation, arguments }) in formula.iter().enumerate() {
            let (earlier, free) = scratch.split_at_mut(index * length);
            let argument = |position: usize| match usize::from(arguments[position]) {
                input if input < inputs.len() => inputs[input],
                result => &earlier[(result - inputs.len()) * length..],
            };
            let result = if index + 1 == formula.len() { &mut *output } else { &mut free[..length] };
            operate(simd, *operation, argument(0), argument(1), argument(2), result);
        }
    }
}

/// These are plain loops, which the compiler vectorises for the caller's instruction set.
#[inline(always)]
fn operate<S: Simd>(simd: S, operation: Operation, a: &[f32], b: &[f32], c: &[f32], result: &mut [f32]) {
    let length = result.len();
    let (a, b, c) = (&a[..length], &b[..length], &c[..length]);
    macro_rules! each {
        ($x:pat, $y:pat, $z:pat => $value:expr) => {
            for at in 0..length {
                let ($x, $y, $z) = (a[at], b[at], c[at]);
                result[at] = $value;
            }
        };
    }
    let flag = |holds: bool| if holds { 1.0 } else { 0.0 };
    match operation {
        Operation::Apply(function) => {
            result.copy_from_slice(a);
            simd.run(Apply { function, values: result });
        }
        Operation::Call(function) => each!(x, _, _ => function(x)),
        Operation::Abs => each!(x, _, _ => x.abs()),
        Operation::Neg => each!(x, _, _ => -x),
        Operation::Sqrt => each!(x, _, _ => x.sqrt()),
        Operation::Reciprocal => each!(x, _, _ => 1.0 / x),
        Operation::Floor => each!(x, _, _ => x.floor()),
        Operation::Ceil => each!(x, _, _ => x.ceil()),
        Operation::Round => each!(x, _, _ => x.round_ties_even()),
        Operation::IsNan => each!(x, _, _ => flag(x.is_nan())),
        Operation::Add => each!(x, y, _ => x + y),
        Operation::Sub => each!(x, y, _ => x - y),
        Operation::Mul => each!(x, y, _ => x * y),
        Operation::Div => each!(x, y, _ => x / y),
        Operation::Pow => each!(x, y, _ => x.powf(y)),
        Operation::Min => each!(x, y, _ => if (x > y) | y.is_nan() { y } else { x }),
        Operation::Max => each!(x, y, _ => if (x < y) | y.is_nan() { y } else { x }),
        Operation::Equal => each!(x, y, _ => flag(x == y)),
        Operation::Less => each!(x, y, _ => flag(x < y)),
        Operation::LessOrEqual => each!(x, y, _ => flag(x <= y)),
        // The compiler would branch on each value here.
        Operation::Select => {
            let whole = length / S::LANES * S::LANES;
            let sources = a.chunks_exact(S::LANES).zip(b.chunks_exact(S::LANES).zip(c.chunks_exact(S::LANES)));
            for (result, (x, (y, z))) in result.chunks_exact_mut(S::LANES).zip(sources) {
                simd.store(result, simd.if_less(simd.splat(0.0), simd.load(x), simd.load(y), simd.load(z)));
            }
            for at in whole..length {
                result[at] = if 0.0 < a[at] { b[at] } else { c[at] };
            }
        }
    }
}
