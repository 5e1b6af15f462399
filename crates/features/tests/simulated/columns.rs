use std::f64::consts::TAU;

use lcembed_curves::Brightness;
use lcembed_features::{Analyser, Options};

use crate::{Found, Star, everything, nights, rr_lyrae, sine};

#[test]
fn the_manual_defines_every_column() {
    let manual = include_str!("../../../../docs/features.md");
    let analyser = Analyser::new(&everything(), &["g".to_owned(), "r".to_owned()]);
    assert_eq!(analyser.columns().len(), 60);
    assert!(analyser.columns().iter().all(|column| manual.contains(&format!("`{column}`"))));
    let period_alone = Options { period: "auto".parse().ok(), ..Options::default() };
    assert_eq!(Analyser::new(&period_alone, &[]).columns(), ["period", "period_power"]);
}

#[test]
fn the_plain_numbers_of_five_points_are_those_worked_out_by_hand() {
    let (time, value) = (vec![4.0, 0.0, 1.0, 2.0, 3.0], vec![20.0, 11.0, 13.0, 12.0, 14.0]);
    let found = Found::of(&Star { time, value, error: vec![0.5; 5], brightness: Brightness::Magnitude });
    // From the mean of 14, in time order, the points lie at -3, -1, -2, 0 and 6.
    let std = 10f64.sqrt();
    let expected = [
        ("f_median", 13.0),
        ("f_amplitude", 18.8 - 11.2),
        ("f_std", std),
        ("f_skew", 36.0 / std.powi(3)),
        ("f_kurtosis", 278.8 / 100.0 - 3.0),
        ("f_von_neumann", 45.0 / 50.0),
        ("f_std_over_error", std / 0.5),
        ("f_median_place", 1.8 / 7.6),
        ("f_iqr_over_std", 2.0 / std),
    ];
    expected.into_iter().for_each(|(column, value)| found.assert_near(column, value, 1e-12));
    assert_eq!((found.get("period"), found.get("f_a1"), found.get("f_g_minus_r")), (None, None, None));
}

#[test]
fn the_fourier_numbers_are_those_simulated() {
    let terms = [(1.0, 0.4, 0.3), (2.0, 0.2, 0.6 + 4.0), (3.0, 0.1, 0.9 + 2.0), (4.0, 0.04, 0.0)];
    let shape = |phase: f64| terms.iter().map(|(h, a, shift)| a * (TAU * h * phase + shift).cos()).sum();
    let found = Found::of(&Star::new(nights(400, 0), 0.5671, shape, 0.01));
    let expected = [
        ("f_a1", 0.4),
        ("f_a2", 0.2),
        ("f_r21", 0.5),
        ("f_r31", 0.25),
        ("f_r41", 0.1),
        ("f_residual_std", 0.01),
        ("f_phase_von_neumann", 0.0),
        ("f_peak_period", 0.5671),
    ];
    expected.into_iter().for_each(|(column, value)| found.assert_near(column, value, 0.005));
    for (name, phase) in [("phi21", 4f64), ("phi31", 2.0)] {
        found.assert_near(&format!("f_cos_{name}"), phase.cos(), 0.03);
        found.assert_near(&format!("f_sin_{name}"), phase.sin(), 0.03);
    }
    found.assert_near("f_residual_over_error", 1.0, 0.1);
    found.assert_near("f_double_residual", 1.0, 0.06);
    // The first harmonic holds 76% of the variance of 400 points.
    found.assert_near("f_peak_snr", 0.76 * 200.0, 20.0);
}

#[test]
fn fourier_numbers_that_gaps_in_phase_leave_open_are_null() {
    let covering = |share: f64| {
        let time = nights(400, 1).into_iter().filter(|time| (time / 0.5671).fract() < share).collect();
        Found::at_period(&Star::new(time, 0.5671, sine, 0.01), 0.5671)
    };
    covering(0.9).assert_near("f_a1", 0.3, 0.01);
    let gappy = covering(0.4);
    assert_eq!(["f_a1", "f_r21", "f_cos_phi21"].map(|column| gappy.get(column)), [None; 3]);
    gappy.assert_near("f_residual_std", 0.01, 0.003);
}

#[test]
fn a_second_mode_is_found() {
    let mut star = Star::new(nights(200, 1), 0.41, sine, 0.01);
    star.value.iter_mut().zip(&star.time).for_each(|(value, time)| *value += 0.4 * sine(time / 0.41 * 0.745));
    let found = Found::of(&star);
    found.assert_near("f_second_ratio", 1.0 / 0.745, 1e-3);
    found.assert_near("f_second_power", 1.0, 0.15);
    // The residuals of 200 points are nearly all that mode.
    found.assert_near("f_overtone_snr", 100.0, 15.0);
    found.assert_near("f_sidelobe_snr", 0.0, 15.0);
}

#[test]
fn a_modulated_cycle_has_sidelobes() {
    let modulation = |time: f64| 0.3 * (TAU * time / 47.0).sin() * sine(time / 0.5671);
    let found = Found::of(&Star::new(nights(300, 1), 0.5671, sine, 0.01).plus(modulation));
    // Each of the two holds half of the residuals.
    found.assert_near("f_sidelobe_snr", 75.0, 15.0);
    found.assert_near("f_overtone_snr", 0.0, 15.0);
}

#[test]
fn flux_has_the_signs_and_colours_of_magnitudes() {
    let g = Star::new(nights(201, 2), 0.5671, |phase| 0.05 * rr_lyrae(phase), 0.001);
    let r = Star { value: g.value.iter().map(|value| value - 0.4).collect(), ..g.clone() };
    let of = |g: &Star, r: &Star| Found::new(&everything(), &[("r", r), ("g", g)], None);
    let (mags, flux) = (of(&g, &r), of(&g.in_flux(), &r.in_flux()));
    for column in ["f_skew", "f_median_place", "f_sin_phi21", "f_cos_phi21"] {
        flux.assert_near(column, mags.get(column).unwrap(), 0.03);
    }
    mags.assert_near("f_amplitude", Found::of(&g).get("f_amplitude").unwrap(), 1e-9);
    mags.assert_near("f_g_minus_r", 0.4, 1e-9);
    flux.assert_near("f_g_minus_r", 0.4, 1e-9);
    assert_eq!(mags.get("f_r_minus_i"), None);

    let negative = Star { value: vec![-5.0; 201], ..r.in_flux() };
    let unscaled = Star { brightness: Brightness::Flux { zero_point: None }, ..r.in_flux() };
    assert_eq!([negative, unscaled].map(|r| of(&g.in_flux(), &r).get("f_g_minus_r")), [None, None]);
}

#[test]
fn extreme_numbers_give_nulls_or_finite_values() {
    let star = Star::new(nights(30, 3), 0.77, sine, 0.01);
    for scale in [0.0, 1e-320, 1e-160, 1e150, 1e307] {
        let values = Star { value: star.value.iter().map(|value| (value - 15.0) * scale).collect(), ..star.clone() };
        let times = Star { time: star.time.iter().map(|time| (time - 58_500.0) * scale).collect(), ..star.clone() };
        for found in [Found::of(&values), Found::of(&times), Found::at_period(&star, scale)] {
            assert!(found.1.values.iter().flatten().all(|value| value.is_finite()));
            assert!(found.1.shape_curves[0].value.iter().all(|value| value.is_finite()));
            assert_eq!(found.get("period").is_none(), found.1.no_period.is_some());
        }
    }
    assert!(Found::new(&everything(), &[], None).1.values.iter().all(Option::is_none));
}
