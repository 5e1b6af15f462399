//! The kernels of the period search, on every instruction set of this processor, against float64 sums.

use std::f64::consts::TAU;

use lcembed_kernels::{Isa, fourier_power, harmonic_sums};

/// Uneven times from 0 to 3,000, and values with a strong sine.
fn points(count: usize) -> (Vec<f64>, Vec<f64>) {
    let time: Vec<_> = (0..count).map(|index| 3000.0 * (index as f64 * 0.618_033_988_7).fract().powi(2)).collect();
    let value = time.iter().map(|time| (TAU * 1.7 * time).sin() + 0.5 * (time * time).cos()).collect();
    (time, value)
}

fn sum(time: &[f64], terms: &[f64], frequency: f64) -> [f64; 2] {
    let waves = time.iter().map(|time| (TAU * time * frequency).sin_cos());
    waves.zip(terms).fold([0.0; 2], |[re, im], ((sin, cos), term)| [re + term * cos, im + term * sin])
}

#[test]
fn the_power_matches_float64_on_every_size_of_grid() {
    let step = 1.0 / 12_000.0;
    for (count, frequencies) in [(0, 5), (1, 1), (9, 1537), (230, 300_001), (1500, 60_000), (20_000, 70_000)] {
        let (time, value) = points(count);
        let cycles: Vec<_> = time.iter().map(|time| time * step).collect();
        let values: Vec<_> = value.iter().map(|&value| value as f32).collect();
        // The power of a sine of this variance, which is 1 in the usual normalisation.
        let full_power = value.iter().map(|value| value * value).sum::<f64>() * count as f64 / 2.0;
        let checked = (0..frequencies).step_by(1 + frequencies * count / 1_000_000).chain([20_400, frequencies - 1]);
        let expected: Vec<_> = (checked.filter(|&index| index < frequencies))
            .map(|index| (index, sum(&time, &value, index as f64 * step).map(|part| part * part).iter().sum::<f64>()))
            .collect();
        for isa in Isa::available() {
            let mut power = vec![f32::NAN; frequencies];
            fourier_power(isa, &cycles, &values, &mut power);
            for &(index, expected) in &expected {
                let found = f64::from(power[index]);
                let is_close = (found - expected).abs() <= 1e-3 * full_power;
                assert!(is_close, "{isa:?}, {count} points: power {index} is {found}, not {expected}");
            }
        }
    }
}

#[test]
fn harmonic_sums_match_float64_whatever_their_company() {
    let frequencies: Vec<_> = (0..19).map(|index| 1.7 + f64::from(index * index) * 0.73).collect();
    for (isa, count) in Isa::available().flat_map(|isa| [1, 37, 1300].map(|count| (isa, count))) {
        let (time, value) = points(count);
        let weight: Vec<_> = (0..count).map(|index| (1 + index % 3) as f64 / (2 * count) as f64).collect();
        let weighted: Vec<_> = value.iter().zip(&weight).map(|(value, weight)| value * weight).collect();
        let all = harmonic_sums(isa, &time, &value, &weight, &frequencies);
        assert_eq!(all.len(), frequencies.len());
        for (sums, &frequency) in all.iter().zip(&frequencies) {
            assert_eq!(harmonic_sums(isa, &time, &value, &weight, &[frequency]), [*sums]);
            for (found, terms) in [(&sums.window[..], &weight), (&sums.signal[..], &weighted)] {
                for (found, harmonic) in found.iter().zip(1..) {
                    let expected = sum(&time, terms, frequency * f64::from(harmonic));
                    let error = f64::hypot(found[0] - expected[0], found[1] - expected[1]);
                    assert!(error < 2e-5, "{isa:?}, {count} points, harmonic {harmonic} of {frequency}: {error}");
                }
            }
        }
    }
}
