//! The highest peak of the Gaussian process, and the numbers and grids that are measured from it.

use super::photometry::Photometry;
use super::process::Process;
use crate::cholesky::dot;
use crate::statistics::{best_by, mean};

/// The process is searched and measured in steps of this share of its time scale, for this many steps each way.
const STEP: f64 = 1.0 / 24.0;
const STEPS: usize = 144;
/// A grid has this many times, of which a quarter come before the peak.
pub(crate) const GRID_TIMES: usize = 64;
/// The days between a grid's times, unless the process is too fast for that.
const GRID_STEP: f64 = 3.0;

pub(crate) struct Peak {
    pub process: Process,
    /// How well each band is measured.
    weights: Vec<f64>,
    /// The bands together, by those weights.
    all_bands: Vec<f64>,
    pub time: f64,
    /// That of the bands together.
    pub flux: f64,
    /// The bands together, from [`STEPS`] before the peak to as many after.
    around: Vec<f64>,
}

impl Peak {
    pub fn new(photometry: &Photometry) -> Option<Self> {
        let process = Process::fit(photometry);
        let mut weights = vec![0.0; photometry.bands.len()];
        photometry.points.iter().for_each(|point| weights[point.band] += 1.0 / point.error);
        let (total, mut all_bands) = (weights.iter().sum::<f64>(), vec![0.0; weights.len()]);
        for (at, (band, weight)) in photometry.bands.iter().zip(&weights).enumerate() {
            let own = process.band(Some(at), band.wavelength);
            all_bands.iter_mut().zip(own).for_each(|(sum, own)| *sum += own * weight / total);
        }

        let highest = |times: Vec<f64>| {
            let fluxes = process.mean(&all_bands, &times);
            best_by(times.into_iter().zip(fluxes), |pair| pair.1)
        };
        let steps = |centre: f64, count: usize| {
            (0..=2 * count).map(move |step| (step as f64 - count as f64) * STEP).map(move |scales| (centre, scales))
        };
        let at = |(centre, scales): (f64, f64)| centre + scales * process.time_scale;
        let observed = Vec::from_iter(photometry.points.iter().map(|point| point.time));
        let span = observed[0]..=observed[observed.len() - 1];
        let (near, _) = highest(observed)?;
        let (time, flux) = highest(steps(near, 12).map(at).filter(|time| span.contains(time)).collect())?;
        let around = process.mean(&all_bands, &Vec::from_iter(steps(time, STEPS).map(at)));
        Some(Self { process, weights, all_bands, time, flux, around })
    }

    /// The days before and after the peak at which the flux is this share of it.
    pub fn days_to(&self, share: f64) -> [f64; 2] {
        let level = share * self.flux;
        [-1, 1].map(|direction: isize| {
            let at = |steps: usize| self.around[STEPS.wrapping_add_signed(direction * steps as isize)];
            let crossing = (1..=STEPS).find(|&steps| at(steps) < level).filter(|_| self.flux > 0.0);
            let steps = crossing.map(|steps| steps as f64 - (level - at(steps)) / (at(steps - 1) - at(steps)));
            steps.map_or(f64::NAN, |steps| steps * STEP * self.process.time_scale)
        })
    }

    /// The flux in a [`Process::band`], `days` after the peak. It is no less than a fiftieth of the peak's, so that
    /// it has a magnitude.
    pub fn flux_in(&self, band: &[f64], days: f64) -> f64 {
        self.process.mean(band, &[self.time + days])[0].max(0.02 * self.flux)
    }

    /// The slope of the logarithm of the flux over that of the wavelength, `days` after the peak. It averages the noise
    /// of single colours, and means the same in any survey.
    pub fn spectral_slope(&self, photometry: &Photometry, days: f64) -> f64 {
        let bands = photometry.bands.iter().zip(&self.weights).enumerate().filter_map(|(at, (band, &weight))| {
            let flux = self.flux_in(&self.process.band(Some(at), band.wavelength), days);
            Some([weight, band.wavelength?.ln(), flux.ln()])
        });
        let bands = Vec::from_iter(bands);
        let sum = |term: &dyn Fn(f64, f64) -> f64| bands.iter().map(|&[weight, x, y]| weight * term(x, y)).sum::<f64>();
        let centre = sum(&|x, _| x) / sum(&|_, _| 1.0);
        let spread = Some(sum(&|x, _| (x - centre).powi(2))).filter(|spread| *spread > 1e-9 * sum(&|_, _| 1.0));
        spread.map_or(f64::NAN, |spread| sum(&|x, y| (x - centre) * y) / spread)
    }

    /// The root mean square of the process at the points away from the peak, over the peak's flux; and their χ² for
    /// each point, against the baseline.
    pub fn activity_elsewhere(&self, photometry: &Photometry) -> [f64; 2] {
        let [rise, fall] = self.days_to(0.5);
        let event = self.time - 3.0 * rise..self.time + 5.0 * fall;
        let away =
            Vec::from_iter(photometry.points.iter().filter(|point| point.time < event.start || point.time > event.end));
        let fluxes = self.process.mean(&self.all_bands, &Vec::from_iter(away.iter().map(|point| point.time)));
        let chi_square = mean(away.iter().map(|point| (point.flux / point.error).powi(2).min(100.0)));
        [(dot(&fluxes, &fluxes) / fluxes.len() as f64).sqrt() / self.flux, chi_square]
    }

    pub fn grid_step(&self) -> f64 {
        GRID_STEP.min(self.process.time_scale / 4.0)
    }

    /// The flux round the peak in a [`Process::band`], then that of the bands together. The second half lets a model
    /// that scales each series still see the band's colour.
    pub fn grid(&self, band: &[f64]) -> Vec<f64> {
        let time = |step: usize| self.time + (step as f64 - (GRID_TIMES / 4) as f64) * self.grid_step();
        let times = Vec::from_iter((0..GRID_TIMES).map(time));
        [band, &self.all_bands].into_iter().flat_map(|band| self.process.mean(band, &times)).collect()
    }
}
