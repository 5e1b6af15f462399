//! Statuses, errors and the other promises of the library's interface.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lcembed::testing::{Simulated, build_seeded, relative_error, with_options};
use lcembed::{
    Brightness, Curve, Curves, Device, DropReason, Embedder, Error, Model, Outcome, Pooling, Reduction, Status,
};

use crate::golden::{model, seeded};

fn embed(embedder: &Embedder, values: &[f64]) -> Outcome {
    let time: Vec<f64> = (0..values.len()).map(|day| day as f64).collect();
    embedder.embed(Curve::new(&time, values).unwrap()).unwrap()
}

#[test]
fn an_embedder_is_shared_between_threads() {
    fn shareable<T: Send + Sync + 'static>(value: T) -> T {
        value
    }
    let embedder = shareable(seeded("chronos-bolt-tiny", Device::Auto));
    let batch =
        Curves::from_flat(&[0, 3, 3, 5], vec![1.0, 2.0, 3.0, 1.0, 2.0], vec![17.0, 17.5, 17.1, 12.0, 13.0]).unwrap();
    let expected = embedder.embed_batch(&batch).unwrap();
    assert_eq!(expected.iter().map(Outcome::status).collect::<Vec<_>>(), [Status::Ok, Status::Empty, Status::Ok]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(shareable(embedder.embed_batch(&batch)).unwrap(), expected));
        }
    });
    assert_eq!(embedder.embed_batch([]).unwrap(), []);
}

#[test]
fn curves_without_information_get_a_status_and_no_embedding() {
    let bolt = seeded("chronos-bolt-tiny", Device::Cpu);
    let cases: [(&[f64], Status); 6] = [
        (&[], Status::Empty),
        (&[f64::NAN, 99.99], Status::Empty),
        (&[17.0], Status::TooFewPoints),
        (&[17.0, f64::INFINITY], Status::TooFewPoints),
        (&[19.23; 40], Status::Constant),
        (&[17.0, 17.0 + 1e-9], Status::Constant),
    ];
    for (values, status) in cases {
        let outcome = embed(&bolt, values);
        assert_eq!((outcome.status(), outcome.embedding()), (status, None));
        assert_eq!(outcome.used() + outcome.dropped().total(), values.len());
    }
    let flat_end = [&[18.0; 5][..], &[19.23; 2048]].concat();
    assert_eq!(embed(&bolt, &flat_end).status(), Status::Ok);
    let at_the_end = with_options(&bolt, Pooling::Mean, &[Reduction::End]).unwrap();
    assert_eq!(embed(&at_the_end, &flat_end).status(), Status::Constant);
    let seven = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    assert_eq!(embed(&seeded("moment1-small", Device::Cpu), &seven).status(), Status::TooFewPoints);

    let beyond_float32 =
        Curve::new(&[0.0, 1.0], &[1.0, 1e39]).unwrap().with_brightness(Brightness::Flux { zero_point: None });
    let outcome = bolt.embed(beyond_float32).unwrap();
    assert_eq!((outcome.status(), outcome.embedding()), (Status::NonFiniteOutput, None));
}

#[test]
fn a_cancelled_call_stops_and_leaves_the_model_usable() {
    let (bolt, flag) = (seeded("chronos-bolt-tiny", Device::Cpu), Arc::new(AtomicBool::new(false)));
    let (stoppable, curve) = (bolt.cancelled_by(flag.clone()), Simulated::new(bolt.model(), &[20], 1));
    let before = stoppable.embed(curve.curve()).unwrap();
    flag.store(true, Ordering::Relaxed);
    assert!(matches!(stoppable.embed(curve.curve()), Err(Error::Cancelled)));
    assert_eq!(bolt.embed(curve.curve()).unwrap(), before);
}

#[test]
fn dirty_observations_are_dropped_and_counted() {
    let bolt = seeded("chronos-bolt-tiny", Device::Cpu);
    let dirty = embed(&bolt, &[17.0, 99.99, 17.4, f64::NAN, -99.0, 17.2]);
    assert_eq!(dirty.embedding().unwrap(), embed(&bolt, &[17.0, 17.4, 17.2]).embedding().unwrap());
    assert_eq!(dirty.dropped().iter().collect::<Vec<_>>(), [(DropReason::Missing, 1), (DropReason::Sentinel, 2)]);
}

