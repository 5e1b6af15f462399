//! `weighted-windows` against the weighted mean of ONNX Runtime's answers for single windows.

use lcembed::testing::{Simulated, families, generated_families, with_cache, with_options};
use lcembed::{Device, Embedder, Reduction};

use crate::fixture::fixture;
use crate::golden::{check, seeded};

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
