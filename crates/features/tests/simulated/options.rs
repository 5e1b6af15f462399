use lcembed_features::{Error, Model, Options, PeriodSource, View, Wavelength, wavelength_of};

use crate::everything;

const BOLT: Model<'static> = Model { name: "bolt", takes_bands_or_errors: false, is_sequence: false };

#[test]
fn a_request_has_one_spelling() {
    assert!(!Options::default().is_active());
    assert_eq!(Options { view: vec![View::Time], ..Options::default() }.normalised(), Options::default());
    let both = Options { view: vec![View::Phase, View::Time, View::Phase], ..Options::default() }.normalised();
    assert_eq!((both.period, both.view), (Some(PeriodSource::Auto), vec![View::Time, View::Phase]));
    assert_eq!(" Phase".parse(), Ok(View::Phase));
    assert_eq!("fold".parse::<View>(), Err(Error::UnknownView("fold".to_owned())));
}

#[test]
fn a_range_must_hold_periods_and_serve_a_search() {
    let check = |min_period, max_period| Options { min_period, max_period, ..everything() }.check(BOLT, false);
    assert_eq!(check(Some(0.001), Some(0.01)), Ok(()));
    assert_eq!(check(None, Some(0.01)), Err(Error::EmptyRange { min: 0.04, max: 0.01 }));
    for days in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(matches!(check(Some(days), None), Err(Error::NotAPeriod { option: "min_period", .. })));
    }
    for period in [None, "p".parse().ok()] {
        let options = Options { period, max_period: Some(9.0), ..Options::default() };
        assert_eq!(options.check(BOLT, false), Err(Error::RangeWithoutSearch { option: "max_period" }));
    }
}

#[test]
fn views_that_a_model_cannot_take_are_refused() {
    let (atat, sequence) = (Model { takes_bands_or_errors: true, ..BOLT }, Model { is_sequence: true, ..BOLT });
    let with = |view: &[View]| Options { view: view.to_vec(), ..everything() };
    assert!(matches!(with(&[View::Phase]).check(atat, false), Err(Error::NoGridView { .. })));
    assert!(matches!(with(&[View::Shape]).check(atat, false), Err(Error::NoGridView { .. })));
    assert_eq!(with(&[]).check(atat, false), Ok(()));
    assert_eq!(with(&[View::Phase]).check(sequence, false), Ok(()));
    assert_eq!(with(&[View::Time, View::Phase]).check(sequence, false), Err(Error::JoinedSequences));
    assert_eq!(with(&[]).check(BOLT, true), Err(Error::AlreadyFolded));
    assert_eq!(Options::default().check(BOLT, true), Ok(()));
}

#[test]
fn a_band_has_the_wavelength_given_for_it_or_that_of_its_name() {
    for name in ["g", "zg", "ZTF_g", "lsstg", "LSST-g", "sdss g"] {
        assert_eq!(wavelength_of(name, &[]), Some(4830.0), "{name}");
    }
    assert_eq!(
        ["R", "z", "Clear", "zo", "ztf", ""].map(|name| wavelength_of(name, &[])),
        [Some(6410.0), Some(8690.0), None, None, None, None]
    );
    let given: Vec<Wavelength> = ["g=4770", " F200W = 2e4"].map(|text| text.parse().unwrap()).into();
    assert_eq!(["g", "F200W", "r"].map(|name| wavelength_of(name, &given)), [4770.0, 20_000.0, 6220.0].map(Some));
    for text in ["g", "g=blue", "g=0.48", "g=nan"] {
        assert_eq!(text.parse::<Wavelength>(), Err(Error::NotAWavelength(text.to_owned())));
    }
    assert_eq!(Options { wavelengths: given, ..Options::default() }.check(BOLT, false), Err(Error::UnusedWavelengths));
}
