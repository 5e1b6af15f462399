//! The Rainbow fit (Russeil et al. 2024, A&A 683, A251): a Bazin curve in time, times a black body that
//! may cool.

use std::array::from_fn;

use super::photometry::{Photometry, Point};
use crate::cholesky::Cholesky;
use crate::statistics::best_by;

/// h c / k, in ångströms times kelvins.
const RADIATION_CONSTANT: f64 = 1.438_777e8;
/// The wavelength at which the amplitude is measured, in ångströms.
const REFERENCE_WAVELENGTH: f64 = 6000.0;

/// The days over which the temperature changes.
const COOLING_DAYS: f64 = 40.0;

const PARAMETERS: usize = 6;
/// The logarithm of the amplitude; the reference time; the logarithms of the rise time, fall time and temperature; and
/// the cooling, which is the fall in the temperature's logarithm from the reference time to long after.
type Parameters = [f64; PARAMETERS];

/// Wide Gaussian priors on the last four, as a centre and a width. They decide only what the data leave open.
fn priors() -> [[f64; 2]; 4] {
    [[5f64.ln(), 1.5], [30f64.ln(), 1.5], [11_000f64.ln(), 1.0], [0.2, 0.4]]
}

/// A fitted curve.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rainbow {
    parameters: Parameters,
    /// With the priors.
    pub chi_square: f64,
}

/// The Bazin curve, and the share of its denominator that is the rise's term.
fn bazin(in_rise_times: f64, in_fall_times: f64) -> (f64, f64) {
    if in_rise_times < -15.0 || in_fall_times > 15.0 {
        return (0.0, 0.0);
    }
    let rising = if in_rise_times > 15.0 { 0.0 } else { (-in_rise_times).exp() };
    let curve = 1.0 / (rising + in_fall_times.exp());
    (curve, rising * curve)
}

/// A black body's flux per unit of frequency over that at the reference, and the derivative of its logarithm by that
/// of the temperature. A band of unknown wavelength is at the reference.
fn black_body(wavelength: Option<f64>, temperature: f64) -> [f64; 2] {
    let planck = |wavelength: f64| {
        let x = (RADIATION_CONSTANT / (wavelength * temperature)).min(200.0);
        [x.powi(3) / x.exp_m1(), -x / (-x).exp_m1()]
    };
    let (own, reference) = (planck(wavelength.unwrap_or(REFERENCE_WAVELENGTH)), planck(REFERENCE_WAVELENGTH));
    [own[0] / reference[0], own[1] - reference[1]]
}

/// χ² and the normal equations of a step, at some parameters.
struct Linearised {
    parameters: Parameters,
    chi_square: f64,
    curvature: [Parameters; PARAMETERS],
    slope: Parameters,
}

impl Linearised {
    fn new(photometry: &Photometry, weights: &[f64], parameters: Parameters) -> Self {
        let [amplitude, _, rise, fall, temperature, _] = parameters.map(f64::exp);
        let colours = Vec::from_iter(photometry.bands.iter().map(|band| black_body(band.wavelength, temperature)));
        let (mut chi_square, mut curvature, mut slope) = (0.0, [[0.0; PARAMETERS]; PARAMETERS], [0.0; PARAMETERS]);
        let (per_rise, per_fall) = (1.0 / rise, 1.0 / fall);
        for (point, weight) in photometry.points.iter().zip(weights) {
            let days = point.time - parameters[1];
            let (curve, rising) = bazin(days * per_rise, days * per_fall);
            if curve == 0.0 {
                chi_square += weight * point.flux * point.flux;
            } else {
                // The change of temperature is taken to first order in the logarithm of the flux.
                let [colour, by_temperature] = colours[point.band];
                let age = days / (days.abs() + COOLING_DAYS);
                let model = amplitude * curve * colour * (-parameters[5] * age * by_temperature).exp();
                let residual = point.flux - model;
                chi_square += weight * residual * residual;
                let by_time = parameters[5] * by_temperature * (1.0 - age.abs()).powi(2) / COOLING_DAYS;
                let (by_rise, by_fall) = (rising * per_rise, (1.0 - rising) * per_fall);
                let gradient = [
                    1.0,
                    by_fall - by_rise + by_time,
                    -by_rise * days,
                    by_fall * days,
                    by_temperature,
                    -age * by_temperature,
                ];
                for row in 0..PARAMETERS {
                    let factor = weight * model * gradient[row];
                    slope[row] += factor * residual;
                    (0..=row).for_each(|column| curvature[row][column] += factor * model * gradient[column]);
                }
            }
        }
        for (at, [centre, width]) in (2..).zip(priors()) {
            chi_square += ((parameters[at] - centre) / width).powi(2);
            slope[at] += (centre - parameters[at]) / (width * width);
            curvature[at][at] += 1.0 / (width * width);
        }
        Self { parameters, chi_square, curvature, slope }
    }

