//! The blocks that generated modules call. Each has a plain Burn body, which runs on every backend, and most have a
//! tuned one for the `cpu` device and one that calls our GPU kernels. Their ONNX twins are in
//! `weights/write_graphs`.
//!
//! Activations are `[batch, tokens, width]`. On a GPU they are one ragged batch: see [`Layout`].

mod attention;
mod calibrated;
mod dense;
mod feed_forward;
mod layout;
mod narrowing;
mod norm;
mod origin;
mod pair_bias;
mod positions;
mod residual;
mod rotary;
mod slot;
mod slow_waves;
mod time;
mod tokens;

pub(crate) use attention::{Attention, GroupAttention};
pub(crate) use calibrated::Calibrated;
pub(crate) use dense::Linear;
pub(crate) use feed_forward::{FeedForward, HiddenUnits};
pub(crate) use layout::Layout;
pub(crate) use norm::Norm;
pub(crate) use pair_bias::FactoredBias;
pub(crate) use positions::{Positions, RelativeBias};
pub(crate) use slot::{Declaration, Fill, Setting, Slot, fill_all};
pub(crate) use slow_waves::REACH;
pub(crate) use time::{SinusoidalEncoding, TimeFilm};
pub(crate) use tokens::{BlankToken, Token};

fn span(layer: &'static str) -> lcembed_backend::profile::Span {
    lcembed_backend::profile::span("layer", layer)
}
