//! The noise under every model: white noise, an offset that a night's points share, and a damped random walk.
//!
//! Both correlated parts are Markov processes, so a Kalman filter of two states gives the likelihood in linear time
//! (Kelly, Bechtold and Siemiginowska 2009).

use std::array::from_fn;

use crate::joined::Joined;
use crate::statistics::best_by;

/// The settings that one pass of the filter tries side by side.
const LANES: usize = 8;
/// Points this many days apart have lost most of their common offset.
const NIGHT: f64 = 0.25;
/// The range of each variance, in units of a usual point's white noise. Float32 cannot filter a wider one.
const VARIANCES: [f32; 2] = [1e-3, 1e4];

/// The shape of the noise. Its overall scale is fitted apart, so errors that are all too large or small do no harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Noise {
    /// The white variance that all points have alike, over that which follows their errors.
    jitter: f32,
    /// The variance of a night's offset, in units of a usual point's white noise.
    pub nightly: f32,
    /// The variance of the damped random walk, likewise.
    pub walk: f32,
    /// The walk's time scale, in days.
    pub time_scale: f32,
}

impl Noise {
    pub const WHITE: Self = Self { jitter: 3.0, nightly: 0.0, walk: 0.0, time_scale: 1.0 };

    pub fn is_red(&self) -> bool {
        self.walk + self.nightly > 0.2
    }

    fn white(&self, relative_variance: f32) -> f32 {
        (relative_variance + self.jitter) / (1.0 + self.jitter)
    }
}

/// Which correlated parts a fit may use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parts {
    Nightly,
    All,
}

/// What the filter needs to know of a point, whatever its value.
struct Step {
    /// Days since the point before.
    gap: f32,
    /// The share of the night's offset that lasts over the gap.
    night_kept: f32,
    /// Its error over the median error, squared.
    relative_variance: f32,
}

/// The times and errors of a series.
pub(crate) struct Filter {
    steps: Vec<Step>,
    /// The shortest and longest time scale of the walk.
    time_scales: [f32; 2],
}

/// One step of the filter under one [`Noise`], which is the same for any values.
#[derive(Clone, Copy)]
pub(crate) struct Gain {
    /// The shares of the walk and of the night's offset that last from the point before.
    pub kept: [f64; 2],
    /// How far each moves towards this point.
    pub gain: [f64; 2],
    /// The variance of this point's distance from its prediction.
    pub variance: f64,
}

impl Gain {
    /// The distance of `value` from what `state` predicts. It moves `state` on.
    pub fn innovation(&self, state: &mut [f64; 2], value: f64) -> f64 {
        let [walk, night] = [state[0] * self.kept[0], state[1] * self.kept[1]];
        let innovation = value - walk - night;
        *state = [walk + self.gain[0] * innovation, night + self.gain[1] * innovation];
        innovation
    }
}

/// The covariance of the walk and the night's offset, for `N` settings at once.
struct Covariance<const N: usize> {
    walk: [f32; N],
    cross: [f32; N],
    night: [f32; N],
}

/// `N` settings, field by field, so that the compiler can use vectors.
struct Settings<const N: usize> {
    white: [[f32; N]; 2],
    nightly: [f32; N],
    walk: [f32; N],
    rate: [f32; N],
}

impl<const N: usize> Settings<N> {
    fn new(noises: &[Noise; N]) -> Self {
        Self {
            white: [noises.map(|noise| noise.white(0.0)), noises.map(|noise| 1.0 / (1.0 + noise.jitter))],
            nightly: noises.map(|noise| noise.nightly),
            walk: noises.map(|noise| noise.walk),
            rate: noises.map(|noise| 1.0 / noise.time_scale),
        }
    }

    fn start(&self) -> Covariance<N> {
        Covariance { walk: self.walk, cross: [0.0; N], night: self.nightly }
    }

    /// Moves `covariance` past one point. Gives the share of the walk that is kept, the two gains, and the variance
    /// of the innovation with its inverse.
    #[inline(always)]
    fn advance(&self, covariance: &mut Covariance<N>, step: &Step) -> [[f32; N]; 5] {
        let mut results = [[0.0; N]; 5];
        let night_renewed = 1.0 - step.night_kept * step.night_kept;
        for lane in 0..N {
            // The first terms of eˣ - 1 stand for it: any share that falls with the gap makes a valid process.
            let x = (step.gap * self.rate[lane]).min(100.0);
            let growth = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 18.0))));
            let kept = 1.0 / (1.0 + growth);
            let renewed = growth * kept * (1.0 + kept);
            let walk = covariance.walk[lane] + (self.walk[lane] - covariance.walk[lane]) * renewed;
            let night = covariance.night[lane] + (self.nightly[lane] - covariance.night[lane]) * night_renewed;
            let cross = covariance.cross[lane] * kept * step.night_kept;
            let (with_walk, with_night) = (walk + cross, night + cross);
            let white = self.white[0][lane] + self.white[1][lane] * step.relative_variance;
            let variance = (with_walk + with_night).max(0.0) + white;
            let inverse = 1.0 / variance;
            let (walk_gain, night_gain) = (with_walk * inverse, with_night * inverse);
            covariance.walk[lane] = walk - walk_gain * with_walk;
            covariance.night[lane] = night - night_gain * with_night;
            covariance.cross[lane] = cross - walk_gain * with_night;
            for (result, value) in results.iter_mut().zip([kept, walk_gain, night_gain, variance, inverse]) {
                result[lane] = value;
            }
        }
        results
    }
}

