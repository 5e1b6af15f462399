//! Encodings of time. Angles reach thousands of radians, so they are rounded in the published graphs' own order.

use burn::tensor::Tensor;
use lcembed_backend::gpu::kernels::Wave;
use lcembed_backend::slices::Floats;
use lcembed_backend::{Bodies, wave};
use lcembed_kernels::{Epilogue, Function, Isa, MatrixMut, PI_PIECES, Scratch, add_sinusoids, apply};

use super::dense::{Affine, Dense};
use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// Adds the sine of time by rate to the even channels, and the cosine to the odd ones.
pub(crate) struct SinusoidalEncoding {
    rates: Tensor<3>,
    /// 0 for a sine and 0.5 for a cosine.
    shifts: Tensor<3>,
    bodies: Bodies,
}

impl Layer for SinusoidalEncoding {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        Ok(Self::new(loader.values("rates")?, loader))
    }
}

/// The same angles within one turn of zero.
fn within_one_turn(angles: Tensor<3>) -> Tensor<3> {
    let turns = (angles.clone() / std::f32::consts::TAU).round();
    PI_PIECES.into_iter().fold(angles, |rest, piece| rest - turns.clone() * (2.0 * piece))
}

impl SinusoidalEncoding {
    pub(super) fn new(rates: Vec<f32>, loader: &Loader<'_>) -> Self {
        let width = rates.len();
        let shifts = (0..width).map(|channel| 0.5 * (channel % 2) as f32).collect();
        let [rates, shifts] = [rates, shifts].map(|values| loader.upload(values, [1, 1, width]));
        Self { rates, shifts, bodies: loader.backend.bodies() }
    }

    /// `times` is `[batch, tokens, 1]`.
    pub fn forward(&self, x: Tensor<3>, times: Tensor<3>) -> Tensor<3> {
        let _span = super::span("time encoding");
        match self.bodies {
            Bodies::Plain => {
                let angles = within_one_turn(times * self.rates.clone());
                x + (angles + self.shifts.clone() * std::f32::consts::PI).sin()
            }
            Bodies::Tuned(isa) => self.tuned(isa, x, times),
            Bodies::Gpu(kernels) => kernels.add_sinusoids(x, times, self.rates.clone()),
        }
    }

    fn tuned(&self, isa: Isa, x: Tensor<3>, times: Tensor<3>) -> Tensor<3> {
        let [mut x, times, rates, shifts] = [x, times, self.rates.clone(), self.shifts.clone()].map(Floats::new);
        let output = MatrixMut::new(x.as_mut_slice(), rates.as_slice().len());
        add_sinusoids(isa, times.as_slice(), rates.as_slice(), shifts.as_slice(), output);
        x.into_tensor()
    }
}

/// ATAT's time modulation: `x * scale(t) + shift(t)`, with a pair of Fourier series for each band.
pub(crate) struct TimeFilm {
    rates: Tensor<3>,
    period: f32,
    /// For each band, the maps of the sines and of the cosines to the scale and the shift, side by side.
    series: Vec<[Dense; 2]>,
    bodies: Bodies,
}

impl Layer for TimeFilm {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let pair = |wave: &str, band: usize| {
            let [scale, shift] = ["scale", "shift"].map(|term| Affine::load(loader, &format!("{term}_{wave}_{band}")));
            Ok::<_, Fault>(scale?.beside(shift?).place(loader))
        };
        let series = (0..loader.count("band_count")).map(|band| Ok([pair("sin", band)?, pair("cos", band)?]));
        let (rates, harmonics) = loader.rows("rates")?;
        Ok(Self {
            rates: loader.upload(rates, [1, 1, harmonics]),
            period: loader.number("period"),
            series: series.collect::<Result<_, Fault>>()?,
            bodies: loader.backend.bodies(),
        })
    }
}

impl TimeFilm {
    /// `times` is `[batch, tokens, 1]`, and `bands` is one-hot.
    pub fn forward(&self, x: Tensor<3>, times: Tensor<3>, bands: Tensor<3>) -> Tensor<3> {
        let _span = super::span("time encoding");
        match self.bodies {
            Bodies::Tuned(isa) => self.tuned(isa, x, times, bands),
            Bodies::Plain | Bodies::Gpu(_) => self.plain(x, times, bands),
        }
    }

    fn plain(&self, x: Tensor<3>, times: Tensor<3>, bands: Tensor<3>) -> Tensor<3> {
        let angles = (times * self.rates.clone() / self.period).into_dispatch();
        let [sines, cosines] =
            [Wave::Sine, Wave::Cosine].map(|kind| Tensor::<3>::from_dispatch(wave(kind, angles.clone())));
        let shares = self.series.iter().enumerate().map(|(band, [of_sines, of_cosines])| {
            (of_sines.forward(sines.clone()) + of_cosines.forward(cosines.clone())) * bands.clone().narrow(2, band, 1)
        });
        let (terms, width) = (shares.reduce(Tensor::add).expect("there is at least one band"), x.dims()[2]);
        x * terms.clone().narrow(2, 0, width) + terms.narrow(2, width, width)
    }

    /// Each token meets the weights of its own band only.
    fn tuned(&self, isa: Isa, x: Tensor<3>, times: Tensor<3>, bands: Tensor<3>) -> Tensor<3> {
        let width = x.dims()[2];
        let [mut x, times, bands, rates] = [x, times, bands, self.rates.clone()].map(Floats::new);
        let (times, bands, rates) = (times.as_slice(), bands.as_slice(), rates.as_slice());
        for (band, [of_sines, of_cosines]) in self.series.iter().enumerate() {
            let tokens: Vec<usize> =
                (0..times.len()).filter(|token| bands[token * self.series.len() + band] != 0.0).collect();
            let waves = |function| {
                let mut angles = Scratch::new(tokens.len() * rates.len());
                for (row, &token) in angles.chunks_mut(rates.len()).zip(&tokens) {
                    row.iter_mut().zip(rates).for_each(|(angle, rate)| *angle = rate * times[token] / self.period);
                }
                apply(isa, function, &mut angles);
                angles
            };
            let mut terms = of_sines.to_scratch(&waves(Function::Sin), Epilogue::Store);
            of_cosines.multiply(&waves(Function::Cos), &mut terms, Epilogue::Add);
            let rows = x.as_mut_slice();
            for (terms, &token) in terms.chunks(2 * width).zip(&tokens) {
                let (scales, shifts) = terms.split_at(width);
                for (value, (scale, shift)) in rows[token * width..].iter_mut().zip(scales.iter().zip(shifts)) {
                    *value = *value * scale + shift;
                }
            }
        }
        x.into_tensor()
    }
}
