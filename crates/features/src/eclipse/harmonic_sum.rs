//! Frequencies at which narrow dips may repeat. Their power is spread over many harmonics, so it is summed over up to
//! 64 of them, as pulsar searches do (Taylor and Huguenin 1969).

use super::dips::Point;
use crate::joined::Series;
use crate::periodogram::Periodogram;
use crate::search::Scope;

const MOST_HARMONICS: usize = 64;
/// The peaks kept for each number of harmonics.
const PEAKS: usize = 10;
/// Only orbits of hours have eclipses so short that they need more cycles a day than this.
const REACH_OF_MANY: f64 = 10.0;
const FEW_HARMONICS: usize = 4;

/// A frequency, and the harmonics over which it stood out. An eclipse lasts about one part in that many.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub frequency: f64,
    pub harmonics: usize,
    significance: f64,
}

impl Candidate {
    pub fn new(frequency: f64, harmonics: usize) -> Self {
        Self { frequency, harmonics, significance: 0.0 }
    }
}

/// The likeliest first.
pub(super) fn candidates(scope: &Scope, visits: &[Point]) -> Vec<Candidate> {
    let time = Vec::from_iter(visits.iter().map(|visit| visit.time - visits[0].time));
    let depths = visits.iter().map(|visit| (visit.score() - 1.0).max(0.0)).collect();
    let series = Series::new(time, depths, vec![1.0; visits.len()]);
    let (lowest, highest) = (*scope.frequencies.start(), *scope.frequencies.end());
    let step = 1.0 / (2.0 * series.span());
    let reach = (FEW_HARMONICS as f64 * highest).max(REACH_OF_MANY).min(scope.reach);
    let periodogram = Periodogram::with_step(scope.isa, &series, reach, step);
    let Some(periodogram) = periodogram.filter(|_| series.variance.is_normal()) else { return Vec::new() };
    let power = periodogram.power();
    let mean_power = 2.0 / series.effective_len;

    // `sums[k]` holds the harmonics of the frequency whose highest harmonic lies at `k`. Twice as many harmonics then
    // need only the odd ones added.
    let (mut sums, mut found, mut harmonics) = (power.to_vec(), Vec::new(), 1);
    while harmonics < MOST_HARMONICS {
        harmonics *= 2;
        if harmonics > FEW_HARMONICS {
            sums.truncate((REACH_OF_MANY / step) as usize);
        }
        add_odd_harmonics(&mut sums, power, harmonics);
        let unit = step / harmonics as f64;
        let range = (lowest / unit) as usize..((highest / unit) as usize).min(sums.len());
        let is_wanted = |index: usize| !scope.sampling.is_daily(index as f64 * unit);
        for index in highest_peaks(&sums, range, is_wanted) {
            // The tail of a sum of exponentials, less the logarithm of the trials.
            let (ratio, frequency) = (f64::from(sums[index]) / mean_power / harmonics as f64, index as f64 * unit);
            let significance = harmonics as f64 * (ratio - 1.0 - ratio.ln()) - (index as f64).ln();
            found.push(Candidate { frequency, harmonics, significance });
        }
    }
    found.sort_by(|a, b| b.significance.total_cmp(&a.significance));
    found
}

/// `harmonics` is a power of 2. Harmonic `h` of entry `k` lies at `k h / harmonics`, to the nearest.
fn add_odd_harmonics(sums: &mut [f32], power: &[f32], harmonics: usize) {
    let shift = harmonics.ilog2();
    for (block, sums) in sums.chunks_mut(MOST_HARMONICS * 16).enumerate() {
        for harmonic in (1..harmonics).step_by(2) {
            let mut place = block * MOST_HARMONICS * 16 * harmonic + harmonics / 2;
            for sum in sums.iter_mut() {
                *sum += power[place >> shift];
                place += harmonic;
            }
        }
    }
}

/// The highest sum of each run of a few, for the runs where that is highest.
fn highest_peaks(sums: &[f32], range: std::ops::Range<usize>, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    const RUN: usize = 16;
    let (mut peaks, mut least): (Vec<usize>, f32) = (Vec::new(), 0.0);
    for start in range.clone().step_by(RUN) {
        let run = &sums[start..range.end.min(start + RUN)];
        if run.iter().map(|&sum| u32::from(sum > least)).sum::<u32>() == 0 {
            continue;
        }
        let index = (start..start + run.len()).max_by(|&a, &b| sums[a].total_cmp(&sums[b])).unwrap_or(start);
        let is_summit = sums[index.saturating_sub(1)..sums.len().min(index + 2)].iter().all(|sum| *sum <= sums[index]);
        if is_summit && is_wanted(index) {
            peaks.insert(peaks.partition_point(|&peak| sums[peak] >= sums[index]), index);
            peaks.truncate(PEAKS);
            least = if peaks.len() == PEAKS { sums[peaks[peaks.len() - 1]] } else { 0.0 };
        }
    }
    peaks
}