#[test]
fn cut_curves_and_thin_windows_are_flagged() {
    let flags = |embedder: &Embedder, length| {
        let outcome = embedder.embed(Simulated::new(embedder.model(), &[length], 1).curve()).unwrap();
        (outcome.was_cut(), outcome.has_thin_window())
    };
    let (bolt, astromer) = (seeded("chronos-bolt-tiny", Device::Cpu), seeded("astromer1", Device::Cpu));
    assert_eq!([flags(&bolt, 2049), flags(&astromer, 201)], [(false, false); 2]);
    let bolt = with_options(&bolt, Pooling::Mean, &[Reduction::End]).unwrap();
    let astromer = with_options(&astromer, Pooling::Mean, &[Reduction::NonOverlappingWindows]).unwrap();
    assert_eq!([2048, 2049, 1_000_000].map(|length| flags(&bolt, length).0), [false, true, true]);
    assert_eq!([10, 200, 201, 219, 220].map(|length| flags(&astromer, length).1), [false, false, true, true, false]);
    assert!(!flags(&astromer, 201).0);
}

#[test]
fn flux_is_converted_for_a_model_of_magnitudes() {
    let astromer = seeded("astromer1", Device::Cpu);
    let curve = Simulated::new(astromer.model(), &[30], 2);
    let flux: Vec<f64> = curve.value.iter().map(|mag| 10f64.powf(0.4 * (31.4 - mag))).collect();
    let in_flux = Curve::new(&curve.time, &flux).unwrap().with_brightness(Brightness::Flux { zero_point: Some(31.4) });
    let outcomes = astromer.embed_batch([curve.curve(), in_flux]).unwrap();
    let [of_mag, of_flux] = [0, 1].map(|index| outcomes[index].embedding().unwrap().values());
    assert!(relative_error(of_flux, of_mag) < 1e-6);
}

#[test]
fn a_random_subsample_follows_the_curves_own_seed() {
    let astromer =
        with_options(&seeded("astromer1", Device::Cpu), Pooling::Mean, &[Reduction::RandomSubsample]).unwrap();
    let curve = Simulated::new(astromer.model(), &[300], 3);
    let outcomes = astromer.embed_batch([7, 8, 7].map(|seed| curve.curve().with_seed(seed))).unwrap();
    assert!(outcomes[0] == outcomes[2] && outcomes[0] != outcomes[1]);
}

#[test]
fn a_curve_that_lacks_what_the_model_needs_is_an_error() {
    let plain = Curve::new(&[58_500.0, 58_501.0], &[17.0, 18.0]).unwrap();
    let full =
        |time| Curve::new(time, &[17.0, 18.0]).unwrap().with_errors(&[0.1, 0.1]).unwrap().with_bands(&[0, 1]).unwrap();
    let cases = [
        ("astromer1", plain.with_brightness(Brightness::Flux { zero_point: None }), "no zero point"),
        ("astromer1", plain.with_bands(&[0, 1]).unwrap(), "several bands"),
        ("astromer1", Curve::new(&[0.0, 3e7], &[17.0, 18.0]).unwrap(), "convert them to days"),
        ("atat", plain, "no bands"),
        ("atat", plain.with_bands(&[0, 6]).unwrap(), "observation 1 has band 6"),
        ("astra-clr", plain.with_bands(&[0, 1]).unwrap(), "no uncertainties"),
        ("astra-clr", full(&[2_458_500.5, 2_458_501.5]), "needs MJD"),
    ];
    for (name, curve, words) in cases {
        let error = seeded(name, Device::Cpu).embed_batch([Curve::new(&[], &[]).unwrap(), curve]).unwrap_err();
        assert!(
            matches!(error, Error::UnsuitableCurve { index: 1, .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
}

#[test]
fn options_that_do_not_suit_the_model_are_errors() {
    let bolt = || Embedder::builder(model("Chronos_Bolt_Tiny"));
    let cases = [
        (bolt().pooling(Pooling::Max), "use one of mean, sequence"),
        (bolt().reductions([]), "at least one"),
        (bolt().reductions([Reduction::End, Reduction::NonOverlappingWindows]), "use it alone"),
        (bolt().sentinel(f64::NAN), "must be positive"),
    ];
    for (builder, words) in cases {
        let error = build_seeded(builder).unwrap_err();
        assert!(matches!(error, Error::InvalidOption(_)) && error.to_string().contains(words), "{error}");
    }
    assert!("bolt".parse::<Model>().unwrap_err().to_string().contains("chronos-bolt-tiny"));
}
