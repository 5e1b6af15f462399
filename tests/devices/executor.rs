//! The run-time executor replays prepared shapes on a GPU.

use lcembed::Device;
use lcembed::testing::seeded_values;
use lcembed_onnx::{Array, OnnxRuntime, Options};

use crate::gpus::{counts, gpus};

/// A protobuf field of bytes, of which there are fewer than 2^14.
fn field(number: u8, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let length = bytes.as_ref().len();
    [&[number << 3 | 2, length as u8 | 0x80, (length >> 7) as u8], bytes.as_ref()].concat()
}

fn integer(number: u8, value: u8) -> Vec<u8> {
    vec![number << 3, value]
}

fn node(operator: &str, inputs: &[&str], output: &str) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|input| field(1, input)).collect();
    field(1, [inputs, field(2, output), field(4, operator)].concat())
}

/// An input or an output, whose shape is left open.
fn port(number: u8, name: &str, element_type: u8) -> Vec<u8> {
    field(number, [field(1, name), field(2, field(1, integer(1, element_type)))].concat())
}

/// `sum = x · table + table[ids]`, and `more = sum + table[argmax(sum)]`, whose indices pass through the host.
fn model() -> Vec<u8> {
    const FLOAT: u8 = 1;
    const INT64: u8 = 7;
    let values = field(9, bytemuck::cast_slice(&seeded_values("table", &[4, 4])));
    let graph = [
        node("MatMul", &["x", "table"], "product"),
        node("Gather", &["table", "ids"], "rows"),
        node("Add", &["product", "rows"], "sum"),
        node("ArgMax", &["sum"], "best"),
        node("Gather", &["table", "best"], "chosen"),
        node("Add", &["sum", "chosen"], "more"),
        field(5, [integer(1, 4), integer(1, 4), integer(2, FLOAT), field(8, "table"), values].concat()),
        port(11, "x", FLOAT),
        port(11, "ids", INT64),
        port(12, "sum", FLOAT),
        port(12, "more", FLOAT),
    ];
    [integer(1, 8), field(7, graph.concat()), field(8, integer(2, 17))].concat()
}

#[test]
fn prepared_shapes_are_replayed_with_fresh_inputs_and_others_still_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, model()).unwrap();
    let inputs = |round: usize, rows: usize| {
        let x = (0..4 * rows).map(|index| ((index * 7 + round * 5) % 11) as f32 - 5.0).collect();
        let ids = (0..rows).map(|row| ((row + round) % 4) as i64).collect();
        [Array::from_f32([rows, 4], x), Array::from_i64([rows], ids)]
    };
    let (_turn, gpus) = gpus();
    for gpu in gpus {
        let [model, twin] =
            [gpu, Device::Cpu].map(|on| OnnxRuntime::load(&file, &Options::default().device(on)).unwrap());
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
