//! The run-time executor on a GPU: it fuses steps for our kernels, and replays prepared shapes.

use lcembed::testing::{Simulated, seeded_values, with_cache};
use lcembed::{Device, Embedder, Model};
use lcembed_backend::profile;
use lcembed_onnx::{Array, Options};

use crate::fixture::fixture;
use crate::gpus::{counts, gpus};
use crate::models::{FLOAT, INT64, Random, Sketch, relative_error, transformer_block};

/// `sum = x · table + table[ids]`, and `more = sum + table[argmax(sum)]`, whose indices pass through the host.
fn model() -> Sketch {
    Sketch::default()
        .input("x", FLOAT, "rows 4")
        .input("ids", INT64, "rows")
        .floats("table", &[4, 4], &seeded_values("table", &[4, 4]))
        .nodes("product = MatMul x table; rows = Gather table ids; sum = Add product rows")
        .nodes("best = ArgMax sum; chosen = Gather table best; more = Add sum chosen")
        .outputs("sum more")
}

#[test]
fn prepared_shapes_are_replayed_with_fresh_inputs_and_others_still_run() {
    let inputs = |round: usize, rows: usize| {
        let x = (0..4 * rows).map(|index| ((index * 7 + round * 5) % 11) as f32 - 5.0).collect();
        let ids = (0..rows).map(|row| ((row + round) % 4) as i64).collect();
        [Array::from_f32([rows, 4], x), Array::from_i64([rows], ids)]
    };
    let (_turn, gpus) = gpus();
    for gpu in gpus {
        let [model, twin] = [gpu, Device::Cpu].map(|on| model().load_with(&Options::default().device(on)).unwrap());
        let agree = |[x, ids]: [Array; 2]| {
            let [found, expected] = [&model, &twin].map(|model| model.run(&[("x", &x), ("ids", &ids)]).unwrap());
            for (found, expected) in found.iter().zip(&expected) {
                assert_eq!(found.shape(), expected.shape());
                let mut pairs = found.as_f32().unwrap().iter().zip(expected.as_f32().unwrap());
                assert!(pairs.all(|(found, expected)| (found - expected).abs() < 1e-5), "{found:?} {expected:?}");
            }
        };

        let [x, ids] = inputs(0, 4);
        model.prepare(Some(&[("x", &x), ("ids", &ids)]), None).unwrap();
        let prepared = counts(gpu);
        (1..=3).for_each(|round| agree(inputs(round, 4)));
        let after = counts(gpu);
        // Three runs of two stages.
        assert_eq!([after.replays - prepared.replays, after.waits - prepared.waits], [6, 6]);
        assert_eq!((after.recordings, after.compilations), (prepared.recordings, prepared.compilations));

        agree(inputs(4, 1));
        assert_eq!(counts(gpu).replays, after.replays);
    }
}

#[test]
fn a_published_file_is_replayed_whatever_the_number_of_its_windows() {
    let (_turn, gpus) = gpus();
    let (folder, path) = fixture("atcat");
    let model: Model = "atcat".parse().unwrap();
    for gpu in gpus {
        let load = |device| with_cache(Embedder::builder(model), folder.path()).weights(&path).device(device).build();
        let (embedders, before) = ([gpu, Device::Cpu].map(|device| load(device).unwrap()), counts(gpu).replays);
        for count in [2, 3, 2] {
            let curves = Vec::from_iter((0..count).map(|seed| Simulated::new(model, &[20], seed)));
            let [found, expected] =
                embedders.each_ref().map(|embedder| embedder.embed_batch(curves.iter().map(Simulated::curve)).unwrap());
            for pair in found.iter().zip(&expected) {
                let [found, expected] = [pair.0, pair.1].map(|outcome| outcome.embedding().unwrap().values());
                assert!(relative_error(found, expected) < 1e-4);
            }
        }
        assert!(counts(gpu).replays - before >= 2);
    }
}

#[test]
fn a_transformer_block_runs_on_our_product_and_attention() {
    let mut random = Random(1);
    let (x, mask) = (random.array(&[3, 19, 8]), random.array(&[3, 1, 1, 19]));
    let inputs = [("x", &x), ("mask", &mask)];
    let load = |options: Options| transformer_block().load_with(&options).unwrap();
    let expected = load(Options::default().device(Device::Flex)).run(&inputs).unwrap().remove(0);
    let (_turn, gpus) = gpus();
    for gpu in gpus {
        let [profiled, prepared] = [true, false].map(|on| load(Options::default().device(gpu).profiled(on)));
        prepared.prepare(Some(&inputs), None).unwrap();
        profile::start();
        for model in [profiled, prepared] {
            let found = model.run(&inputs).unwrap().remove(0);
            assert!(relative_error(found.as_f32().unwrap(), expected.as_f32().unwrap()) < 1e-5);
        }
        let mut trace = Vec::new();
        profile::finish().write_chrome(&mut trace).unwrap();
        let calls = |name: &str| String::from_utf8_lossy(&trace).matches(&format!("\"{name}\"")).count();
        assert_eq!(["Attention (fused)", "MatMul (fused)", "Softmax", "Erf"].map(calls), [1, 5, 0, 0]);
    }
}
