//! The blocks that generated modules call. Each has a plain Burn body, which runs on every backend, and most have a
//! tuned one for the `cpu` device. Their ONNX twins are in `weights/write_graphs`.
//!
//! Activations are `[batch, tokens, width]`.

mod attention;
mod dense;
mod feed_forward;
mod narrowing;
mod norm;
mod positions;
mod residual;
mod rotary;
mod slot;
mod time;
mod tokens;

pub(crate) use attention::{Attention, GroupAttention};
pub(crate) use dense::Linear;
pub(crate) use feed_forward::{FeedForward, HiddenUnits};
pub(crate) use norm::Norm;
pub(crate) use positions::{Positions, RelativeBias};
pub(crate) use slot::{Declaration, Fill, Setting, Slot};
pub(crate) use time::{SinusoidalEncoding, TimeFilm};
pub(crate) use tokens::{BlankToken, Token};

fn span(layer: &'static str) -> lcembed_backend::profile::Span {
    lcembed_backend::profile::span("layer", layer)
}
