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
    /// Whether the windows are averaged into one embedding, rather than stacked.
    averaged: bool,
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
                reductions.iter().flat_map(|reduction| reduction.windows(part.time.len(), limit, &mut random));
            for (place, window) in windows.enumerate() {
                if place == selections.len() {
                    // A band that runs out before the others is absent from the later windows.
                    selections.push(vec![Window::Run(0..0); parts.len()]);
                }
                selections[place][index] = window;
            }
        }
        Self { parts, selections, averaged: reductions == [Reduction::NonOverlappingWindows] }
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

    /// Whether some embedding would rest on one value alone, at the precision that the network sees.
    pub fn is_constant(&self) -> bool {
        fn all_equal(parts: &[CurveBuf]) -> bool {
            let mut values = parts.iter().flat_map(|part| &part.value).map(|&value| value as f32);
            values.next().is_none_or(|first| values.all(|value| value == first))
        }
        all_equal(&self.parts) || (self.cuts() && (0..self.len()).any(|index| all_equal(&self.window(index))))
    }

    pub fn cuts(&self) -> bool {
        !self.averaged && self.observations(0) < self.parts.iter().map(|part| part.time.len()).sum()
    }

    pub fn last_is_thin(&self, facts: &Facts) -> bool {
        self.averaged && self.len() > 1 && 10 * self.observations(self.len() - 1) < facts.windows.iter().sum()
    }

    pub fn joiner(&self, dimension: usize) -> Joiner {
        let stacked = if self.averaged { None } else { Some(self.len()) };
        Joiner { stacked, dimension, values: Vec::new(), sums: Vec::new(), counts: Vec::new() }
    }
}

/// Takes the embeddings of a curve's windows, in order.
pub(crate) struct Joiner {
    stacked: Option<usize>,
    dimension: usize,
    values: Vec<f32>,
    sums: Vec<f64>,
    /// For each row, the windows in which it was real.
    counts: Vec<usize>,
}

impl Joiner {
    pub fn add(&mut self, model: Model, pooling: Pooling, inputs: &Inputs, mut embedding: Vec<f32>) {
        if self.stacked.is_some() {
            if self.values.is_empty() {
                self.values = embedding;
            } else {
                self.values.append(&mut embedding);
            }
            return;
        }
        let real = if pooling == Pooling::Sequence { model.family().real_rows(inputs) } else { vec![true] };
        self.counts.resize(self.counts.len().max(real.len()), 0);
        self.sums.resize(self.counts.len() * self.dimension, 0.0);
        for (row, values) in embedding.chunks(self.dimension).enumerate().filter(|&(row, _)| real[row]) {
            self.counts[row] += 1;
            self.sums[row * self.dimension..].iter_mut().zip(values).for_each(|(sum, &value)| *sum += f64::from(value));
        }
    }

    /// A row that was real in no window is zero.
    pub fn finish(self) -> Embedding {
        let Self { stacked, dimension, mut values, sums, counts } = self;
        for (row, count) in sums.chunks(dimension).zip(counts) {
            values.extend(row.iter().map(|sum| (sum / count.max(1) as f64) as f32));
        }
        let stacked = stacked.unwrap_or(1);
        Embedding { shape: [stacked, values.len() / (stacked * dimension), dimension], values }
    }
}
