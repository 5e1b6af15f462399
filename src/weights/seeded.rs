//! Weights made from their names and shapes, so that tests need no file. `tests/parity/seeded.py` makes the same.

use std::path::Path;

use lcembed_curves::SplitMix64;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError};

use super::{Fault, Weight, WeightSource};

/// The values of a tensor: far from the defaults that would hide a mistake, and tame enough to compare.
pub fn seeded_values(name: &str, shape: &[usize]) -> Vec<f32> {
    let mut random = SplitMix64::keyed(name.as_bytes());
    let uniform = (0..shape.iter().product()).map(|_| random.uniform());
    let (centre, reach) = match shape {
        _ if name.ends_with("rates") => return uniform.map(|value| (value * value) * (value * value)).collect(),
        [_] if name.ends_with("weight") => (1.0, 0.25),
        [_, .., inputs] => (0.0, 1.0 / (*inputs as f32).sqrt()),
        _ => (0.0, 0.25),
    };
    uniform.map(|value| centre + reach * (2.0 * value - 1.0)).collect()
}

pub(crate) struct Seeded;

impl WeightSource for Seeded {
    fn read(&self, weight: &Weight) -> Result<Vec<f32>, Fault> {
        Ok(seeded_values(weight.name, weight.shape))
    }
}

impl Seeded {
    pub fn write_safetensors(weights: &[Weight], path: &Path) -> Result<(), SafeTensorError> {
        let values: Vec<Vec<f32>> = weights.iter().map(|weight| seeded_values(weight.name, weight.shape)).collect();
        let views = weights.iter().zip(&values).map(|(weight, values)| {
            Ok((weight.name, TensorView::new(Dtype::F32, weight.shape.to_vec(), bytemuck::cast_slice(values))?))
        });
        safetensors::serialize_to_file(views.collect::<Result<Vec<_>, SafeTensorError>>()?, None, path)
    }
}
