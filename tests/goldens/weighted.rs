//! `weighted-windows` against the weighted mean of ONNX Runtime's answers for single windows.

use lcembed::testing::{Simulated, build_seeded, families, generated_families, with_cache, with_options};
use lcembed::{Device, Embedder, Pooling, Reduction};

use crate::fixture::fixture;
use crate::golden::{check, model, seeded};

#[test]
fn every_family_gives_the_weighted_mean_of_its_windows() {
    for model in families() {
        let goldens = format!("{model}.weighted");
        if generated_families().contains(&model) {
            check(&seeded(model.name(), Device::Cpu), &goldens);
        } else {
            let (folder, path) = fixture(model.name());
            let builder = Embedder::builder(model).weights(path).device(Device::Cpu);
            check(&with_cache(builder, folder.path()).build().unwrap(), &goldens);
        }
    }
}

#[test]
fn a_curve_that_fits_one_window_keeps_its_bits() {
    for name in ["chronos-bolt-tiny", "astromer1", "atat"] {
        let embedder = seeded(name, Device::Cpu);
        let curve = Simulated::new(embedder.model(), embedder.model().window(), 1);
        let bits = |reduction| {
            let outcome = with_options(&embedder, embedder.pooling(), &[reduction]).unwrap().embed(curve.curve());
            Vec::from_iter(outcome.unwrap().embedding().unwrap().values().iter().map(|value| value.to_bits()))
        };
        for other in [Reduction::End, Reduction::NonOverlappingWindows] {
            assert_eq!(bits(Reduction::WeightedWindows), bits(other), "{name}");
        }
    }
}

#[test]
fn it_is_the_default_for_one_vector_unless_the_model_takes_the_beginning() {
    let reductions = |builder| build_seeded(builder).unwrap().reductions().to_vec();
    let (bolt, astromer) = (Embedder::builder(model("chronos-bolt-tiny")), Embedder::builder(model("astromer1")));
    assert_eq!(reductions(bolt.clone()), [Reduction::WeightedWindows]);
    assert_eq!(reductions(astromer.clone().pooling(Pooling::Max)), [Reduction::WeightedWindows]);
    assert_eq!(reductions(bolt.clone().pooling(Pooling::Sequence)), [Reduction::End]);
    assert_eq!(reductions(astromer.pooling(Pooling::Sequence)), [Reduction::NonOverlappingWindows]);
    assert_eq!(reductions(bolt.reductions([Reduction::End]).pooling(Pooling::Mean)), [Reduction::End]);
    let others = families().into_iter().filter(|model| model.default_reduction() != Reduction::WeightedWindows);
    assert_eq!(Vec::from_iter(others), [model("astra-clr")]);
}
