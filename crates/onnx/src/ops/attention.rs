//! The Attention operator, with grouped heads, caches, causal masks and sliding windows.

use super::{Definition, op, several};
use crate::builder::{Binary, Builder, Reduce, Unary, Value};
use crate::error::{Result, ensure, invalid};
use crate::format::DType;
use crate::graph::{Attributes, Inputs, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[op("Attention", 3..=7, attention)];

struct Attention {
    query_heads: Option<usize>,
    key_heads: Option<usize>,
    scale: Option<f64>,
    softcap: f64,
    /// How far before and after its own position a query sees.
    reach: [Option<i64>; 2],
    /// Which stage of the scores goes to the fourth output.
    shown_stage: Option<usize>,
}

fn attention(node: &mut Attributes) -> Result<Operator> {
    // The softmax is taken in float32 or better in any case.
    node.ignore(&["softmax_precision"]);
    let [before, after] = ["left_window_size", "right_window_size"].map(|name| node.integer_or(name, -1));
    let (before, after, stage) = (before?, after?, node.integer_or("qk_matmul_output_mode", 0)?);
    ensure!(before >= -1 && after >= -1, "a window's size must be at least -1");
    ensure!((0..4).contains(&stage), "qk_matmul_output_mode must be 0 to 3, not {stage}");
    let after = if node.flag("is_causal", false)? { 0 } else { after };
    let attention = Attention {
        query_heads: node.size("q_num_heads")?,
        key_heads: node.size("kv_num_heads")?,
        scale: node.float("scale")?,
        softcap: node.float_or("softcap", 0.0)?,
        reach: [before, after].map(|size| (size >= 0).then_some(size)),
        shown_stage: node.wants_output(3).then_some(stage as usize),
    };
    several(move |b, inputs| attention.lower(b, inputs))
}

/// `[batch, head, token, width]`, from that or from `[batch, token, head · width]`.
pub fn split_heads(b: &mut Builder, x: &Value, heads: Option<usize>) -> Result<Value> {
    let &[batch, tokens, width] = &x.expect_float()?.shape[..] else {
        return x.dims::<4>("the input").map(|_| x.clone());
    };
    let heads = heads.ok_or_else(|| invalid!("with inputs of 3 dimensions, it needs the number of heads"))?;
    b.swap_axes(&x.reshape(&[batch, tokens, heads, width / heads])?, 1, 2)
}

/// Undoes `split_heads` of `like`.
pub fn join_heads(b: &mut Builder, x: &Value, like: &Value) -> Result<Value> {
    let [batch, heads, tokens, width] = x.dims("the result")?;
    if like.rank() == 4 { Ok(x.clone()) } else { b.swap_axes(x, 1, 2)?.reshape(&[batch, tokens, heads * width]) }
}

/// Repeats each head of keys or values for its group of queries.
fn share_heads(b: &mut Builder, x: &Value, heads: usize) -> Result<Value> {
    let [batch, own, tokens, width] = x.dims("keys and values")?;
    ensure!(own > 0 && heads.is_multiple_of(own), "{heads} heads of queries cannot share {own} of keys or values");
    if own == heads {
        return Ok(x.clone());
    }
    let groups = b.expand(&x.reshape(&[batch, own, 1, tokens, width])?, &[batch, own, heads / own, tokens, width])?;
    groups.reshape(&[batch, heads, tokens, width])
}

impl Attention {
    fn lower(&self, b: &mut Builder, inputs: &Inputs) -> Result<Vec<Value>> {
        let queries = split_heads(b, inputs.required(0)?, self.query_heads)?;
        let [keys, values] = [1, 2].map(|index| {
            let new = split_heads(b, inputs.required(index)?, self.key_heads)?;
            let Some(past) = inputs.optional(index + 3) else { return Ok(new) };
            past.dims::<4>("the cache")?;
            b.concat(&[past.clone(), new], 2)
        });
        let (keys, values, heads) = (keys?, values?, queries.shape[1]);

        let turned = share_heads(b, &keys, heads).and_then(|keys| b.swap_axes(&keys, 2, 3))?;
        let scale = self.scale.unwrap_or(1.0 / (queries.shape[3] as f64).sqrt());
        let raw = b.matmul(&queries, &turned).and_then(|scores| b.with_number(Binary::Mul, &scores, scale))?;
        let mut capped = raw.clone();
        if self.softcap > 0.0 {
            capped = b.with_number(Binary::Div, &raw, self.softcap).and_then(|x| b.unary(Unary::Tanh, &x))?;
            capped = b.with_number(Binary::Mul, &capped, self.softcap)?;
        }
        let bias = self.bias(b, inputs, &raw)?;
        let (mut biased, mut usable, mut hidden) = (capped.clone(), capped.clone(), None);
        if let Some(bias) = &bias {
            biased = b.add(&capped, bias)?;
            biased.expect_shape(&raw.shape, "the scores with their mask")?;
            // A query that sees no key gives zeros. Its bias is dropped, so that no NaN reaches a gradient.
            let blind =
                b.reduce(Reduce::Max, bias, &[3]).and_then(|x| b.with_number(Binary::Equal, &x, f64::NEG_INFINITY))?;
            usable = b.select(&blind, &bias.scalar(0.0), bias).and_then(|bias| b.add(&capped, &bias))?;
            hidden = Some(blind);
        }
        let blank = |b: &mut Builder, x: Value| match &hidden {
            Some(hidden) => b.select(hidden, &x.scalar(0.0), &x),
            None => Ok(x),
        };
        let weights = b.softmax(&usable, 3)?;
        let shared = share_heads(b, &values, heads).and_then(|values| b.cast_like(&values, &queries))?;
        let mixed = b.matmul(&weights, &shared).and_then(|mixed| blank(b, mixed))?;
        let mut outputs = vec![join_heads(b, &mixed, inputs.required(0)?)?, keys, values];
        match self.shown_stage {
            Some(3) => outputs.push(blank(b, weights)?),
            Some(stage) => outputs.push([&raw, &capped, &biased][stage].clone()),
            None => {}
        }
        Ok(outputs)
    }

    /// The sum of all masks, with four dimensions.
    fn bias(&self, b: &mut Builder, inputs: &Inputs, scores: &Value) -> Result<Option<Value>> {
        let [batch, _, queries, keys] = scores.dims("the scores")?;
        let (open, closed) = (scores.scalar(0.0), scores.scalar(f64::NEG_INFINITY));
        let mut biases = Vec::new();
        if let Some(mask) = inputs.optional(3) {
            let mask = mask.with_rank(4);
            let mask =
                if mask.dtype == DType::Bool { b.select(&mask, &open, &closed)? } else { b.cast_like(&mask, scores)? };
            let missing = keys.saturating_sub(mask.dims::<4>("the mask")?[3]);
            let rest = b.expand(&closed, &shape::replaced(&mask.shape, 3, missing))?;
            biases.push(b.concat(&[mask, rest], 3)?);
        }
        let key_positions = b.table(&[1, 1, 1, keys], |key| key as i64)?;
        let lengths = inputs.optional(6).map(|lengths| lengths.reshape(&[batch, 1, 1, 1])).transpose()?;
        let mut limits = Vec::new();
        if let Some(lengths) = &lengths {
            limits.push(b.binary(Binary::Less, &key_positions, lengths)?);
        }
        if self.reach != [None, None] {
            let past = inputs.optional(4).map_or(0, |past| past.shape[2]);
            let first = match &lengths {
                Some(lengths) => b.with_number(Binary::Sub, lengths, queries as f64)?,
                None => key_positions.scalar(past as f64),
            };
            let query_positions = b.table(&[1, 1, queries, 1], |query| query as i64)?;
            let query_positions = b.add(&query_positions, &first)?;
            let sides = [(&query_positions, &key_positions), (&key_positions, &query_positions)];
            for ((later, earlier), reach) in sides.into_iter().zip(self.reach) {
                let Some(reach) = reach else { continue };
                let distance = b.sub(later, earlier)?;
                limits.push(b.with_number(Binary::LessOrEqual, &distance, reach as f64)?);
            }
        }
        for allowed in limits {
            biases.push(b.select(&allowed, &open, &closed)?);
        }
        let Some(last) = biases.pop() else { return Ok(None) };
        biases.iter().try_fold(last, |sum, bias| b.add(&sum, bias)).map(Some)
    }
}
