//! Our preprocessing against the tensors that `light_curve.embed` hands to its session.

use lcembed::Brightness;
use lcembed::testing::{families, published_inputs};

use crate::golden::read;

#[test]
fn every_family_prepares_the_peers_tensors() {
    for model in families() {
        let (name, goldens) = (model.name(), read(&format!("{model}.inputs")));
        for golden in &goldens {
            let simulated = golden.curve(model);
            let curve = match simulated.curve() {
                curve if curve.brightness() == Brightness::Magnitude => curve,
                curve => curve.with_brightness(Brightness::Flux { zero_point: Some(31.4) }),
            };
            let inputs = published_inputs(model, &golden.reductions, curve);
            assert_eq!(2 * inputs.len(), goldens.len(), "{name} has other inputs than the peer");
            let (_, ours) = inputs.iter().find(|(input, _)| *input == golden.subject).unwrap();
            assert_eq!(ours.len(), golden.values.len(), "{name} {}", golden.key);
            // The peer sums AstraCLR's magnitudes in float32, which moves their mean by a few steps of 2e-6.
            let slack = if (name, golden.subject.as_str()) == ("astra-clr", "input") { 6e-6 } else { 0.0 };
            for (slot, (ours, theirs)) in ours.iter().zip(&golden.values).enumerate() {
                let same =
                    (ours.is_nan() && theirs.is_nan()) || (ours - theirs).abs() <= slack + f32::EPSILON * theirs.abs();
                assert!(same, "{name} {}: slot {slot} is {ours}, not {theirs}", golden.key);
            }
        }
    }
}
