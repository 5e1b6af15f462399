//! A small call that was prepared allocates nothing.
#![cfg(feature = "cpu")]

use lcembed_onnx::{Device, Options};

use crate::models::*;

fn allocations(sketch: Sketch, shape: &[usize]) -> u64 {
    let model = sketch.load_with(&Options::default().device(Device::Cpu)).unwrap();
    let inputs = [("x", &Random(1).array(shape))];
    model.prepare(Some(&inputs), None).unwrap();
    // The first calls on a thread give it its working memory.
    let mut results = Vec::new();
    (0..8).for_each(|_| model.run_into(&inputs, &mut results).unwrap());
    let count = allocation_counter::measure(|| model.run_into(&inputs, &mut results).unwrap()).count_total;
    assert_eq!(results, model.run(&inputs).unwrap());
    count
}

#[test]
fn a_perceptron_a_classifier_and_a_recurrent_layer_allocate_nothing() {
    let start = Sketch::default().input("x", FLOAT, "n 4").weight("w", &[4, 4]).weight("b", &[4]);
    let perceptron = start.clone().nodes("p = MatMul x w; s = Add p b; h = Elu s; q = Gemm h w b; y = Softmax q");
    assert_eq!(allocations(perceptron.outputs("y"), &[1, 4]), 0);

    let linear = [floats("coefficients", Random(2).floats(&[3, 4])), ints("classlabels_ints", &[5, 6, 7])];
    let classifier = start.node("label scores = ai.onnx.ml.LinearClassifier x", linear);
    assert_eq!(allocations(classifier.outputs("label scores"), &[3, 4]), 0);

    let recurrent = Sketch::default().input("x", FLOAT, "t 1 3").weight("w", &[1, 20, 3]).weight("r", &[1, 20, 5]);
    assert_eq!(allocations(recurrent.nodes("y = LSTM x w r").outputs("y"), &[9, 1, 3]), 0);
}
