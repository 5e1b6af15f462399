//! Elementwise steps and conversions.

use super::Builder;
use crate::compute::{Binary, Primitive, Unary};
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::shape;
use crate::tensor::{Placement, Value};

pub(super) fn same_type(left: &Value, right: &Value) -> Result<()> {
    ensure!(left.dtype == right.dtype, "its operands must have one type, but are {} and {}", left.dtype, right.dtype);
    Ok(())
}

/// Where to combine booleans of different placements: that of a run-time value if any, and the device by preference.
pub(super) fn common_placement<'a>(values: impl Iterator<Item = &'a Value>) -> Placement {
    let best = values.max_by_key(|value| (value.fixed().is_none(), value.placement == Placement::Device));
    best.map_or(Placement::Integer, |value| value.placement)
}

impl Builder<'_> {
    pub fn unary(&mut self, function: Unary, x: &Value) -> Result<Value> {
        if !(x.dtype.is_integer() && matches!(function, Unary::Abs | Unary::Neg | Unary::Sign | Unary::Relu)) {
            x.expect_float()?;
        }
        let dtype = if function == Unary::IsNan { DType::Bool } else { x.dtype };
        self.emit(Primitive::Unary(function), vec![x.clone()], x.shape.clone(), (dtype, x.placement))
    }

    pub fn binary(&mut self, function: Binary, left: &Value, right: &Value) -> Result<Value> {
        same_type(left, right)?;
        let compares = matches!(function, Binary::Equal | Binary::Less | Binary::LessOrEqual);
        let allowed = match left.dtype {
            DType::Bool => compares || matches!(function, Binary::Min | Binary::Max),
            DType::String => function == Binary::Equal,
            _ => true,
        };
        ensure!(allowed, "it needs numbers, but got {}", left.dtype);
        let shape = shape::broadcast(&left.shape, &right.shape)?;
        if matches!(function, Binary::Mul | Binary::Div) && right.number() == Some(1.0) {
            return left.reshape(&shape);
        }
        let placement = common_placement([left, right].into_iter());
        let operands = self.aligned(&[left, right], shape.len(), placement)?;
        let dtype = if compares { DType::Bool } else { left.dtype };
        self.emit(Primitive::Binary(function), operands, shape, (dtype, placement))
    }

    pub(super) fn aligned(&mut self, values: &[&Value], rank: usize, placement: Placement) -> Result<Vec<Value>> {
        values.iter().map(|value| self.move_to(&value.with_rank(rank), placement)).collect()
    }

    pub fn with_number(&mut self, function: Binary, left: &Value, number: f64) -> Result<Value> {
        self.binary(function, left, &left.scalar(number))
    }

    pub fn add(&mut self, left: &Value, right: &Value) -> Result<Value> {
        self.binary(Binary::Add, left, right)
    }

    pub fn sub(&mut self, left: &Value, right: &Value) -> Result<Value> {
        self.binary(Binary::Sub, left, right)
    }

    pub fn mul(&mut self, left: &Value, right: &Value) -> Result<Value> {
        self.binary(Binary::Mul, left, right)
    }

    pub fn div(&mut self, left: &Value, right: &Value) -> Result<Value> {
        self.binary(Binary::Div, left, right)
    }

    pub fn not(&mut self, x: &Value) -> Result<Value> {
        self.with_number(Binary::Equal, x, 0.0)
    }

    pub fn select(&mut self, condition: &Value, yes: &Value, no: &Value) -> Result<Value> {
        ensure!(condition.dtype == DType::Bool, "the condition must be bool, not {}", condition.dtype);
        same_type(yes, no)?;
        let shape = shape::broadcast(&condition.shape, &shape::broadcast(&yes.shape, &no.shape)?)?;
        let all = [condition, yes, no];
        let placement = if yes.dtype == DType::Bool { common_placement(all.into_iter()) } else { yes.placement };
        let operands = self.aligned(&all, shape.len(), placement)?;
        self.emit(Primitive::Select, operands, shape, (yes.dtype, placement))
    }

    /// The same values in another placement.
    pub(super) fn move_to(&mut self, x: &Value, placement: Placement) -> Result<Value> {
        if x.placement == placement { Ok(x.clone()) } else { self.convert(x, x.dtype, placement) }
    }

    fn convert(&mut self, x: &Value, dtype: DType, placement: Placement) -> Result<Value> {
        self.emit(Primitive::Convert, vec![x.clone()], x.shape.clone(), (dtype, placement))
    }

    pub fn cast(&mut self, x: &Value, to: DType) -> Result<Value> {
        if x.dtype == to {
            return Ok(x.clone());
        }
        if x.dtype == DType::String || to == DType::String {
            return Err(Fault::unsupported("casts from or to string"));
        }
        if let Some(twin) = x.step().and_then(|step| self.float_twins.get(&step)).filter(|_| to == DType::F32) {
            return twin.reshape(&x.shape);
        }
        if to == DType::Bool {
            let zero = self.not(x)?;
            return self.not(&zero);
        }
        let half = matches!(to, DType::F16 | DType::BF16) && x.dtype != DType::Bool;
        let narrows_here = half && self.engine.supports(to);
        let leaves_device = x.placement == Placement::Device && (to == DType::F64 || half && !narrows_here);
        if self.differentiable && leaves_device && x.dtype.is_float() && x.fixed().is_none() {
            return Err(Fault::unsupported(format!("gradients through arithmetic in {to} on the host")));
        }
        if half {
            let x = self
                .move_to(&x.with_dtype(DType::F32), if narrows_here { Placement::Device } else { Placement::Double })?;
            let narrowed = self.emit(Primitive::Narrow, vec![x.clone()], x.shape.clone(), (to, x.placement))?;
            return self.move_to(&narrowed, Placement::Device);
        }
        match x.placement == Placement::of(to) && (to.is_float() || to == DType::I64) {
            true => Ok(x.with_dtype(to)),
            false => self.convert(x, to, Placement::of(to)),
        }
    }

    /// Records that casting `integers` to float32 gives `floats`. The steps of the integers then run only if something
    /// else reads them.
    pub fn with_float_twin(&mut self, integers: Value, floats: Value) -> Value {
        self.float_twins.extend(integers.step().filter(|&step| step >= self.node.1).map(|step| (step, floats)));
        integers
    }

    /// `x` in the type of `like`, keeping all the precision that its placement has.
    pub fn cast_like(&mut self, x: &Value, like: &Value) -> Result<Value> {
        let wide = if like.placement == Placement::Device && like.dtype.is_float() { DType::F32 } else { like.dtype };
        Ok(self.cast(x, wide)?.with_dtype(like.dtype))
    }
}
