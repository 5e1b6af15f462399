//! Cutting a clean curve into the windows that a model sees, and joining their embeddings again.

use lcembed_curves::{CurveBuf, SplitMix64, Window};

use crate::families::{Facts, Inputs};
use crate::{Embedding, Model, Pooling, Reduction};

/// A curve and its windows.
pub(crate) struct Windows {
    /// The curve, or its bands if the model has a window for each.
    parts: Vec<CurveBuf>,
    /// For each window, a selection from each part.
    selections: Vec<Vec<Window>>,
    /// The reduction, if it averages the windows into one embedding. Otherwise their embeddings are stacked.
    averaging: Option<Reduction>,
}

fn select(curve: &CurveBuf, window: &Window) -> CurveBuf {
    CurveBuf {
        time: window.select(&curve.time),
        value: window.select(&curve.value),
        error: if curve.error.is_empty() { Vec::new() } else { window.select(&curve.error) },
        band: if curve.band.is_empty() { Vec::new() } else { window.select(&curve.band) },
    }
}

impl Windows {
    pub fn new(facts: &Facts, reductions: &[Reduction], curve: CurveBuf, seed: u64) -> Self {
        let in_band = |band: usize| (0..curve.band.len()).filter(|&row| usize::from(curve.band[row]) == band).collect();
        let parts = match facts.windows.len() {
            1 => vec![curve],
            bands => (0..bands).map(|band| select(&curve, &Window::Picks(in_band(band)))).collect(),
        };
        let mut random = SplitMix64::new(seed);
        let mut selections: Vec<Vec<Window>> = Vec::new();
        for (index, (part, &limit)) in parts.iter().zip(facts.windows).enumerate() {
            let windows =
                reductions.iter().flat_map(|&reduction| Window::cut(reduction, part.time.len(), limit, &mut random));
            for (place, window) in windows.enumerate() {
                if place == selections.len() {
                    // A band that runs out before the others is absent from the later windows.
                    selections.push(vec![Window::Run(0..0); parts.len()]);
                }
                selections[place][index] = window;
            }
        }
        Self { parts, selections, averaging: reductions.iter().copied().find(|reduction| reduction.averages_windows()) }
    }

    pub fn len(&self) -> usize {
        self.selections.len()
    }

    fn window(&self, index: usize) -> Vec<CurveBuf> {
        self.parts.iter().zip(&self.selections[index]).map(|(part, window)| select(part, window)).collect()
    }

    pub fn inputs(&self, model: Model, index: usize) -> Inputs {
        model.family().prepare(&self.window(index))
    }

    pub fn observations(&self, index: usize) -> usize {
        self.selections[index].iter().map(Window::count).sum()
    }

    /// The window's weight in the average.
    pub fn weight(&self, index: usize) -> usize {
        if self.averaging == Some(Reduction::WeightedWindows) { self.observations(index) } else { 1 }
    }

    /// Whether all the values behind one of the embeddings are equal in float32.
    pub fn is_constant(&self) -> bool {
        fn all_equal(parts: &[CurveBuf]) -> bool {
            let mut values = parts.iter().flat_map(|part| &part.value).map(|&value| value as f32);
            values.next().is_none_or(|first| values.all(|value| value == first))
        }
        all_equal(&self.parts) || (self.cuts() && (0..self.len()).any(|index| all_equal(&self.window(index))))
    }

    /// Whether some observations are in no window.
    pub fn cuts(&self) -> bool {
        self.averaging.is_none() && self.observations(0) < self.parts.iter().map(|part| part.time.len()).sum()
    }

    /// Whether the last of several windows is under a tenth full, and yet has the weight of a full one.
    pub fn last_is_thin(&self, facts: &Facts) -> bool {
        let slots: usize = facts.windows.iter().sum();
        self.averaging == Some(Reduction::NonOverlappingWindows)
            && self.len() > 1
            && self.observations(self.len() - 1) < slots.div_ceil(10)
    }

    pub fn accumulator(&self, model: Model, pooling: Pooling) -> Accumulator {
        // A single vector is its own mean. A sequence still needs its padded rows set to zero.
        let needs_mean = self.len() > 1 || pooling == Pooling::Sequence;
        Accumulator::new(model, pooling, self.averaging.is_some() && needs_mean)
    }
}

/// Takes the embeddings of a curve's windows in order, and averages or else stacks them.
pub(crate) struct Accumulator {
    model: Model,
    pooling: Pooling,
    averaged: bool,
    windows: usize,
    stacked: Vec<f32>,
    sums: Vec<f64>,
    /// For each row, the total weight of the windows in which it was not padding.
    weights: Vec<usize>,
}

impl Accumulator {
    pub fn new(model: Model, pooling: Pooling, averaged: bool) -> Self {
        Self { model, pooling, averaged, windows: 0, stacked: Vec::new(), sums: Vec::new(), weights: Vec::new() }
    }

    pub fn add(&mut self, inputs: &Inputs, mut embedding: Vec<f32>, weight: usize) {
        self.windows += 1;
        if self.averaged {
            self.add_to_sums(inputs, &embedding, weight);
        } else if self.stacked.is_empty() {
            self.stacked = embedding;
        } else {
            self.stacked.append(&mut embedding);
        }
    }

    fn add_to_sums(&mut self, inputs: &Inputs, embedding: &[f32], weight: usize) {
        let dimension = self.model.dimension();
        let real = if self.pooling == Pooling::Sequence { self.model.family().real_rows(inputs) } else { vec![true] };
        self.weights.resize(self.weights.len().max(real.len()), 0);
        self.sums.resize(self.weights.len() * dimension, 0.0);
        for (row, values) in embedding.chunks(dimension).enumerate().filter(|&(row, _)| real[row]) {
            self.weights[row] += weight;
            for (sum, &value) in self.sums[row * dimension..].iter_mut().zip(values) {
                *sum += weight as f64 * f64::from(value);
            }
        }
    }

    /// A row that was padding in every window is zero.
    pub fn finish(self) -> Embedding {
        let dimension = self.model.dimension();
        let mut values = self.stacked;
        for (row, weight) in self.sums.chunks(dimension).zip(self.weights) {
            values.extend(row.iter().map(|sum| (sum / weight.max(1) as f64) as f32));
        }
        let embeddings = if self.averaged { 1 } else { self.windows };
        Embedding { shape: [embeddings, values.len() / (embeddings * dimension), dimension], values }
    }
}
