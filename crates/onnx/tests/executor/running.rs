use lcembed_onnx::{Array, DType, OnnxRuntime, Options};

use crate::models::*;

#[test]
fn the_signature_is_in_order_without_initializers() {
    let model = dense_layer().input("w", FLOAT, "2 3").input("flags", BOOL, "4 n").load();
    let inputs: Vec<_> = model.inputs().iter().map(|input| (input.name(), input.dtype(), input.shape())).collect();
    let (x, flags) = ([None, Some(2)], [Some(4), None]);
    assert_eq!(inputs, [("x", Some(DType::F32), Some(&x[..])), ("flags", Some(DType::Bool), Some(&flags[..]))]);
    assert_eq!(model.outputs().iter().map(|output| output.name()).collect::<Vec<_>>(), ["y", "sum"]);
}

#[test]
fn symbolic_dimensions_come_from_the_inputs() {
    let model = dense_layer().load();
    let outputs = model.run(&[("x", &Array::from_f32([2, 2], vec![1.0, 1.0, -1.0, 0.0]))]).unwrap();
    assert_eq!(
        outputs,
        [Array::from_f32([2, 3], vec![5.5, 7.0, 0.0, 0.0, 0.0, 0.0]), Array::from_f32([1, 1], vec![12.5])]
    );
    let outputs = model.run(&[("x", &Array::from_f32([0, 2], vec![]))]).unwrap();
    assert_eq!(outputs, [Array::from_f32([0, 3], vec![]), Array::from_f32([1, 1], vec![0.0])]);
}

#[test]
fn only_the_outputs_asked_for_are_computed() {
    let model = dense_layer().input("at", INT64, "1").nodes("row = Gather y at").outputs("row").load();
    let inputs = [("x", &Array::from_f32([1, 2], vec![1.0, 0.0])), ("at", &Array::from_i64([1], vec![7]))];
    assert_invalid(model.run(&inputs), "Gather node 'row': index 7 is out of range for an axis of size 1");
    let outputs = model.run_only(&inputs, &["sum", "y"]).unwrap();
    assert_eq!(outputs, [Array::from_f32([1, 1], vec![7.5]), Array::from_f32([1, 3], vec![1.5, 2.0, 4.0])]);
    assert_invalid(model.run_only(&inputs, &["z"]), "there is no output 'z'; the model has y, sum, row");
}

#[test]
fn wrong_inputs_are_named() {
    let (model, x) = (dense_layer().load(), Array::from_f32([1, 2], vec![0.0; 2]));
    assert_invalid(model.run(&[]), "an input is missing: x: float32 [batch, 2]");
    assert_invalid(model.run(&[("x", &x), ("w", &x)]), "there is no input 'w'");
    assert_invalid(model.run(&[("x", &x), ("x", &x)]), "'x' is given twice");
    assert_invalid(model.run(&[("x", &Array::from_f32([1, 3], vec![0.0; 3]))]), "input 'x': it has shape [1, 3]");
    assert_invalid(model.run(&[("x", &Array::from_f32([2, 2], vec![0.0; 3]))]), "3 values");
    assert_invalid(model.run(&[("x", &Array::from_f64([1, 2], vec![0.0; 2]))]), "must be float32, but is float64");
    let bytes = Sketch::default().input("x", 2, "1").outputs("x").load();
    assert_invalid(bytes.run(&[("x", &Array::from_i64([1], vec![256]))]), "uint8, which cannot hold 256");
}

#[test]
fn prepare_takes_inputs_or_an_unambiguous_batch_size() {
    let (model, x) = (dense_layer().load(), Array::from_f32([1, 2], vec![0.0; 2]));
    assert_invalid(model.prepare(Some(&[("x", &x)]), Some(1)), "either inputs or a batch size");
    assert_invalid(model.prepare(None, None), "either inputs or a batch size");
    assert_invalid(model.prepare(None, Some(0)), "at least 1");
    assert_invalid(model.prepare(None, Some(1 << 36)), "max_working_bytes");
    assert_invalid(dense_layer().input("z", FLOAT, "batch batch").load().prepare(None, Some(2)), "ambiguous");
    assert_invalid(dense_layer().input("z", FLOAT, "rows").load().prepare(None, Some(2)), "ambiguous");
    assert_invalid(adding_loop(Some(1)).load().prepare(None, Some(3)), "the batch size cannot be 3");
    dense_layer().input("z", INT64, "3 batch").load().prepare(None, Some(2)).unwrap();
}

