use lcembed_curves::{Brightness, Cleaning, Curve, Curves, DropReason, Reduction, ShapeError, SplitMix64, Window};

const NANOJANSKY: Brightness = Brightness::Flux { zero_point: Some(31.4) };

fn cleaning(from: Brightness, to: Brightness) -> Cleaning {
    Cleaning::new(from, to, Cleaning::DEFAULT_SENTINEL).unwrap()
}

#[test]
fn cleaning_drops_non_measurements_and_sorts_stably() {
    let time = [3.0, 1.0, f64::NAN, 1.0, 2.0, 4.0, 5.0, 6.0];
    let mag = [13.0, 12.0, 10.0, 11.0, 99.733, -99.0, f64::INFINITY, -21.0];
    let rules = cleaning(Brightness::Magnitude, Brightness::Magnitude);
    let (clean, dropped) = rules.clean(Curve::new(&time, &mag).unwrap());
    assert_eq!(clean.time, [1.0, 1.0, 3.0, 6.0]);
    assert_eq!(clean.value, [12.0, 11.0, 13.0, -21.0]);
    assert_eq!(dropped.iter().collect::<Vec<_>>(), [(DropReason::Missing, 2), (DropReason::Sentinel, 2)]);
}

#[test]
fn flux_has_no_sentinels_and_may_be_negative() {
    let curve = Curve::new(&[0.0, 1.0], &[99.99, -5.0]).unwrap();
    assert_eq!(cleaning(NANOJANSKY, NANOJANSKY).clean(curve).0.value, [99.99, -5.0]);
}

#[test]
fn placeholders_are_dropped_by_reason() {
    let reasons = |kind, time: &[f64], value: &[f64], error: &[f64]| {
        let curve = Curve::new(time, value).unwrap();
        let curve = if error.is_empty() { curve } else { curve.with_errors(error).unwrap() };
        Vec::from_iter(cleaning(kind, kind).clean(curve).1.iter().map(|(reason, _)| reason))
    };
    let (dates, magnitude) = ([59_000.0, 59_001.0], Brightness::Magnitude);
    assert_eq!(reasons(NANOJANSKY, &dates, &[5.0, -999.0], &[]), [DropReason::SentinelFlux]);
    assert_eq!(reasons(NANOJANSKY, &dates, &[5.0, -999.0], &[1.0, 500.0]), []);
    assert_eq!(reasons(NANOJANSKY, &[59_000.0, 0.0], &[5.0, 0.0], &[1.0, 0.0]), [DropReason::Padding]);
    assert_eq!(reasons(magnitude, &dates, &[17.0, 18.0], &[0.1, 9.999]), [DropReason::SentinelError]);
    for date in [59_000.0, 2_459_000.5] {
        assert_eq!(reasons(magnitude, &[date, 0.0], &[17.0, 18.0], &[]), [DropReason::SentinelTime]);
    }
    assert_eq!(reasons(magnitude, &[3000.0, 0.0], &[17.0, 18.0], &[]), []);
}

#[test]
fn conversions_give_known_values() {
    // 3631 Jy is AB magnitude 0, and a 1% flux error is 0.010857 mag.
    let curve = Curve::new(&[0.0, 1.0], &[3.630_780_5e12, 0.0]).unwrap().with_errors(&[3.630_780_5e10, 1.0]).unwrap();
    let (clean, dropped) = cleaning(NANOJANSKY, Brightness::Magnitude).clean(curve);
    assert!(clean.value[0].abs() < 1e-7 && (clean.error[0] - 0.010_857_36).abs() < 1e-8);
    assert_eq!(dropped.iter().collect::<Vec<_>>(), [(DropReason::NonPositiveFlux, 1)]);

    let fluxcal = Brightness::Flux { zero_point: Some(27.5) };
    let one = |from, value| cleaning(from, fluxcal).clean(Curve::new(&[0.0], &[value]).unwrap()).0.value[0];
    assert!((one(Brightness::Magnitude, 22.5) - 100.0).abs() < 1e-9);
    assert!((one(NANOJANSKY, 1.0) - 0.027_542_3).abs() < 1e-7);
    assert_eq!(Cleaning::new(Brightness::Flux { zero_point: None }, Brightness::Magnitude, 90.0), None);
}

#[test]
fn reductions_pick_the_documented_windows() {
    let windows = |name: &str, count| Window::cut(name.parse().unwrap(), count, 4, &mut SplitMix64::new(0));
    assert_eq!(windows("beginning", 9), [Window::Run(0..4)]);
    assert_eq!(windows("END", 9), [Window::Run(5..9)]);
    assert_eq!(windows("middle", 9), [Window::Run(2..6)]);
    assert_eq!(windows("middle", 5), [Window::Run(0..4)]);
    assert_eq!(windows("non_overlapping_windows", 9), [Window::Run(0..4), Window::Run(4..8), Window::Run(8..9)]);
    assert_eq!(windows("random-subsample", 3), [Window::Run(0..3)]);
    assert!("first".parse::<Reduction>().is_err());
}

#[test]
fn random_subsample_is_uniform_and_ascending() {
    let indices: Vec<usize> = (0..10).collect();
    let mut hits = [0; 10];
    for seed in 0..5000 {
        let picks = Window::cut(Reduction::RandomSubsample, 10, 4, &mut SplitMix64::new(seed))[0].select(&indices);
        assert!(picks.len() == 4 && picks.is_sorted_by(|a, b| a < b));
        picks.iter().for_each(|&pick| hits[pick] += 1);
    }
    assert!(hits.iter().all(|count| (1850..2150).contains(count)), "{hits:?}");
}

#[test]
fn generator_gives_the_published_sequence() {
    assert_eq!(SplitMix64::new(0).next_u64(), 0xe220_a839_7b1d_cdaf);
}

#[test]
fn batches_refuse_arrays_that_do_not_fit() {
    let flat = |offsets: &[usize]| Curves::from_flat(offsets, vec![0.0, 1.0, 2.0], vec![5.0, 6.0, 7.0]);
    let mut batch = flat(&[0, 2, 2, 3]).unwrap();
    assert_eq!(batch.iter().map(|curve| curve.value()).collect::<Vec<_>>(), [&[5.0, 6.0][..], &[], &[7.0]]);
    for (offsets, index) in [(&[][..], 0), (&[1, 3], 0), (&[0, 2, 1, 3], 2), (&[0, 2], 1)] {
        assert_eq!(flat(offsets), Err(ShapeError::BadOffsets { index, observations: 3 }));
    }
    let unequal = ShapeError::UnequalLengths { array: "value", found: 1, expected: 2 };
    assert_eq!(Curve::new(&[0.0, 1.0], &[17.0]), Err(unequal));
    let flux = Curve::new(&[0.0], &[1.0]).unwrap().with_brightness(NANOJANSKY);
    assert_eq!(batch.push(flux), Err(ShapeError::MixedBatch { index: 3, what: "brightness" }));
}
