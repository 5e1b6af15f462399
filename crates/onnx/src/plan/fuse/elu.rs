//! ELU, as its operator is lowered when `alpha` is 1.

use lcembed_kernels::Function;

use super::{Match, Steps, in_order, same};
use crate::compute::{Binary, Primitive, Step, Tuned, Unary};
use crate::tensor::Value;

pub fn find<'a>(steps: Steps<'a>, step: &'a Step) -> Option<Match> {
    let (Primitive::Select, [is_negative, curve, x]) = (&step.primitive, &step.operands[..]) else { return None };
    let left_of = |value: &'a Value, function: Binary, number: f64| {
        let (left, right) = in_order(steps.of(value)?, function)?;
        (right.number()? == number).then_some(left)
    };
    let (curve, alpha) = steps.unscaled(curve);
    let (bounded, rate) = steps.unscaled(steps.unary(left_of(curve, Binary::Sub, 1.0)?, Unary::Exp)?);
    let is_of_x = same(left_of(is_negative, Binary::Less, 0.0)?, x) && same(left_of(bounded, Binary::Min, 0.0)?, x);
    let fits = is_of_x && [alpha, rate] == [1.0; 2];
    Some((Tuned::Function(Function::Elu), vec![x.reshape(&step.shape).ok().filter(|_| fits)?]))
}
