use lcembed_curves::Brightness;
use lcembed_features::{NoPeriod, Options, Variability};

use crate::{Found, Star, continuous, everything, gaussian, nights};

const START: f64 = 58_450.0;
const BANDS: [(&str, f64); 3] = [("g", 4830.0), ("r", 6220.0), ("i", 7550.0)];

/// A black body's flux per unit of frequency, over that at 6,000 Å.
fn black_body(wavelength: f64, temperature: f64) -> f64 {
    let planck = |wavelength: f64| wavelength.powi(-3) / (1.438_777e8 / wavelength / temperature).exp_m1();
    planck(wavelength) / planck(6000.0)
}

fn bazin(days: f64, rise: f64, fall: f64) -> f64 {
    1.0 / ((-days / rise).exp() + (days / fall).exp())
}

/// Difference flux in µJy, of an event that rises in 4 days and falls in 30.
fn supernova(time: Vec<f64>, wavelength: f64, temperature: f64) -> Star {
    let mut normal = gaussian(time.iter().sum::<f64>().to_bits());
    let flux = |time: &f64| 100.0 * bazin(time - START, 4.0, 30.0) * black_body(wavelength, temperature) + normal();
    let (value, error) = (time.iter().map(flux).collect(), vec![1.0; time.len()]);
    Star { time, value, error, brightness: Brightness::Flux { zero_point: Some(23.9) } }
}

fn in_three_bands(points: usize, seed: u64, temperature: f64) -> [Star; 3] {
    [0, 1, 2].map(|band| supernova(nights(points, 3 * seed + band as u64), BANDS[band].1, temperature))
}

fn found(stars: &[Star; 3]) -> Found {
    Found::new(&everything(), &[0, 1, 2].map(|band| (BANDS[band].0, &stars[band])), None)
}

#[test]
fn a_supernova_is_a_transient_without_a_period() {
    for seed in 0..10 {
        let found = found(&in_three_bands(50, seed, 9000.0));
        assert_eq!((found.variability(), found.1.no_period), (Variability::Transient, Some(NoPeriod::Transient)));
    }
}

#[test]
fn its_numbers_are_those_simulated() {
    for temperature in [6000.0, 15_000.0] {
        let found = found(&in_three_bands(400, 0, temperature));
        // The curve peaks 7.1 days after the start at 0.696, and has half of that 10.0 days before and 24.5 after.
        let peak = 23.9 - 2.5 * 69.6f64.log10();
        let colour = -2.5 * (black_body(4830.0, temperature) / black_body(6220.0, temperature)).log10();
        let expected = [
            ("f_rainbow_peak", peak, 0.03),
            ("f_rainbow_rise", 4.0, 0.2),
            ("f_rainbow_fall", 30.0, 1.0),
            ("f_rainbow_temperature", temperature, 0.08 * temperature),
            ("f_rainbow_cooling", 0.0, 0.2),
            ("f_rainbow_chi2", 0.9, 0.2),
            ("f_event_peak", peak, 0.1),
            ("f_rise_half", 10.0, 1.5),
            ("f_fall_half", 24.5, 2.5),
            ("f_quiet_rms", 0.0, 0.02),
            ("f_quiet_chi2", 1.0, 0.2),
            ("f_g_minus_r_peak", colour, 0.08),
            ("f_g_minus_r_late", colour, 0.08),
        ];
        expected.into_iter().for_each(|(column, value, tolerance)| found.assert_near(column, value, tolerance));
        let slope = (black_body(7550.0, temperature) / black_body(4830.0, temperature)).log(7550.0 / 4830.0);
        ["f_slope_peak", "f_slope_15", "f_slope_30"].into_iter().for_each(|at| found.assert_near(at, slope, 0.2));
        // The medians of difference flux are its baseline.
        assert_eq!(found.get("f_g_minus_r"), None);
    }
}

