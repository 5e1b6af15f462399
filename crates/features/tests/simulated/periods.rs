use std::f64::consts::TAU;

use lcembed_curves::Curve;
use lcembed_features::{Analyser, NoPeriod, PeriodRange, find_period};
use lcembed_kernels::Isa;

use crate::{Found, Star, binary, continuous, everything, nights, rr_lyrae, sine};

fn period(star: &Star) -> Result<f64, NoPeriod> {
    find_period(&[star.curve()], PeriodRange::default())
}

fn within(star: &Star, min: f64, max: f64) -> Result<f64, NoPeriod> {
    find_period(&[star.curve()], PeriodRange { min: Some(min), max: Some(max) })
}

/// The fold must drift by under a twentieth of a cycle in 1,000 days.
#[track_caller]
fn assert_period(found: Result<f64, NoPeriod>, expected: f64) {
    let is_close = found.is_ok_and(|found| (1.0 / found - 1.0 / expected).abs() < 5e-5);
    assert!(is_close, "found {found:?}, not {expected}");
}

#[test]
fn pulsators_keep_their_period() {
    for (seed, expected) in [0.0523, 0.1534, 0.5671, 1.0712, 7.31, 212.0].into_iter().enumerate() {
        assert_period(period(&Star::new(nights(150, seed as u64), expected, sine, 0.03)), expected);
        assert_period(period(&Star::new(nights(150, seed as u64), expected, rr_lyrae, 0.03).in_flux()), expected);
    }
}

#[test]
fn binaries_get_their_orbit_and_not_its_half() {
    let cases =
        [(0.3412, [0.5, 0.5], 0.09), (2.713, [0.6, 0.6], 0.04), (1.377, [0.6, 0.4], 0.03), (4.21, [0.9, 0.1], 0.03)];
    for (orbit, depths, width) in cases {
        let star = Star::new(nights(250, 1), orbit, binary(depths, width), 0.02);
        assert_period(period(&star), orbit);
        assert_period(period(&star.in_flux()), orbit);
    }
}

#[test]
fn alternating_cycles_double_the_period() {
    let star = Star::new(nights(250, 2), 131.0, |phase| sine(2.0 * phase) + 0.2 * sine(phase), 0.02);
    assert_period(period(&star), 131.0);
}

#[test]
fn bands_too_sparse_alone_give_the_period_together() {
    let bands: Vec<_> = (0..6)
        .map(|band| {
            Star::new(nights(9, band), 0.6123, |phase| band as f64 + (1.0 + 0.2 * band as f64) * sine(phase), 0.02)
        })
        .collect();
    assert!(bands.iter().all(|band| period(band) == Err(NoPeriod::TooFewPoints)));
    assert_period(find_period(&Vec::from_iter(bands.iter().map(Star::curve)), PeriodRange::default()), 0.6123);
}

#[test]
fn a_nightly_drift_does_not_pass_for_the_period() {
    let mut star = Star::new(nights(200, 3), 3.217, |phase| 0.3 * sine(phase), 0.02);
    star.value.iter_mut().zip(&star.time).for_each(|(value, time)| *value += 0.8 * time.fract());
    assert!(period(&star).is_ok_and(|found| (found - 3.217).abs() < 0.002), "{:?}", period(&star));
}

#[test]
fn a_period_is_found_under_a_trend_four_times_its_size() {
    for seed in 0..5 {
        let star = Star::new(nights(200, seed), 0.61873, sine, 0.02).plus(|time| 2.4 * (time - 58_000.0) / 970.0);
        assert_period(period(&star), 0.61873);
        assert_period(find_period(&[star.curve()], PeriodRange { min: None, max: Some(5.0) }), 0.61873);
    }
}

#[test]
fn a_large_cycle_may_lie_at_a_period_of_the_sampling() {
    for expected in [0.499, 0.4995, 29.53, 365.0] {
        assert_period(period(&Star::new(nights(200, 7), expected, rr_lyrae, 0.02)), expected);
    }
}

#[test]
fn bands_in_antiphase_do_not_cancel() {
    let [g, z] = [(0, 0.1), (1, -0.1)]
        .map(|(seed, size)| Star::new(nights(120, seed), 2.8461, |phase| size * sine(phase), 0.005));
    let found = Found::new(&everything(), &[("g", &g), ("z", &z)], None);
    found.assert_near("period", 2.8461, 3e-4);
    found.assert_near("f_a1", 0.03, 0.003);
}

#[test]
fn the_range_follows_a_fast_cadence() {
    for minutes in [6.1, 17.0, 50.0] {
        let found = period(&Star::new(continuous(3.0, 2.0), minutes / 1440.0, sine, 0.3)).unwrap();
        assert!((found * 1440.0 / minutes - 1.0).abs() < 1e-3, "{found} days, not {minutes} minutes");
    }
}

#[test]
fn cycles_within_one_night_are_evidence() {
    let time = nights(60, 3).into_iter().chain(continuous(0.3, 2.0).iter().map(|time| time - 900.0)).collect();
    let found = period(&Star::new(time, 0.0617, |phase| 0.1 * sine(phase), 0.03)).unwrap();
    assert!((found / 0.0617 - 1.0).abs() < 0.02, "{found}");
}

#[test]
fn most_clean_curves_of_twenty_points_in_ten_years_get_their_period() {
    let is_right = |seed: &u64| {
        let time =
            (0..4).flat_map(|part| nights(5, 4 * seed + part).into_iter().map(move |time| time + 900.0 * part as f64));
        let expected = 0.3 + 0.0213 * *seed as f64;
        let star = Star::new(time.collect(), expected, if seed.is_multiple_of(2) { sine } else { rr_lyrae }, 0.02);
        period(&star).is_ok_and(|found| (found / expected - 1.0).abs() < 0.01)
    };
    assert!((0..30).filter(is_right).count() >= 24);
}

