//! Elementwise steps, alone or fused into a formula, computed a block at a time.

use lcembed_kernels::{Function, Instruction, Operation, Scratch, evaluate};

use super::{ELEMENT_WORK, Kernels, for_each_share};
use crate::compute::{Binary, Primitive, Tuned, Unary};
use crate::tensor::{Buffer, strided};

/// The most operands of a formula.
pub const MAX_OPERANDS: usize = 10;
/// The values of one block. The blocks of a formula's operands and steps should fit the L1 cache together.
const BLOCK: usize = 512;

/// What an elementwise primitive does to float32 values.
pub fn operation(primitive: &Primitive) -> Option<Operation> {
    Some(match primitive {
        Primitive::Unary(function) => unary(*function),
        Primitive::Tuned(Tuned::Function(function)) => Operation::Apply(*function),
        Primitive::Select => Operation::Select,
        Primitive::Binary(function) => match function {
            Binary::Add => Operation::Add,
            Binary::Sub => Operation::Sub,
            Binary::Mul => Operation::Mul,
            Binary::Div => Operation::Div,
            Binary::Pow => Operation::Pow,
            Binary::Min => Operation::Min,
            Binary::Max => Operation::Max,
            Binary::Equal => Operation::Equal,
            Binary::Less => Operation::Less,
            Binary::LessOrEqual => Operation::LessOrEqual,
            Binary::Modulo | Binary::Remainder => return None,
        },
        _ => return None,
    })
}

fn unary(function: Unary) -> Operation {
    match function {
        Unary::Abs => Operation::Abs,
        Unary::Neg => Operation::Neg,
        Unary::Sqrt => Operation::Sqrt,
        Unary::Reciprocal => Operation::Reciprocal,
        Unary::Floor => Operation::Floor,
        Unary::Ceil => Operation::Ceil,
        Unary::Round => Operation::Round,
        Unary::IsNan => Operation::IsNan,
        Unary::Relu => Operation::Apply(Function::Relu),
        Unary::Tanh => Operation::Apply(Function::Tanh),
        Unary::Sigmoid => Operation::Apply(Function::Sigmoid),
        Unary::Erf => Operation::Apply(Function::Erf),
        Unary::Exp => Operation::Apply(Function::Exp),
        Unary::Sin => Operation::Apply(Function::Sin),
        Unary::Cos => Operation::Apply(Function::Cos),
        Unary::Sign => Operation::Call(|x| if x == 0.0 { 0.0 } else { x.signum() }),
        Unary::Log => Operation::Call(f32::ln),
        Unary::Log1p => Operation::Call(f32::ln_1p),
        Unary::Tan => Operation::Call(f32::tan),
        Unary::Asin => Operation::Call(f32::asin),
        Unary::Acos => Operation::Call(f32::acos),
        Unary::Atan => Operation::Call(f32::atan),
        Unary::Sinh => Operation::Call(f32::sinh),
        Unary::Cosh => Operation::Call(f32::cosh),
        Unary::Asinh => Operation::Call(f32::asinh),
        Unary::Acosh => Operation::Call(f32::acosh),
        Unary::Atanh => Operation::Call(f32::atanh),
    }
}

/// How the blocks of an operand are read.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// Straight from its memory.
    Dense,
    /// From the output, which has taken over its memory.
    Overwritten,
    /// One value, repeated once for all blocks.
    Scalar,
    Gathered,
}

impl Kernels<'_> {
    /// The result keeps the memory order of the first operand of full size, and its memory too if nothing else reads it.
    pub(super) fn formula(&mut self, formula: &[Instruction], shape: &[usize], operands: &mut Vec<Buffer>) -> Buffer {
        let total = shape.iter().product::<usize>();
        let order = operands.iter().find(|operand| operand.count() == total).and_then(Buffer::memory_order);
        let order = order.as_ref().map(|order| &order[..shape.len()]);
        let mut accesses = [Access::Scalar; MAX_OPERANDS];
        for (operand, access) in operands.iter_mut().zip(&mut accesses) {
            if operand.count() > 1 || total == 1 {
                operand.arrange(shape, order);
                *access = if operand.is_dense() { Access::Dense } else { Access::Gathered };
            }
        }
        let inputs = operands.len();
        let mut output = match (0..inputs).find(|&at| accesses[at] == Access::Dense && operands[at].is_writable()) {
            Some(at) => {
                accesses[at] = Access::Overwritten;
                operands.remove(at)
            }
            None => match order {
                Some(order) => self.pool.take(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>()),
                None => self.pool.take(shape),
            },
        };

        let (isa, accesses, operands, block) = (self.isa, &accesses[..inputs], &operands[..], BLOCK.min(total));
        for_each_share(output.values_mut(), BLOCK, total * ELEMENT_WORK, |first, output| {
            let mut scratch = Scratch::new((inputs + formula.len()) * block);
            let (gathered, scratch) = scratch.split_at_mut(inputs * block);
            for (index, output) in output.chunks_mut(block).enumerate() {
                let (start, length, mut others) = (first + index * block, output.len(), operands.iter());
                let mut blocks: [&[f32]; MAX_OPERANDS] = [&[]; MAX_OPERANDS];
                for ((access, room), values) in accesses.iter().zip(gathered.chunks_mut(block)).zip(&mut blocks) {
                    let room = &mut room[..length];
                    match (access, (*access != Access::Overwritten).then(|| others.next()).flatten()) {
                        (_, None) => room.copy_from_slice(output),
                        (Access::Dense, Some(operand)) => {
                            *values = &operand.values()[start..][..length];
                            continue;
                        }
                        (Access::Scalar, Some(_)) if index > 0 => {}
                        (Access::Scalar, Some(operand)) => room.fill(operand.values()[0]),
                        (_, Some(operand)) => strided::copy_from(operand.shape(), &operand.view(), start, room),
                    }
                    *values = room;
                }
                evaluate(isa, formula, &blocks[..inputs], scratch, output);
            }
        });
        match order {
            Some(order) => output.unpermuted(order),
            None => output,
        }
    }
}
