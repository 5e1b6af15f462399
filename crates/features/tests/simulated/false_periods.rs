//! Objects that have no period, though a periodogram shows one.

use std::f64::consts::{PI, TAU};

use lcembed_features::{NoPeriod, Variability};

use crate::{Found, Star, continuous, in_order, nights, sine, walk};

const STARS: u64 = 20;

/// At most one of the stars may get a period, and most must be of the kind `expected`.
#[track_caller]
fn assert_no_period(expected: Variability, star: impl Fn(u64) -> Star) -> Vec<Found> {
    let found = Vec::from_iter((0..STARS).map(|seed| Found::of(&star(seed))));
    let periods = Vec::from_iter(found.iter().filter_map(|found| found.get("period")));
    assert!(periods.len() <= 1, "{periods:?}");
    let kinds = Vec::from_iter(found.iter().map(Found::variability));
    assert!(kinds.iter().filter(|kind| **kind == expected).count() >= 17, "{kinds:?}");
    found
}

#[test]
fn white_noise_is_constant() {
    assert_no_period(Variability::Constant, |seed| Star::constant(nights(20 + 15 * seed as usize, seed), 0.1));
}

#[test]
fn exact_repeats_count_once() {
    let once = Star::new(nights(60, 0), 0.77, sine, 0.2);
    let [time, value, error] = [&once.time, &once.value, &once.error].map(|column| column.repeat(3));
    assert_eq!(Found::of(&Star { time, value, error, ..once.clone() }).1, Found::of(&once).1);
}

#[test]
fn airmass_moonlight_and_seasons_are_no_period() {
    let systematics: [fn(f64) -> f64; 3] = [
        |time| 0.05 * ((time.fract() - 0.15) / 0.15).powi(2),
        |time| 0.05 * (PI * time / 29.5306).cos().powi(4),
        |time| 0.05 * (TAU * time / 365.25).sin(),
    ];
    for systematic in systematics {
        let found =
            assert_no_period(Variability::Constant, |seed| Star::constant(nights(300, seed), 0.02).plus(systematic));
        assert!(found.iter().filter(|found| found.1.no_period == Some(NoPeriod::Systematic)).count() >= 17);
    }
}

#[test]
fn the_offset_of_a_dense_night_counts_once() {
    for dense_nights in [1, 5] {
        assert_no_period(Variability::Constant, |seed| {
            let starts = Vec::from_iter(nights(dense_nights, 100 + seed).into_iter().map(f64::floor));
            let run = |start: &f64| Vec::from_iter((0..300 / dense_nights).map(|step| start + step as f64 / 1440.0));
            let time = nights(120, seed).into_iter().chain(starts.iter().flat_map(run)).collect();
            Star::constant(time, 0.03).plus(|time| if starts.contains(&time.floor()) { 0.04 } else { 0.0 })
        });
    }
}

#[test]
fn a_damped_random_walk_is_stochastic_and_has_its_time_scale_and_amplitude() {
    let star = |seed| Star::constant(in_order(nights(300, seed)), 0.02).plus(walk(30.0, 0.2, seed));
    let found = assert_no_period(Variability::Stochastic, star);
    for (column, expected) in [("f_red_time", 30.0), ("f_red_amplitude", 0.2)] {
        let mean_logarithm = found.iter().map(|found| found.get(column).unwrap().ln()).sum::<f64>() / STARS as f64;
        assert!((mean_logarithm.exp() / expected - 1.0).abs() < 0.25, "{column}: {}", mean_logarithm.exp());
    }
    assert_no_period(Variability::Stochastic, |seed| {
        Star::constant(continuous(13.0, 30.0), 0.001).plus(walk(2.0, 0.01, seed))
    });
}

#[test]
fn a_given_period_that_the_curve_does_not_show_leaves_it_constant() {
    let found = Found::at_period(&Star::constant(nights(100, 0), 0.02), 0.77);
    assert_eq!((found.get("period"), found.variability()), (Some(0.77), Variability::Constant));
    assert_eq!(
        Found::at_period(&Star::new(nights(100, 0), 0.77, sine, 0.02), 0.77).variability(),
        Variability::Periodic
    );
}
