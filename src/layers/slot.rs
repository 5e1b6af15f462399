//! A generated module's field: what the graph declares about a layer, and the layer once its weights are loaded.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use burn::module::{Content, Module, ModuleDisplay, ModuleDisplayDefault};
use burn::tensor::{DType, Tensor, TensorData};
use lcembed_backend::Backend;
use rayon::prelude::*;

use super::Calibrated;
use crate::weights::{Fault, Weight, WeightSource};

/// The value of a node's attribute.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Setting {
    Number(f32),
    Text(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Declaration {
    /// Each role, with its index among the graph's weights.
    pub weights: &'static [(&'static str, usize)],
    pub settings: &'static [(&'static str, Setting)],
}

pub(crate) trait Layer: Sized + Send + Sync {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault>;
}

/// Gives a layer its settings and weights. Asking for one that the graph does not declare is a bug, and panics.
pub(crate) struct Loader<'a> {
    declaration: Declaration,
    weights: &'a [Weight],
    source: &'a dyn WeightSource,
    pub backend: &'a Backend,
    /// The layer's maps that await calibration.
    pub(super) calibrated: RefCell<Vec<Arc<Calibrated>>>,
}

impl Loader<'_> {
    fn setting(&self, name: &str) -> Option<Setting> {
        self.declaration.settings.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
    }

    pub fn optional_number(&self, name: &str) -> Option<f32> {
        if let Setting::Number(number) = self.setting(name)? { Some(number) } else { None }
    }

    pub fn number(&self, name: &str) -> f32 {
        self.optional_number(name).unwrap_or_else(|| panic!("the graph sets no `{name}`"))
    }

    pub fn count(&self, name: &str) -> usize {
        self.number(name) as usize
    }

    pub fn text(&self, name: &str) -> Option<&'static str> {
        if let Setting::Text(text) = self.setting(name)? { Some(text) } else { None }
    }

    fn weight(&self, role: &str) -> Option<&Weight> {
        self.declaration.weights.iter().find(|(known, _)| *known == role).map(|&(_, index)| &self.weights[index])
    }

    pub fn has(&self, role: &str) -> bool {
        self.weight(role).is_some()
    }

    /// The values in row-major order, and the size of the last axis.
    pub fn rows(&self, role: &str) -> Result<(Vec<f32>, usize), Fault> {
        let weight = self.weight(role).unwrap_or_else(|| panic!("the graph has no weight for `{role}`"));
        let values = self.source.read(weight)?;
        // No early exit, so that the scan vectorises.
        if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Err(Fault::Corrupt(format!("tensor `{}` holds NaN or infinite values", weight.name)));
        }
        Ok((values, weight.shape.last().copied().unwrap_or(1)))
    }

    pub fn values(&self, role: &str) -> Result<Vec<f32>, Fault> {
        Ok(self.rows(role)?.0)
    }

    pub fn optional_values(&self, role: &str) -> Result<Option<Vec<f32>>, Fault> {
        self.has(role).then(|| self.values(role)).transpose()
    }

    pub fn upload<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_data(TensorData::new(values, shape), (self.backend.burn(), DType::F32))
    }
}

pub(crate) struct Slot<L> {
    declaration: Declaration,
    layer: Option<Arc<L>>,
    calibrated: Vec<Arc<Calibrated>>,
}

impl<L> Slot<L> {
    pub fn new(declaration: Declaration) -> Self {
        Self { declaration, layer: None, calibrated: Vec::new() }
    }

    pub fn layer(&self) -> &L {
        self.layer.as_deref().expect("a module is filled before it runs")
    }
}

/// A [`Slot`] of any layer.
pub(crate) trait Fill: Send {
    fn declaration(&self) -> Declaration;
    fn calibrated(&self) -> &[Arc<Calibrated>];
    fn fill(&mut self, weights: &[Weight], source: &dyn WeightSource, backend: &Backend) -> Result<(), Fault>;
}

/// Loads the layers on all threads of the current pool, in the order in which their weights are stored.
pub(crate) fn fill_all(
    mut slots: Vec<&mut dyn Fill>,
    weights: &[Weight],
    source: &dyn WeightSource,
    backend: &Backend,
) -> Result<(), Fault> {
    slots.sort_by_cached_key(|slot| {
        slot.declaration().weights.iter().map(|&(_, index)| source.position(&weights[index])).max()
    });
    slots.into_iter().par_bridge().try_for_each(|slot| slot.fill(weights, source, backend))
}

impl<L: Layer> Fill for Slot<L> {
    fn declaration(&self) -> Declaration {
        self.declaration
    }

    fn calibrated(&self) -> &[Arc<Calibrated>] {
        &self.calibrated
    }

    fn fill(&mut self, weights: &[Weight], source: &dyn WeightSource, backend: &Backend) -> Result<(), Fault> {
        let loader = Loader { declaration: self.declaration, weights, source, backend, calibrated: RefCell::default() };
        self.layer = Some(Arc::new(L::load(&loader)?));
        self.calibrated = loader.calibrated.into_inner();
        Ok(())
    }
}

impl<L> Clone for Slot<L> {
    fn clone(&self) -> Self {
        Self { declaration: self.declaration, layer: self.layer.clone(), calibrated: self.calibrated.clone() }
    }
}

impl<L> fmt::Debug for Slot<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.declaration.fmt(f)
    }
}

// Weights are folded or packed for one device at load, so Burn gets no parameters to visit or move.
impl<L: Layer> Module for Slot<L> {
    burn::empty!(module);
}

impl<L> ModuleDisplayDefault for Slot<L> {
    fn content(&self, content: Content) -> Option<Content> {
        content.add_formatted(&std::any::type_name::<L>()).optional()
    }
}

impl<L> ModuleDisplay for Slot<L> {}