impl Filter {
    pub fn new(joined: &Joined) -> Self {
        let (time, usual_error) = (&joined.series.time, joined.usual_error());
        let steps = (time.iter().zip(&joined.error).enumerate()).map(|(index, (now, error))| {
            let (gap, ratio) = (now - time[index.saturating_sub(1)], (error / usual_error).powi(2));
            Step {
                gap: gap.min(1e30) as f32,
                night_kept: if gap < 3.0 * NIGHT { (-(gap / NIGHT).powi(2)).exp() as f32 } else { 0.0 },
                relative_variance: if ratio.is_nan() { 1.0 } else { ratio.clamp(0.01, 1e4) as f32 },
            }
        });
        let span = joined.series.span().clamp(1e-6, 1e12) as f32;
        Self { steps: steps.collect(), time_scales: [(span / time.len() as f32).min(0.02), 2.0 * span] }
    }

    /// Whether enough points share their night to tell its offset from white noise.
    pub fn has_repeat_visits(&self) -> bool {
        4 * self.steps.iter().filter(|step| step.night_kept > 0.9).count() > self.steps.len()
    }

    pub fn gains(&self, noise: Noise) -> impl Iterator<Item = Gain> {
        let settings = Settings::new(&[noise]);
        let mut covariance = settings.start();
        self.steps.iter().map(move |step| {
            let [kept, walk, night, variance, _] = settings.advance(&mut covariance, step).map(|[x]| f64::from(x));
            Gain { kept: [kept, f64::from(step.night_kept)], gain: [walk, night], variance }
        })
    }

    /// The log-likelihood of `values` under each noise at its best scale, up to a constant.
    fn likelihoods(&self, values: &[f32], noises: &[Noise; LANES]) -> [f64; LANES] {
        let settings = Settings::new(noises);
        let (mut covariance, mut walk, mut night) = (settings.start(), [0.0f32; LANES], [0.0f32; LANES]);
        let (mut squares, mut log_determinant) = ([0.0; LANES], [0.0; LANES]);
        // The variances are multiplied up for as long as their product cannot overflow, to save logarithms.
        for (steps, values) in self.steps.chunks(60).zip(values.chunks(60)) {
            let mut product = [1.0; LANES];
            for (steps, values) in steps.chunks(6).zip(values.chunks(6)) {
                let (mut short_product, mut short_sum) = ([1.0f32; LANES], [0.0f32; LANES]);
                for (step, value) in steps.iter().zip(values) {
                    let [kept, walk_gain, night_gain, variance, inverse] = settings.advance(&mut covariance, step);
                    for lane in 0..LANES {
                        let predicted = [walk[lane] * kept[lane], night[lane] * step.night_kept];
                        let innovation = value - predicted[0] - predicted[1];
                        walk[lane] = predicted[0] + walk_gain[lane] * innovation;
                        night[lane] = predicted[1] + night_gain[lane] * innovation;
                        short_sum[lane] += innovation * innovation * inverse[lane];
                        short_product[lane] *= variance[lane];
                    }
                }
                for lane in 0..LANES {
                    product[lane] *= f64::from(short_product[lane]);
                    squares[lane] += f64::from(short_sum[lane]);
                }
            }
            (0..LANES).for_each(|lane| log_determinant[lane] += product[lane].ln());
        }
        from_fn(|lane| -0.5 * (values.len() as f64 * (squares[lane] + 1e-12).ln() + log_determinant[lane]))
    }

    /// The likeliest noise for `values`, by a pattern search from `start` or from the best of a coarse grid.
    pub fn fit(&self, values: &[f64], parts: Parts, start: Option<Noise>) -> Noise {
        const MOST_ROUNDS: usize = 24;
        let values: Vec<_> = values.iter().map(|&value| value as f32).collect();
        let [shortest, longest] = self.time_scales;
        let allowed = |noise: Noise| {
            let [least, most] = VARIANCES;
            Noise {
                jitter: noise.jitter.clamp(0.01, 100.0),
                nightly: noise.nightly.clamp(least, most),
                walk: if parts == Parts::All { noise.walk.clamp(least, most) } else { 0.0 },
                time_scale: noise.time_scale.clamp(shortest, longest),
            }
        };
        let best_of = |noises: [Noise; LANES]| {
            let noises = noises.map(allowed);
            best_by(noises.into_iter().zip(self.likelihoods(&values, &noises)), |pair| pair.1)
        };
        let grid = |walk: f32| {
            from_fn(|lane| {
                let time_scale = shortest * (longest / shortest).powf((lane as f32 + 0.5) / LANES as f32);
                Noise { jitter: 0.5, nightly: 0.1, walk, time_scale }
            })
        };
        let starts = match start {
            Some(start) => vec![[start; LANES]],
            None => vec![grid(0.3), grid(10.0)],
        };
        let Some(mut best) = best_by(starts.into_iter().filter_map(best_of), |pair| pair.1) else {
            return Noise::WHITE;
        };
        let mut factor: f32 = if start.is_some() { 2.0 } else { 4.0 };
        for _ in 0..MOST_ROUNDS {
            let moved = from_fn(|lane| {
                let (mut noise, factor) = (best.0, if lane % 2 == 0 { factor } else { 1.0 / factor });
                match lane / 2 {
                    0 => noise.jitter *= factor * factor,
                    1 => noise.nightly *= factor,
                    2 => noise.walk *= factor,
                    // The data fix the walk's variance for each day better than its time scale.
                    _ => (noise.walk, noise.time_scale) = (noise.walk * factor.sqrt(), noise.time_scale * factor),
                }
                noise
            });
            let Some(found) = best_of(moved) else { break };
            let gain = found.1 - best.1;
            if gain > 0.0 {
                best = found;
            }
            if gain < 0.1 + 5e-4 * values.len() as f64 {
                factor = factor.sqrt();
                if factor < 1.3 {
                    break;
                }
            }
        }
        best.0
    }
}
