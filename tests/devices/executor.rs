//! The run-time executor replays prepared shapes on a GPU.

use lcembed::Device;
use lcembed::testing::seeded_values;
use lcembed_onnx::{Array, Options};

use crate::gpus::{counts, gpus};
use crate::models::{FLOAT, INT64, Sketch};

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
