use lcembed_onnx::{Array, Error, Options};

use crate::models::*;

/// Compares the gradient of a random weighted sum of the output `y`, for every input and weight, with central differences
/// along a random direction.
fn check(sketch: &Sketch, shapes: &[(&str, &[usize])]) {
    let mut random = Random(7);
    let arrays: Vec<Array> = shapes.iter().map(|(_, shape)| random.array(shape)).collect();
    let inputs: Vec<_> = shapes.iter().map(|(name, _)| *name).zip(&arrays).collect();
    let model = sketch.load();
    let tape = model.requires_grad(&inputs).unwrap();
    let plain = model.run(&inputs).unwrap().remove(0);
    assert!(relative_error(tape.outputs()[0].as_f32().unwrap(), plain.as_f32().unwrap()) < 1e-5);
    let weights = random.array(plain.shape());
    let gradients = tape.backward(&[("y", &weights)]).unwrap();
    let stored = sketch.0.initializer.iter().filter(|tensor| tensor.data_type == FLOAT);
    assert_eq!(gradients.len(), shapes.len() + stored.count());

    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    // An exponent has no gradient where the base is negative.
    for (name, gradient) in gradients.iter().filter(|(name, _)| *name != "two") {
        let direction = random.floats(gradient.shape());
        let loss = |step: f32| {
            let moved = |values: &[f32]| values.iter().zip(&direction).map(|(x, d)| x + step * d).collect::<Vec<_>>();
            let (mut sketch, mut arrays) = (sketch.clone(), arrays.clone());
            for tensor in sketch.0.initializer.iter_mut().filter(|tensor| tensor.name == *name) {
                let values: Vec<f32> =
                    tensor.raw_data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
                tensor.raw_data = moved(&values).into_iter().flat_map(f32::to_le_bytes).collect();
            }
            if let Some(index) = shapes.iter().position(|(own, _)| own == name) {
                arrays[index] = Array::from_f32(gradient.shape(), moved(arrays[index].as_f32().unwrap()));
            }
            let inputs: Vec<_> = shapes.iter().map(|(name, _)| *name).zip(&arrays).collect();
            dot(sketch.load().run(&inputs).unwrap()[0].as_f32().unwrap(), weights.as_f32().unwrap())
        };
        let (expected, found) = ((loss(1e-3) - loss(-1e-3)) / 2e-3, dot(gradient.as_f32().unwrap(), &direction));
        assert!(
            expected != 0.0 && (found - expected).abs() < 2e-3 + 5e-3 * expected.abs(),
            "{name}: {found}, not {expected}"
        );
    }
}

#[test]
fn a_transformer_block() {
    check(&transformer_block(), &[("x", &[2, 3, 8]), ("mask", &[2, 1, 1, 3])]);
}

#[test]
fn recurrent_and_convolutional_layers() {
    let sketch = (Sketch::default().input("x", FLOAT, "4 2 5").weight("kernel", &[2, 2, 3]).weight("offset", &[2]))
        .node("c = Conv x kernel offset", [ints("pads", &[1, 0])])
        .node("p = MaxPool c", [ints("kernel_shape", &[2])])
        .weight("w", &[1, 8, 3])
        .weight("r", &[1, 8, 2])
        .weight("b", &[1, 16])
        .nodes("e = Elu p; h = LSTM e w r b; y = LogSoftmax h");
    check(&sketch.outputs("y"), &[("x", &[4, 2, 5])]);
}

#[test]
fn loops_indices_and_shapes_that_depend_on_data() {
    check(&adding_loop(Some(3)), &[("x", &[2])]);
    let sketch = (Sketch::default().input("x", FLOAT, "9").weight("w", &[9]).integers("k", &[4]))
        .nodes("p = Mul x w; positive = Relu p; at = NonZero positive; kept = Gather p at; top order = TopK w k")
        .nodes("total = ReduceProd top; s = Softplus kept; y = Mul s total");
    check(&sketch.outputs("y"), &[("x", &[9])]);
}

#[test]
fn a_gradient_that_would_be_lost_or_misshapen_is_refused() {
    let x = Array::from_f32([1, 2], vec![1.0, 2.0]);
    let through_doubles = dense_layer().node("z = Cast y", [int("to", 11)]).outputs("z");
    let model = through_doubles.load_with(&Options::default()).unwrap();
    assert!(matches!(model.requires_grad(&[("x", &x)]).err(), Some(Error::Unsupported { .. })));
    let model = dense_layer().load();
    assert_invalid(model.requires_grad(&[("x", &x)]).unwrap().backward(&[("y", &x)]), "shape [1, 2], not [1, 3]");
}
