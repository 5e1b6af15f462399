//! Rotary position embedding.

use super::attention::{join_heads, split_heads};
use super::{Definition, op, single};
use crate::builder::Span;
use crate::error::{Result, ensure};
use crate::graph::{Attributes, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[op("RotaryEmbedding", 3..=4, rotary)];

fn rotary(node: &mut Attributes) -> Result<Operator> {
    let interleaved = node.flag("interleaved", false)?;
    let sizes = shape::from_values(&[node.integer_or("num_heads", 0)?, node.integer_or("rotary_embedding_dim", 0)?])?;
    let [heads, rotated] = [sizes[0], sizes[1]].map(|size| (size > 0).then_some(size));
    single(move |b, inputs| {
        let x = split_heads(b, inputs.required(0)?, heads)?;
        let (width, rotated) = (x.shape[3], rotated.unwrap_or(x.shape[3]));
        ensure!(rotated <= width && rotated % 2 == 0, "cannot rotate {rotated} of a head's {width} values in pairs");
        let pairs = rotated / 2;
        let [cos, sin] = [1, 2].map(|index| {
            let mut table = inputs.required(index)?.clone();
            if let Some(positions) = inputs.optional(3) {
                table = b.take(&table, table.axis(0)?, positions)?;
            }
            let [batch, tokens, _] = table.dims("the table of angles")?;
            table.reshape(&[batch, 1, tokens, pairs])
        });
        let (cos, sin) = (cos?, sin?);
        let (second_start, step) = if interleaved { (1, 2) } else { (pairs, 1) };
        let [first, second] = [0, second_start].map(|start| b.slice(&x, Span { axis: 3, start, step, length: pairs }));
        let (first, second) = (first?, second?);
        let terms = [b.mul(&cos, &first)?, b.mul(&sin, &second)?, b.mul(&sin, &first)?, b.mul(&cos, &second)?];
        let halves = [b.sub(&terms[0], &terms[1])?, b.add(&terms[2], &terms[3])?];
        let halves = b.stack(&halves)?;
        let turned = b.permute(&halves, if interleaved { &[1, 2, 3, 4, 0] } else { &[1, 2, 3, 0, 4] })?;
        let rest = b.narrow(&x, 3, rotated, width - rotated)?;
        let y = b.concat(&[turned.reshape(&shape::replaced(&x.shape, 3, rotated))?, rest], 3)?;
        join_heads(b, &y, inputs.required(0)?)
    })
}
