//! Arithmetic on shapes.

use crate::error::{Fault, Result, ensure, invalid};

pub const MAX_RANK: usize = 8;
/// Bounds even an empty tensor's dimensions, so that sums of them cannot overflow.
const MAX_EXTENT: u64 = 1 << 40;

pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &dim| count.saturating_mul(dim))
}

pub fn check(shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(Fault::unsupported(format!("tensors of more than {MAX_RANK} dimensions")));
    }
    let extent = shape.iter().fold(1u64, |extent, &dim| extent.saturating_mul(dim.max(1) as u64));
    ensure!(extent <= MAX_EXTENT, "shape {shape:?} is too large for any tensor");
    Ok(())
}

/// A shape from the integers of a tensor.
pub fn from_values(values: &[i64]) -> Result<Vec<usize>> {
    let dims: Option<Vec<usize>> = values.iter().map(|&dim| usize::try_from(dim).ok()).collect();
    dims.ok_or_else(|| invalid!("the sizes {values:?} must not be negative"))
}

/// Counts a negative axis from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for {rank} dimensions");
    Ok(axis.rem_euclid(rank) as usize)
}

pub fn axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &given in axes {
        let axis = axis(given, rank)?;
        ensure!(!found.contains(&axis), "axis {given} is named twice");
        found.push(axis);
    }
    Ok(found)
}

/// The shape with ones in front, up to `rank`.
pub fn padded(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}

pub fn replaced(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

pub fn broadcast(left: &[usize], right: &[usize]) -> Result<Vec<usize>> {
    let rank = left.len().max(right.len());
    let pairs = padded(left, rank).into_iter().zip(padded(right, rank));
    let joined: Option<_> =
        pairs.map(|(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) }).collect();
    joined.ok_or_else(|| invalid!("shapes {left:?} and {right:?} do not broadcast"))
}

/// Row-major strides, with 0 for a dimension of 1, so that it broadcasts.
pub fn strides(shape: &[usize]) -> [isize; MAX_RANK] {
    let (mut strides, mut inner) = ([0; MAX_RANK], 1usize);
    for (stride, &dim) in strides.iter_mut().zip(shape).rev() {
        *stride = if dim == 1 { 0 } else { inner as isize };
        inner = inner.saturating_mul(dim);
    }
    strides
}
