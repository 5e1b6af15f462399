//! Reshaping, transposing, joining and repeating.

use super::{ANY, Definition, Integers, map, op, single};
use crate::builder::{Builder, Value};
use crate::error::{Result, ensure, invalid};
use crate::graph::{Attributes, Inputs, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[
    op("Reshape", 2..=2, reshape),
    op("Flatten", 1..=1, flatten),
    op("Squeeze", 1..=2, squeeze),
    op("Unsqueeze", 1..=2, unsqueeze),
    op("Transpose", 1..=1, transpose),
    op("Concat", 1..=ANY, concat),
    op("Expand", 2..=2, |_| single(expand)),
    op("DepthToSpace", 1..=1, depth_to_space),
    op("SpaceToDepth", 1..=1, space_to_depth),
    op("Tile", 2..=2, |_| single(tile)),
];

fn reshape(node: &mut Attributes) -> Result<Operator> {
    let allows_zero = node.flag("allowzero", false)?;
    single(move |b, inputs| {
        let (x, asked) = (inputs.required(0)?, b.read_integers(inputs.required(1)?, "the shape")?);
        let misfit = || invalid!("cannot reshape {:?} to {asked:?}", x.shape);
        let free = asked.iter().position(|&dim| dim == -1);
        let dims = asked.iter().enumerate().map(|(axis, &dim)| match dim {
            0 if !allows_zero => x.shape.get(axis).copied(),
            _ if Some(axis) == free => Some(1),
            _ => usize::try_from(dim).ok(),
        });
        let mut shape: Vec<usize> = dims.collect::<Option<_>>().ok_or_else(misfit)?;
        if let Some(axis) = free {
            shape[axis] = x.count().checked_div(count(&shape)).ok_or_else(misfit)?;
        }
        if count(&shape) == x.count() { x.reshape(&shape) } else { Err(misfit()) }
    })
}

fn flatten(node: &mut Attributes) -> Result<Operator> {
    let axis = node.integer_or("axis", 1)?;
    map(move |_, x| {
        let (rows, columns) = x.shape.split_at(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
        x.reshape(&[count(rows), count(columns)])
    })
}

/// `shape` less `axes`.
pub fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

fn squeeze(node: &mut Attributes) -> Result<Operator> {
    let axes = Integers::new(node, "axes", 1)?;
    single(move |b, inputs| {
        let x = inputs.required(0)?;
        let axes = match axes.read(b, inputs)?.filter(|axes| !axes.is_empty()) {
            Some(axes) => shape::axes(&axes, x.rank())?,
            None => (0..x.rank()).filter(|&axis| x.shape[axis] == 1).collect(),
        };
        ensure!(axes.iter().all(|&axis| x.shape[axis] == 1), "axes {axes:?} of {:?} are not all of size 1", x.shape);
        x.reshape(&without(&x.shape, &axes))
    })
}

fn unsqueeze(node: &mut Attributes) -> Result<Operator> {
    let axes = Integers::new(node, "axes", 1)?;
    single(move |b, inputs| {
        let (x, axes) = (inputs.required(0)?, axes.require(b, inputs)?);
        let rank = x.rank() + axes.len();
        shape::check(&shape::padded(&x.shape, rank))?;
        let mut axes = shape::axes(&axes, rank)?;
        axes.sort_unstable();
        let mut shape = x.shape.clone();
        axes.into_iter().for_each(|axis| shape.insert(axis, 1));
        x.reshape(&shape)
    })
}

fn transpose(node: &mut Attributes) -> Result<Operator> {
    let order = node.integers("perm")?;
    map(move |b, x| {
        let order = match &order {
            Some(order) => shape::axes(order, x.rank())?,
            None => (0..x.rank()).rev().collect(),
        };
        ensure!(order.len() == x.rank(), "perm {order:?} does not fit shape {:?}", x.shape);
        b.permute(x, &order)
    })
}

fn concat(node: &mut Attributes) -> Result<Operator> {
    let axis = node.required("axis", Attributes::integer)?;
    single(move |b, inputs| b.concat(&inputs.all()?, inputs.required(0)?.axis(axis)?))
}

fn expand(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let [x, shape] = inputs.first()?;
    let shape = shape::from_values(&b.read_integers(shape, "the shape")?)?;
    b.expand(x, &shape::broadcast(&x.shape, &shape)?)
}

fn tile(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let [x, repeats] = inputs.first()?;
    let repeats = shape::from_values(&b.read_integers(repeats, "the repeats")?)?;
    ensure!(repeats.len() == x.rank(), "repeats {repeats:?} do not fit shape {:?}", x.shape);
    repeats.iter().enumerate().try_fold(x.clone(), |x, (axis, &times)| {
        if x.shape[axis] == 1 {
            return b.expand(&x, &shape::replaced(&x.shape, axis, times));
        }
        let (outer, inner) = (count(&x.shape[..axis]), count(&x.shape[axis..]));
        let repeated = b.expand(&x.reshape(&[outer, 1, inner])?, &[outer, times, inner])?;
        repeated.reshape(&shape::replaced(&x.shape, axis, x.shape[axis].saturating_mul(times)))
    })
}

fn depth_to_space(node: &mut Attributes) -> Result<Operator> {
    let (side, channels_first) =
        (node.required("blocksize", Attributes::size)?, node.choice("mode", &[("DCR", false), ("CRD", true)])?);
    map(move |b, x| {
        let [batch, depth, rows, columns] = x.dims("the input")?;
        let channels = depth / (side * side);
        let blocks = match channels_first {
            true => b.permute(&x.reshape(&[batch, channels, side, side, rows, columns])?, &[0, 1, 4, 2, 5, 3])?,
            false => b.permute(&x.reshape(&[batch, side, side, channels, rows, columns])?, &[0, 3, 4, 1, 5, 2])?,
        };
        blocks.reshape(&[batch, channels, rows * side, columns * side])
    })
}

fn space_to_depth(node: &mut Attributes) -> Result<Operator> {
    let side = node.required("blocksize", Attributes::size)?;
    map(move |b, x| {
        let [batch, channels, rows, columns] = x.dims("the input")?;
        let blocks = x.reshape(&[batch, channels, rows / side, side, columns / side, side])?;
        b.permute(&blocks, &[0, 3, 5, 1, 2, 4])?.reshape(&[batch, channels * side * side, rows / side, columns / side])
    })
}
