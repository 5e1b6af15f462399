//! What each family of models does to a curve before the network sees it.
//!
//! There are two steps. [`Family::prepare`] gives the padded tensors of the published ONNX file, which the executor
//! takes as they are. [`Family::tokens`] drops from those all that need not be computed, for the generated module.

mod astra_clr;
mod astromer;
mod atat;
mod atcat;
mod chronos;
mod moment;
mod series;

use lcembed_curves::{Brightness, CurveBuf, Reduction};

use crate::Pooling;

/// The family that `models.toml` calls `name`.
pub(crate) fn named(name: &str) -> Option<&'static dyn Family> {
    Some(match name {
        "astra-clr" => &astra_clr::AstraClr,
        "astromer1" => &astromer::Astromer::One,
        "astromer2" => &astromer::Astromer::Two,
        "atat" => &atat::Atat,
        "atcat" => &atcat::Atcat,
        "chronos-bolt" => &chronos::Chronos::Bolt,
        "chronos2" => &chronos::Chronos::Two,
        "moment1" => &moment::Moment,
        _ => return None,
    })
}

/// Added to the score of a key, it makes that key's weight exactly 0.
pub(crate) const HIDDEN: f32 = -1e30;

pub(crate) trait Family: Sync {
    fn facts(&self) -> &'static Facts;

    /// One window's share of each published input. `parts` has one curve for each of [`Facts::windows`].
    fn prepare(&self, parts: &[CurveBuf]) -> Inputs;

    /// Which rows of the window's `sequence` stand for observations.
    fn real_rows(&self, inputs: &Inputs) -> Vec<bool>;

    /// The tokens that `pooling` needs; `None` for a family with no generated module.
    fn tokens(&self, inputs: &Inputs, pooling: Pooling) -> Option<Tokens>;
}

pub(crate) struct Facts {
    /// The most observations in a window: one limit for the whole curve, or one for each band.
    pub windows: &'static [usize],
    pub bands: &'static [&'static str],
    /// The default comes first.
    pub poolings: &'static [Pooling],
    /// The default of `light_curve.embed`.
    pub reduction: Reduction,
    /// `None` if any scale will do.
    pub brightness: Option<Brightness>,
    pub time: Time,
    pub needs_errors: bool,
    pub min_points: usize,
    pub inputs: &'static [Input],
    /// The tokens that the graph puts before and after those of the curve.
    pub own_tokens: [usize; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Time {
    /// Only the order counts.
    Unused,
    /// Days from any origin.
    Days,
    Mjd,
}

/// An input of the published file.
pub(crate) struct Input {
    pub name: &'static str,
    /// Without the batch axis. Empty for one axis of any length.
    pub shape: &'static [usize],
}

/// The values of each of [`Facts::inputs`]. Masks and indices are held as floats too.
pub(crate) type Inputs = Vec<Vec<f32>>;

/// One window, as the generated module takes it.
#[derive(Default)]
pub(crate) struct Tokens {
    pub features: Vec<f32>,
    /// For each token, what is added to its score as a key.
    pub key_bias: Vec<f32>,
    /// For each token, whether `mean` and `max` cover it.
    pub pooled: Vec<bool>,
    /// For each row of `sequence`, its token.
    pub rows: Vec<usize>,
    /// Whether a time of Astromer's is too far from the mean for the narrow encoding.
    pub has_far_times: bool,
}

impl Tokens {
    pub fn len(&self) -> usize {
        self.pooled.len()
    }

    /// Adds a token that stands for observations, and returns its index.
    fn push_real(&mut self, features: &[f32]) -> usize {
        self.push(features, 0.0, true)
    }

    fn push_padding(&mut self, features: &[f32], key_bias: f32) -> usize {
        self.push(features, key_bias, false)
    }

    fn push(&mut self, features: &[f32], key_bias: f32, pooled: bool) -> usize {
        self.features.extend_from_slice(features);
        self.key_bias.push(key_bias);
        self.pooled.push(pooled);
        self.len() - 1
    }
}

/// `values` as float32, with zeros after them up to `length`.
fn padded(values: impl IntoIterator<Item = f64>, length: usize) -> Vec<f32> {
    let mut padded: Vec<f32> = values.into_iter().map(|value| value as f32).collect();
    padded.resize(length, 0.0);
    padded
}

fn is_set(mask: &[f32]) -> Vec<bool> {
    mask.iter().map(|&flag| flag != 0.0).collect()
}

const LSST_BANDS: &[&str] = &["u", "g", "r", "i", "z", "y"];
/// SNANA's FLUXCAL.
const FLUXCAL: Brightness = Brightness::Flux { zero_point: Some(27.5) };