#[test]
fn prepared_shapes_are_never_planned_again_and_the_cache_is_bounded() {
    let (model, mut random) = (dense_layer().load(), Random(0));
    let (five, nine) = (random.array(&[5, 2]), random.array(&[9, 2]));
    model.prepare(None, Some(5)).unwrap();
    model.prepare(Some(&[("x", &nine)]), None).unwrap();
    for batch in 100..400 {
        model.run(&[("x", &random.array(&[batch, 2]))]).unwrap();
    }
    model.run(&[("x", &five)]).unwrap();
    model.run_only(&[("x", &nine)], &["sum"]).unwrap();
    assert_eq!(model.plan_counts(), (302, 256));
}

#[test]
fn an_output_buffer_is_reused_only_once_dropped() {
    let (model, mut random) = (dense_layer().load(), Random(0));
    let mut run = || model.run(&[("x", &random.array(&[500, 2]))]).unwrap().remove(0);
    let kept = run();
    let before = kept.as_f32().unwrap().to_vec();
    let address = run().as_f32().unwrap().as_ptr();
    // Had the buffer been freed, these could take its place.
    let _others = [vec![1f32; 1500], vec![1f32; 1500]];
    assert_eq!(run().as_f32().unwrap().as_ptr(), address);
    assert_eq!(kept.as_f32().unwrap(), before);
}

#[test]
fn results_do_not_depend_on_threads_or_on_concurrent_runs() {
    let load = |threads| transformer_block().load_with(&Options::default().threads(threads)).unwrap();
    let run = |model: &OnnxRuntime, seed: u64| {
        let (mut random, tokens) = (Random(seed), 150 + seed as usize % 2);
        model.run(&[("x", &random.array(&[80, tokens, 8])), ("mask", &random.array(&[80, 1, 1, tokens]))]).unwrap()
    };
    let (alone, shared) = (load(1), load(3));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (alone, shared) = (&alone, &shared);
            scope.spawn(move || assert!(run(shared, seed) == run(alone, seed)));
        }
    });
}

#[test]
fn half_precision_weights_are_widened_exactly() {
    // 1.5 and −2 in each type.
    for (code, bits) in [(10, [0x3e00u16, 0xc000]), (16, [0x3fc0, 0xc000])] {
        let weights = bits.iter().flat_map(|bits| bits.to_le_bytes()).collect();
        let sketch = Sketch::default().input("x", FLOAT, "1 2").tensor("w", code, &[2, 1], weights);
        let model = sketch.node("wide = Cast w", [int("to", 1)]).nodes("y = MatMul x wide").outputs("y").load();
        let outputs = model.run(&[("x", &Array::from_f32([1, 2], vec![10.0, 1.0]))]).unwrap();
        assert_eq!(outputs[0].as_f32().unwrap(), [13.0]);
    }
}

#[test]
fn a_loop_gives_the_same_whether_unrolled_or_too_long_for_that() {
    for turns in [0, 3, 60_000] {
        let outputs = adding_loop(Some(turns)).load().run(&[("x", &Array::from_f32([2], vec![1.0, -2.0]))]).unwrap();
        assert_eq!(outputs[0].as_f32().unwrap(), [1.0, -2.0].map(|x| x * (turns + 1) as f32));
    }
}

#[test]
fn a_shortened_run_cuts_the_tables_and_shapes_of_the_exported_length() {
    let sketch = Sketch::default().input("x", FLOAT, "1 5").floats("places", &[5], &[1.0, 2.0, 3.0, 4.0, 5.0]);
    let sketch = sketch.integers("column", &[5, 1]).nodes("sum = Add x places; y = Reshape sum column").outputs("y");
    let (model, short) =
        (sketch.load_with(&Options::default().shortens(5)).unwrap(), Array::from_f32([1, 2], vec![10.0; 2]));
    assert_eq!(model.run(&[("x", &short)]).unwrap(), [Array::from_f32([2, 1], vec![11.0, 12.0])]);
    assert_invalid(model.run(&[("x", &Array::from_f32([1, 6], vec![0.0; 6]))]), "it has shape [1, 6]");
    assert_invalid(sketch.load().run(&[("x", &short)]), "it has shape [1, 2]");
}

#[test]
fn nodes_after_a_shape_that_depends_on_data_follow_each_run() {
    let sketch =
        Sketch::default().input("x", FLOAT, "3").nodes("at = NonZero x; kept = Gather x at; twice = Add kept kept");
    let model = sketch.nodes("again = NonZero twice; total = ReduceSum twice").outputs("at again total").load();
    for (x, at, total) in
        [([1.0, 0.0, 2.0], vec![0, 2], 6.0), ([0.0, 5.0, 2.0], vec![1, 2], 14.0), ([0.0; 3], vec![], 0.0)]
    {
        let outputs = model.run(&[("x", &Array::from_f32([3], x.to_vec()))]).unwrap();
        assert_eq!((outputs[0].as_i64().unwrap(), outputs[1].shape()), (&at[..], &[2, at.len()][..]));
        assert_eq!(outputs[2].as_f32().unwrap(), [total]);
    }
}
