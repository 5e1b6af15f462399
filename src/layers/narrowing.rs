//! A linear map from few values to many, followed by a layer norm that only linear maps read.
//!
//! Centred, the map's results lie in a space with one dimension more than it has inputs. In an orthonormal basis of
//! that space the norm is an RMS norm, and its readers have that many inputs.

use super::dense::Affine;
use crate::weights::transposed;

pub(super) struct Narrowing {
    /// From the inputs to coordinates in the basis.
    pub coordinates: Affine,
    /// From normalised coordinates to what the layer norm would have given.
    pub basis: Affine,
    /// The mean square of the coordinates over that of the centred results.
    pub concentration: f32,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Narrowing {
    pub fn new(map: &Affine) -> Self {
        let (inputs, width) = (map.inputs, map.outputs());
        let weights = transposed(&map.weight, inputs);
        let centred = |column: &[f32]| -> Vec<f64> {
            let mean = column.iter().copied().map(f64::from).sum::<f64>() / width as f64;
            column.iter().map(|&value| f64::from(value) - mean).collect()
        };
        let bias = map.bias.clone().unwrap_or_else(|| vec![0.0; width]);
        let mut columns: Vec<_> = weights.chunks(width).chain([&bias[..]]).map(centred).collect();
        let triangle = orthonormalise(&mut columns);

        let concentration = width as f64 / columns.len() as f64;
        let basis =
            (0..width).flat_map(|row| columns.iter().map(move |axis| (axis[row] * concentration.sqrt()) as f32));
        Self {
            coordinates: Affine {
                weight: triangle.iter().flat_map(|row| &row[..inputs]).copied().collect(),
                inputs,
                bias: Some(triangle.iter().map(|row| row[inputs]).collect()),
            },
            basis: Affine { weight: basis.collect(), inputs: columns.len(), bias: None },
            concentration: concentration as f32,
        }
    }
}

/// Modified Gram-Schmidt: leaves Q in `columns`, and returns the rows of R.
fn orthonormalise(columns: &mut [Vec<f64>]) -> Vec<Vec<f32>> {
    let mut triangle = vec![vec![0.0; columns.len()]; columns.len()];
    for (index, row) in triangle.iter_mut().enumerate() {
        let (done, later) = columns.split_at_mut(index + 1);
        let axis = &mut done[index];
        let length = dot(axis, axis).sqrt();
        axis.iter_mut().for_each(|value| *value /= length.max(f64::MIN_POSITIVE));
        row[index] = length as f32;
        for (entry, column) in row[index + 1..].iter_mut().zip(later) {
            let along = dot(axis, column);
            column.iter_mut().zip(axis.iter()).for_each(|(value, axis)| *value -= along * axis);
            *entry = along as f32;
        }
    }
    triangle
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layers::dense::dot;

    fn apply(map: &Affine, x: &[f32]) -> Vec<f32> {
        let bias = |row: usize| map.bias.as_ref().map_or(0.0, |bias| bias[row]);
        map.weight.chunks(map.inputs).enumerate().map(|(row, weights)| dot(weights, x) + bias(row)).collect()
    }

    fn scaled(x: Vec<f32>, epsilon: f32) -> Vec<f32> {
        let root = (dot(&x, &x) / x.len() as f32 + epsilon).sqrt();
        x.into_iter().map(|value| value / root).collect()
    }

    #[test]
    fn dead_and_repeated_units_still_give_the_layer_norm() {
        const EPSILON: f32 = 0.1;
        let row = |row: u8| [f32::from(row).sin(), 0.0, f32::from(row).sin(), 1.0, f32::from(row % 3)];
        let bias = Some((0..16u8).map(|row| f32::from(row).cos()).collect());
        let (map, x) =
            (Affine { weight: (0..16).flat_map(row).collect(), inputs: 5, bias }, [0.3, 2.0, -0.9, 1.0, 0.5]);
        let wide = apply(&map, &x);
        let mean = wide.iter().sum::<f32>() / 16.0;
        let expected = scaled(wide.iter().map(|value| value - mean).collect(), EPSILON);

        let Narrowing { coordinates, basis, concentration } = Narrowing::new(&map);
        let found = apply(&basis, &scaled(apply(&coordinates, &x), EPSILON * concentration));
        assert_eq!(found.len(), 16);
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?} {expected:?}");
    }
}