#[test]
fn bands_of_other_names_need_their_wavelengths_for_a_temperature() {
    let stars = in_three_bands(100, 0, 7000.0);
    let of = |options: &Options| Found::new(options, &[("blue", &stars[0]), ("red", &stars[2])], None);
    assert_eq!(["f_rainbow_temperature", "f_slope_peak"].map(|column| of(&everything()).get(column)), [None; 2]);
    let wavelengths = ["blue=4830", "red=7550"].map(|text| text.parse().unwrap()).into();
    of(&Options { wavelengths, ..everything() }).assert_near("f_rainbow_temperature", 7000.0, 600.0);
}

#[test]
fn a_nova_and_a_flare_are_measured_above_their_star() {
    let brightening = |size: f64, days: f64, fall: f64| -2.5 * (1.0 + size * bazin(days, fall / 8.0, fall)).log10();
    let nova = Found::of(&Star::constant(nights(300, 0), 0.03).plus(|time| brightening(30.0, time - START, 16.0)));
    let flare =
        Found::of(&Star::constant(continuous(5.0, 2.0), 0.002).plus(|time| brightening(0.2, time - 59_002.0, 0.05)));
    for (found, fall) in [(nova, 16.0), (flare, 0.05)] {
        assert_eq!(found.variability(), Variability::Transient);
        found.assert_near("f_rainbow_fall", fall, 0.15 * fall);
    }
}

#[test]
fn the_event_grid_does_not_tell_how_often_it_was_seen_and_predicts_a_missing_band() {
    let dense = found(&in_three_bands(600, 1, 7000.0));
    let [g, _, i] = in_three_bands(250, 2, 7000.0);
    let sparse = found(&[g, supernova(Vec::new(), 6220.0, 7000.0), i]);
    for (dense, sparse) in dense.1.shape_curves.iter().zip(&sparse.1.shape_curves) {
        assert_eq!((dense.value.len(), sparse.value.len()), (128, 128));
        let largest = dense.value.iter().zip(&sparse.value).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        // The peak is at about 70.
        assert!(largest < 12.0 && dense.value[16] > 50.0, "{largest}");
    }
    assert_eq!(sparse.get("f_g_minus_r_peak"), None);
}

#[test]
fn the_order_of_points_and_bands_changes_no_bit() {
    let [g, r, i] = in_three_bands(40, 3, 9000.0);
    let mut backwards = g.clone();
    [&mut backwards.time, &mut backwards.value].into_iter().for_each(|column| column.reverse());
    let first = Found::new(&everything(), &[("g", &g), ("r", &r), ("i", &i)], None).1;
    let second = Found::new(&everything(), &[("i", &i), ("r", &r), ("g", &backwards)], None).1;
    assert_eq!((&first.values, &first.shape_curves[0]), (&second.values, &second.shape_curves[2]));
}

/// Times, values and errors of every size, in numbers of bands and points from none up.
#[test]
fn no_odd_curve_panics_or_gives_a_grid_that_is_not_finite() {
    let mut random = lcembed_curves::SplitMix64::new(5);
    for seed in 0..400 {
        let stars = Vec::from_iter((0..random.below(5)).map(|band| {
            let mut star = supernova(nights([0, 1, 3, 6, 12, 40][random.below(6)], seed + band as u64), 5000.0, 9000.0);
            for column in [&mut star.time, &mut star.value, &mut star.error] {
                let odd = [0.0, -1.0, 1e-300, 1e-9, 1e9, 1e300, f64::NAN][random.below(7)];
                match random.below(8) {
                    0 => column.fill(odd),
                    1 => column.iter_mut().for_each(|number| *number *= odd),
                    2 => column.iter_mut().take(1).for_each(|number| *number = odd),
                    _ => {}
                }
            }
            if seed % 2 == 0 { star } else { Star { brightness: Brightness::Magnitude, ..star } }
        }));
        let bands = Vec::from_iter(["g", "r", "x", "i"].into_iter().zip(&stars));
        let found = Found::new(&Options { min_period: Some(0.5), ..everything() }, &bands, None);
        assert!(
            found.1.shape_curves.iter().flat_map(|curve| &curve.value).all(|value| value.is_finite()),
            "seed {seed}"
        );
    }
}