    /// The parameters after a step of Levenberg and Marquardt's method.
    fn stepped(&self, damping: f64) -> Parameters {
        let diagonal = |row: usize| damping * self.curvature[row][row] + 1e-12;
        let step =
            Cholesky::new(PARAMETERS, |row, column| self.curvature[row][column], diagonal, |row| self.slope[row])
                .solve(PARAMETERS);
        // No logarithm moves by more than 1 at a time.
        let shrink = [0, 2, 3, 4, 5].map(|at| step[at].abs()).into_iter().fold(1.0, f64::max);
        from_fn(|at| self.parameters[at] + step[at] / shrink)
    }
}

impl Rainbow {
    /// `None` if no point lies above the baseline.
    pub fn fit(photometry: &Photometry) -> Option<Self> {
        let weights = Vec::from_iter(photometry.points.iter().map(|point| 1.0 / point.variance()));
        let mut best = Linearised::new(photometry, &weights, first_guess(photometry, &weights)?);
        let mut damping = 0.01;
        for _ in 0..60 {
            let trial = Linearised::new(photometry, &weights, best.stepped(damping));
            let gain = best.chi_square - trial.chi_square;
            if gain > 0.0 {
                (best, damping) = (trial, damping / 5.0);
            } else {
                damping = (damping * 8.0f64).max(0.01);
            }
            if damping > 1e4 || gain.abs() < 0.01 + 1e-5 * best.chi_square {
                break;
            }
        }
        best.chi_square.is_finite().then_some(Self { parameters: best.parameters, chi_square: best.chi_square })
    }

    pub fn rise_time(&self) -> f64 {
        self.parameters[2].exp()
    }

    pub fn fall_time(&self) -> f64 {
        self.parameters[3].exp()
    }

    pub fn temperature(&self) -> f64 {
        self.parameters[4].exp()
    }

    pub fn cooling(&self) -> f64 {
        self.parameters[5]
    }

    pub fn peak_time(&self) -> f64 {
        let (rise, fall) = (self.rise_time(), self.fall_time());
        self.parameters[1] + rise * fall / (rise + fall) * (fall / rise).ln()
    }

    /// The flux above the baseline at one wavelength, as a function of time.
    pub fn curve(&self, wavelength: Option<f64>) -> impl Fn(f64) -> f64 + use<> {
        let [colour, by_temperature] = black_body(wavelength, self.temperature());
        let (amplitude, fading) = (self.parameters[0].exp() * colour, self.cooling() * by_temperature);
        let (start, rise, fall) = (self.parameters[1], self.rise_time(), self.fall_time());
        move |time| {
            let days = time - start;
            amplitude * bazin(days / rise, days / fall).0 * (-fading * days / (days.abs() + COOLING_DAYS)).exp()
        }
    }
}

/// The best of a few durations, round the most significant point and round the most significant three.
fn first_guess(photometry: &Photometry, weights: &[f64]) -> Option<Parameters> {
    let points = &photometry.points;
    let significance = |point: &Point| point.flux / point.variance().sqrt() * point.flux.abs().sqrt();
    let alone = best_by(points, |point| significance(point))?;
    let together = best_by(points.windows(3), |three| three.iter().map(significance).fold(f64::INFINITY, f64::min))?;
    let shortest = (photometry.span() / points.len() as f64).min(3.0);
    let falls = std::iter::successors(Some(photometry.span().min(300.0)), |fall| Some(fall / 3.0));
    let falls = falls.take_while(|fall| *fall >= shortest).take(8);
    let guesses = falls.flat_map(|fall| [alone.time, together[1].time].map(|peak| (peak, fall))).map(|(peak, fall)| {
        let (rise, start) = (fall / 5.0, peak - 0.27 * fall);
        let (mut product, mut norm) = (0.0, 0.0);
        for (point, weight) in points.iter().zip(weights) {
            let curve = bazin((point.time - start) / rise, (point.time - start) / fall).0;
            (product, norm) = (product + weight * curve * point.flux, norm + weight * curve * curve);
        }
        (product / norm.sqrt(), [(product / norm).ln(), start, rise.ln(), fall.ln(), priors()[2][0], priors()[3][0]])
    });
    best_by(guesses, |guess| guess.0).filter(|guess| guess.0 > 0.0).map(|guess| guess.1)
}