#[test]
fn a_satellite_can_see_a_period_of_one_day() {
    let time = (0..900).map(|step| f64::from(step) * 0.03).collect();
    assert!((period(&Star::new(time, 1.0, sine, 0.02)).unwrap() - 1.0).abs() < 1e-3);
}

#[test]
fn even_sampling_gives_the_slowest_of_the_twin_frequencies() {
    for step in [0.1, 1.0, 2.5] {
        let time = (0..400).filter(|index| index % 7 != 3).map(|index| f64::from(index) * step).collect();
        let found = period(&Star::new(time, 13.7 * step, sine, 0.0)).unwrap();
        assert!((found / step - 13.7).abs() < 0.005, "{found} with steps of {step}");
    }
}

#[test]
fn outliers_and_useless_errors_do_not_spoil_the_search() {
    let mut star = Star::new(nights(120, 4), 0.4321, sine, 0.03);
    (star.value[5], star.value[6], star.value[7], star.time[8]) = (45.0, -20.0, f64::NAN, f64::INFINITY);
    star.error[..6].copy_from_slice(&[0.0, -1.0, f64::NAN, f64::INFINITY, 1e300, 1e-300]);
    assert_period(period(&star), 0.4321);
    assert_period(find_period(&[Curve::new(&star.time, &star.value).unwrap()], PeriodRange::default()), 0.4321);
}

#[test]
fn the_period_stays_in_its_range() {
    let fast = Star::new(nights(150, 5), 0.0123, sine, 0.03);
    assert_period(within(&fast, 0.01, 1.0), 0.0123);
    assert_period(within(&fast, 0.012_299_999, 0.012_300_001), 0.0123);
    assert!(period(&fast).is_err() || period(&fast).unwrap() >= 0.04);
    let twins = Star::new(nights(250, 1), 2.713, binary([0.6, 0.6], 0.04), 0.02);
    assert_period(within(&twins, 1.0, 2.0), 2.713 / 2.0);
    assert_period(within(&twins, 2.0, 3.0), 2.713);
}

#[test]
fn what_has_no_period_says_why() {
    let star = |time: Vec<f64>| Star::new(time, 0.6, sine, 0.02);
    assert_eq!(find_period(&[], PeriodRange::default()), Err(NoPeriod::TooFewPoints));
    assert_eq!(period(&star(nights(9, 0))), Err(NoPeriod::TooFewPoints));
    assert_eq!(period(&Star::new(nights(50, 0), 1.0, |_| 0.1, 0.0)), Err(NoPeriod::TooFewPoints));
    assert_eq!(period(&star(vec![58_000.0; 50])), Err(NoPeriod::TooShort));
    assert_eq!(within(&star(nights(50, 0)), 1e4, 1e300), Err(NoPeriod::TooShort));
    for shortest in [1e-4, 1e-300, 5e-324] {
        assert_eq!(within(&star(nights(50, 0)), shortest, 1.0), Err(NoPeriod::TooManyFrequencies));
    }
    assert_eq!(period(&Star::new(nights(150, 0), 10_000.0, |phase| 5.0 * phase, 0.02)), Err(NoPeriod::Trend));
}

#[test]
fn a_dense_curve_is_searched_whole() {
    let time = (0..20_000).map(|step| f64::from(step) / 720.0).collect();
    assert!((period(&Star::new(time, 0.5671, rr_lyrae, 0.5)).unwrap() - 0.5671).abs() < 2e-4);
}

#[test]
fn the_order_of_points_and_bands_changes_no_bit() {
    let [g, r, i] = [0, 1, 2].map(|band| Star::new(nights(40, band), 0.6123, rr_lyrae, 0.03));
    let mut backwards = g.clone();
    [&mut backwards.time, &mut backwards.value].into_iter().for_each(|column| column.reverse());
    let first = Found::new(&everything(), &[("g", &g), ("r", &r), ("i", &i)], None);
    let second = Found::new(&everything(), &[("i", &i), ("r", &r), ("g", &backwards)], None);
    assert!(["period", "f_a1", "f_red_amplitude", "f_g_minus_r"].iter().all(|column| first.get(column).is_some()));
    assert_eq!((&first.1.values, first.grid(0)), (&second.1.values, second.grid(2)));
}

#[test]
fn every_instruction_set_finds_the_period() {
    let star = Star::new(nights(80, 6), 0.5671, rr_lyrae, 0.03);
    for isa in Isa::available() {
        let analysis = Analyser::new(&everything(), &[]).with_isa(isa).analyse(&[(None, star.curve())], None);
        assert_period(analysis.values[0].ok_or(NoPeriod::NoPeak), 0.5671);
    }
}

#[test]
fn the_power_is_the_share_of_the_variance_in_four_harmonics() {
    // On an even grid the harmonics are orthogonal, so their shares are those of their squared amplitudes.
    let shape =
        |phase: f64| [(1.0, 0.4), (4.0, 0.2), (9.0, 0.1)].iter().map(|(h, a)| a * (TAU * h * phase).cos()).sum();
    let star = Star::new((0..1000).map(|step| f64::from(step) * 0.07).collect(), 7.0, shape, 0.0);
    Found::at_period(&star, 7.0).assert_near("period_power", 0.20 / 0.21, 1e-6);
    Found::of(&star).assert_near("period_power", 0.20 / 0.21, 1e-3);
}
