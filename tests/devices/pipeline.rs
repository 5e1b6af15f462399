//! Batches on a GPU: the same numbers as on the processor, and no more waits, copies or compilations than planned.

use lcembed::testing::{Simulated, build_seeded, generated_families, relative_error, with_options};
use lcembed::{Device, Embedder, Model, Pooling};
use lcembed_backend::gpu::Counts;

use crate::gpus::{counts, gpus};

/// One model with the same weights, on a GPU and on the processor.
struct Twins([Embedder; 2]);

impl Twins {
    fn new(name: &str, gpu: Device) -> Self {
        let model: Model = name.parse().unwrap();
        Self([gpu, Device::Cpu].map(|device| build_seeded(Embedder::builder(model).device(device)).unwrap()))
    }

    /// Embeds curves with these numbers of observations on both, and compares.
    fn agree(&self, pooling: Pooling, lengths: &[usize], seed: u64) {
        let model = self.0[0].model();
        let simulate = |(&length, seed)| Simulated::new(model, &vec![length; model.window().len()], seed);
        let curves: Vec<Simulated> = lengths.iter().zip(100 * seed..).map(simulate).collect();
        let [found, expected] = self.0.each_ref().map(|embedder| {
            let embedder = with_options(embedder, pooling, embedder.reductions()).unwrap();
            embedder.embed_batch(curves.iter().map(Simulated::curve)).unwrap()
        });
        for ((found, expected), length) in found.iter().zip(&expected).zip(lengths) {
            let [found, expected] = [found, expected].map(|outcome| outcome.embedding().unwrap());
            assert_eq!(found.shape(), expected.shape());
            let error = relative_error(found.values(), expected.values());
            assert!(error <= 1e-4, "{model}, {pooling}, {length} observations: off by {error}");
        }
    }
}

#[test]
fn a_steady_batch_is_one_upload_one_replay_and_one_download() {
    let (_turn, gpus) = gpus();
    for gpu in gpus {
        let twins = Twins::new("astromer1", gpu);
        let round = |lengths: &[usize]| {
            // More tokens than the probes have, so that the shape is new.
            twins.agree(Pooling::Mean, &[lengths, &[45; 4]].concat(), lengths.len() as u64);
            counts(gpu)
        };
        // One shape serves them all. The last leaves spare some rows that were in use before.
        let [start, first, second, third] =
            [counts(gpu), round(&[2, 14, 3]), round(&[6, 3, 13, 5]), round(&[4, 9, 2, 2, 3])];

        assert!(first.compilations > 0);
        assert_eq!((first.launches - start.launches, first.waits - start.waits), (1, 1));
        assert_eq!(second.recordings - first.recordings, 1);
        let gained = |count: fn(&Counts) -> usize| count(&third) - count(&second);
        assert_eq!(third.compilations, first.compilations);
        assert_eq!(gained(|counts| counts.recordings), 0);
        assert_eq!([gained(|counts| counts.launches), gained(|counts| counts.replays)], [1, 1]);
        assert_eq!([gained(|counts| counts.uploads), gained(|counts| counts.downloads)], [1, 1]);
        assert_eq!(gained(|counts| counts.waits), 1);
    }
}

/// The goldens, with one curve a call, seldom fill a tile of rows, and never one of the graph's own tokens.
#[test]
fn a_large_batch_of_mixed_lengths_is_right_when_plain_recorded_and_replayed() {
    let (_turn, gpus) = gpus();
    // Each comes to over 512 rows.
    let astromer: Vec<usize> = (0..40).map(|index| 2 + index * 7 % 29).chain([150]).collect();
    let bolt: Vec<usize> = (0..140).map(|index| 2 + index * 11 % 70).chain([700]).collect();
    for gpu in gpus {
        for (name, lengths) in [("astromer1", &astromer), ("chronos-bolt-tiny", &bolt)] {
            let (twins, before) = (Twins::new(name, gpu), counts(gpu));
            (1..=3).for_each(|seed| twins.agree(Pooling::Mean, lengths, seed));
            let after = counts(gpu);
            assert_eq!(after.launches - before.launches, 3);
            assert_eq!((after.recordings - before.recordings, after.replays - before.replays), (1, 2));
        }
    }
}

#[test]
fn a_caller_queues_its_batch_while_anothers_is_in_flight() {
    let (_turn, gpus) = gpus();
    for gpu in gpus {
        let (twins, before) = (Twins::new("astromer1", gpu), counts(gpu));
        std::thread::scope(|scope| {
            for caller in 0..3 {
                let twins = &twins;
                scope.spawn(move || (0..3).for_each(|call| twins.agree(Pooling::Mean, &[5 + caller, 9 + call], 1)));
            }
        });
        assert!(counts(gpu).overlapped > before.overlapped);
    }
}

#[test]
fn sharing_a_batch_changes_no_pooling_of_any_family_whether_replayed_or_not() {
    let (_turn, gpus) = gpus();
    for (gpu, model) in gpus.into_iter().flat_map(|gpu| generated_families().into_iter().map(move |model| (gpu, model)))
    {
        let (name, twins) = (model.name(), Twins::new(model.name(), gpu));
        let lengths: &[usize] = match (model.window().len(), model.uses_time()) {
            (2.., _) => &[2, 1, 2],
            (_, true) => &[4, 7, 5],
            (_, false) => &[17, 8, 30],
        };
        for &pooling in model.poolings() {
            let before = counts(gpu).replays;
            (1..=2).for_each(|seed| twins.agree(pooling, lengths, seed));
            assert!(counts(gpu).replays > before, "{name} with {pooling} was not replayed");
        }
    }
}
