use lcembed_features::{Fold, GRID_PHASES, NoPeriod};

use crate::{Found, Star, binary, everything, nights, rr_lyrae, sine};

fn largest_difference(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// How far from phase 0 the fold puts the time 0.
fn phase_error(star: &Star, period: f64) -> f64 {
    let phase = Fold::new(&[star.curve()], period).unwrap().phase(0.0);
    assert!((0.0..1.0).contains(&phase));
    phase.min(1.0 - phase)
}

#[test]
fn the_grid_is_the_shape_twice_over_from_its_faintest_phase() {
    let found = Found::at_period(&Star::new(nights(600, 0), 2.5137, sine, 0.01), 2.5137);
    let curve = found.1.phase_curves[0].as_ref().unwrap();
    let phases: Vec<_> = (0..2 * GRID_PHASES).map(|step| step as f64 / GRID_PHASES as f64).collect();
    assert_eq!(curve.value.len(), phases.len());
    assert!(largest_difference(&curve.time, &Vec::from_iter(phases.iter().map(|phase| phase * 2.5137))) < 1e-12);
    assert!(largest_difference(&curve.value, &Vec::from_iter(phases.iter().map(|p| 15.0 + sine(p + 0.25)))) < 0.03);
}

#[test]
fn phase_zero_is_the_deeper_eclipse_in_flux_and_in_magnitudes() {
    let star = Star::new(nights(300, 1), 1.377, binary([0.6, 0.3], 0.04), 0.02);
    assert!(phase_error(&star, 1.377) < 0.015 && phase_error(&star.in_flux(), 1.377) < 0.015);
}

#[test]
fn no_single_outlier_moves_the_origin_or_marks_the_grid() {
    let star = Star::new(nights(100, 2), 0.5671, rr_lyrae, 0.02);
    let origin = |star: &Star| Fold::new(&[star.curve()], 0.5671).unwrap().phase(0.2);
    let grid = |star: &Star| {
        let options = lcembed_features::Options { period: "p".parse().ok(), features: false, ..everything() };
        Found::new(&options, &[("g", star)], Some(0.5671)).grid(0).to_vec()
    };
    let (clean_origin, clean_grid) = (origin(&star), grid(&star));
    for point in 0..star.time.len() {
        let mut spoilt = star.clone();
        spoilt.value[point] += [-30.0, 2.0, 30.0][point % 3];
        assert!((origin(&spoilt) - clean_origin).abs() < 0.02, "point {point}");
        assert!(largest_difference(&grid(&spoilt), &clean_grid) < 0.15, "point {point}");
    }
}

#[test]
fn the_grid_does_not_tell_how_often_a_star_was_seen() {
    let [sparse, dense] =
        [120, 1000].map(|count| Found::at_period(&Star::new(nights(count, 3), 0.77, sine, 0.01), 0.77));
    assert!(largest_difference(sparse.grid(0), dense.grid(0)) < 0.08);
}

#[test]
fn bands_share_an_origin_and_keep_their_own_level() {
    let g = Star::new(nights(300, 4), 0.77, sine, 0.01);
    let r = Star::new(nights(300, 5), 0.77, |phase| sine(phase - 0.125) - 2.0, 0.01);
    let constant = Star::new(nights(30, 6), 1.0, |_| 0.1, 0.0);
    let sparse = Star::new(nights(2, 7), 0.77, sine, 0.01);
    let found = Found::new(&everything(), &[("g", &g), ("r", &r), ("i", &constant), ("z", &sparse)], None);
    let shifted: Vec<_> = found.grid(1)[GRID_PHASES / 8..].iter().map(|value| value + 2.0).collect();
    assert!(largest_difference(found.grid(0), &shifted) < 0.04);
    assert_eq!(found.grid(2), [constant.value[0]; 2 * GRID_PHASES]);
    assert!(found.grid(3).is_empty());
}

#[test]
fn a_gap_in_phase_is_bridged() {
    let found = Found::at_period(&Star::new(nights(200, 8), 0.3, sine, 0.01), 1.0);
    assert!(found.grid(0).iter().all(|value| (14.6..15.4).contains(value)));
}

#[test]
fn without_a_period_there_is_no_grid() {
    let star = Star::new(nights(50, 9), 0.77, sine, 0.01);
    for period in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let found = Found::at_period(&star, period);
        assert_eq!((found.1.no_period, found.1.phase_curves), (Some(NoPeriod::NotGiven), vec![None]));
        assert_eq!(Fold::new(&[star.curve()], period), None);
    }
}

#[test]
fn the_shape_of_a_periodic_object_is_its_fold_even_in_a_band_without_points() {
    let (g, missing) = (Star::new(nights(300, 4), 0.77, sine, 0.01), Star::constant(Vec::new(), 0.01));
    let found = Found::new(&everything(), &[("g", &g), ("r", &missing)], None);
    assert_eq!(found.1.shape_curves[0].value, found.grid(0));
    assert!(found.grid(1).is_empty() && largest_difference(&found.1.shape_curves[1].value, found.grid(0)) < 0.01);
}
