//! Layer norm and RMS norm of rows.

use crate::simd::{Isa, Kernel, Simd};

/// Whether the mean is removed before scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    Layer,
    Rms,
}

/// Scales each row of `width` values to unit variance (biased), then applies `gain` and `bias` if given.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    pub kind: NormKind,
    pub width: usize,
    pub epsilon: f32,
    pub gain: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
}

impl Norm<'_> {
    /// Writes the normalised rows of `input` to `output`.
    pub fn apply(self, isa: Isa, input: &[f32], output: &mut [f32]) {
        assert_eq!(input.len(), output.len());
        isa.run(Rows { norm: self, input: Some(input), output });
    }

    /// Normalises `rows` where they are.
    pub fn apply_in_place(self, isa: Isa, rows: &mut [f32]) {
        isa.run(Rows { norm: self, input: None, output: rows });
    }

    #[inline(always)]
    pub(crate) fn mean_and_scale<S: Simd>(self, simd: S, row: &[f32]) -> (f32, f32) {
        let width = self.width as f32;
        let mean = if self.kind == NormKind::Layer { sum::<S, false>(simd, row, 0.0) / width } else { 0.0 };
        (mean, 1.0 / (sum::<S, true>(simd, row, mean) / width + self.epsilon).sqrt())
    }
}

struct Rows<'a> {
    norm: Norm<'a>,
    input: Option<&'a [f32]>,
    output: &'a mut [f32],
}

impl Kernel for Rows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Norm { width, gain, bias, .. } = self.norm;
        assert!(self.output.len().is_multiple_of(width));
        assert!([gain, bias].iter().flatten().all(|vector| vector.len() == width));
        for (index, output) in self.output.chunks_exact_mut(width).enumerate() {
            let input = self.input.map(|input| &input[index * width..][..width]);
            let (mean, scale) = self.norm.mean_and_scale(simd, input.unwrap_or(output));
            match input {
                Some(input) => output.iter_mut().zip(input).for_each(|(to, from)| *to = (from - mean) * scale),
                None => output.iter_mut().for_each(|value| *value = (*value - mean) * scale),
            }
            output.iter_mut().zip(gain.unwrap_or_default()).for_each(|(value, gain)| *value *= gain);
            output.iter_mut().zip(bias.unwrap_or_default()).for_each(|(value, bias)| *value += bias);
        }
    }
}

/// The sum of the values' differences from `centre`, or of the squares of those.
#[inline(always)]
fn sum<S: Simd, const SQUARES: bool>(simd: S, row: &[f32], centre: f32) -> f32 {
    const CHAINS: usize = 4;
    let (chunks, mut sums) = (row.chunks_exact(CHAINS * S::LANES), [simd.splat(0.0); CHAINS]);
    macro_rules! add {
        ($at:expr, $values:expr) => {
            let centred = simd.sub($values, simd.splat(centre));
            sums[$at] = if SQUARES { simd.mul_add(centred, centred, sums[$at]) } else { simd.add(sums[$at], centred) };
        };
    }
    for chunk in chunks.remainder().chunks(S::LANES) {
        add!(0, simd.load_or(chunk, centre));
    }
    for chunk in chunks {
        let values: [_; CHAINS] = simd.load_vectors(chunk);
        for at in 0..CHAINS {
            add!(at, values[at]);
        }
    }
    simd.sum_lanes(simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3])))
}
