//! Fused steps against the plain ones of `flex`, and the near misses that must not be fused.
#![cfg(feature = "cpu")]

use lcembed_backend::profile;
use lcembed_kernels::Isa;
use lcembed_onnx::{Device, Options};

use crate::models::*;

/// Checks that both devices agree, and gives the kinds of step that `cpu` ran.
fn steps(sketch: &Sketch, shapes: &[(&str, &[usize])]) -> Vec<String> {
    let mut random = Random(1);
    let arrays: Vec<_> = shapes.iter().map(|(_, shape)| random.array(shape)).collect();
    let inputs: Vec<_> = shapes.iter().map(|(name, _)| *name).zip(&arrays).collect();
    let plain = sketch.load_with(&Options::default().device(Device::Flex)).unwrap().run(&inputs).unwrap();
    profile::start();
    let tuned = sketch.load_with(&Options::default().device(Device::Cpu).profiled(true)).unwrap().run(&inputs).unwrap();
    let summary = profile::finish().summary("operator");
    for (tuned, plain) in tuned.iter().zip(&plain) {
        let error = relative_error(tuned.as_f32().unwrap(), plain.as_f32().unwrap());
        assert!(tuned.shape() == plain.shape() && error < 1e-5, "{error} after\n{summary}");
    }
    let mut kinds: Vec<String> =
        summary.lines().skip(1).map(|line| line.split(' ').next().unwrap().to_owned()).collect();
    kinds.sort();
    kinds
}

/// Nodes on a square `x`, where a wrong axis still broadcasts.
fn square(lines: &str, outputs: &str) -> Vec<String> {
    let numbers = [("eps", 1e-3), ("one", 1.0), ("half", 0.5), ("three", 3.0), ("k", 0.044715), ("root", 0.797_884_6)];
    let sketch = numbers.into_iter().fold(Sketch::default(), |sketch, (name, value)| sketch.number(name, value));
    let sketch =
        sketch.input("x", FLOAT, "1 6 6").integers("last", &[-1]).integers("flat", &[6]).integers("middle", &[1]);
    let sketch = sketch.weight("w", &[6, 6]).weight("g", &[6]).weight("b", &[6]).weight("column", &[6, 1]);
    let sketch = sketch.weight("filters", &[6, 6, 1]).integers("rows", &[1, 6, 6]);
    steps(&sketch.nodes(lines).outputs(outputs), &[("x", &[1, 6, 6])])
}

/// One test, since the profile is global.
#[test]
fn patterns_are_fused_and_near_misses_keep_their_meaning() {
    for (batch, tokens) in [(2, 2), (3, 19)] {
        let shapes = [("x", &[batch, tokens, 8][..]), ("mask", &[batch, 1, 1, tokens])];
        assert_eq!(steps(&transformer_block(), &shapes), ["Attention", "MatMul", "Normalization", "Transpose"]);
    }
    let inverse = "s = Mul x x; v = ReduceMean s last; e = Add v eps; r = Sqrt e; i = Div one r";
    let centred = "m = GlobalAveragePool x; c = Sub x m; s = Mul c c; v = GlobalAveragePool s; e = Add v eps; r = Sqrt e; \
                   i = Reciprocal r; f = Mul i g";
    for lines in [
        &format!("{inverse}; n = Mul x i; y = Mul g n"),
        &format!("{centred}; n = Mul c f; y = Add n b"),
        &format!("{centred}; mf = Mul m f; o = Sub b mf; xf = Mul x f; y = Add xf o"),
        "y = LayerNormalization x g b",
        "y = RMSNormalization x g",
    ] {
        assert_eq!(square(lines, "y"), ["Normalization"], "{lines}");
    }
    let curve = "c = Pow x three; t = Mul k c; s = Add x t; u = Mul root s; v = Tanh u; gate = Add one v";
    assert_eq!(square(&format!("{curve}; h = Mul half x; y = Mul h gate"), "y"), ["Gelu"]);
    assert_eq!(square("p = MatMul x w; s = Add p b; h = Relu s; q = MatMul h w; y = Add x q", "y"), ["MatMul"]);
    assert_eq!(square("p = MatMul x w; h = Relu p; q = MatMul h w; s = Add q g; y = Add s p", "y"), ["MatMul", "Relu"]);

    assert_eq!(square(&format!("{inverse}; n = Mul x i; y = Mul column n"), "y"), ["Mul", "Normalization"]);
    assert_eq!(square("p = MatMul x w; y = Add p column", "y"), ["Add", "MatMul"]);
    assert_eq!(square("p = MatMul x w; y = Add p b", "y p"), ["Add", "MatMul"]);
    for lines in [
        &format!("{inverse}; row = Reshape i flat; y = Mul x row"),
        &format!("{}; y = Mul x i", inverse.replace("last", "middle")),
        &format!("{centred}; mf = Mul v f; o = Sub b mf; xf = Mul x f; y = Add xf o"),
        &format!("{curve}; y = Mul x gate"),
        "s = MatMul x x; t = Mul s column; p = Softmax t; y = MatMul p x",
    ] {
        let kinds = square(lines, "y");
        assert!(!kinds.iter().any(|kind| ["Normalization", "Gelu", "Attention"].contains(&kind.as_str())), "{lines}");
    }
    let biased = "s = MatMul x x; t = Add column s; u = Add t w; p = Softmax u; y = MatMul p x";
    assert_eq!(square(biased, "y"), ["Attention"]);

    let bytes = Vec::from_iter((0..36u8).map(|at| at.wrapping_mul(71)));
    for kind in [UINT8, INT8] {
        let sketch = Sketch::default().input("x", FLOAT, "2 5 6").weight("g", &[6]).weight("b", &[6]);
        let sketch = sketch.tensor("w", kind, &[6, 6], bytes.clone()).tensor("zero", kind, &[6], bytes[..6].to_vec());
        let sketch = sketch.nodes("q step z = DynamicQuantizeLinear x; p = MatMulInteger q w z zero");
        let sketch = sketch.node("f = Cast p", [int("to", FLOAT.into())]);
        for lines in ["y = Add a x", "y = Tanh a", "y = Mul a x"] {
            let whole = sketch.clone().nodes(&format!("both = Mul step g; s = Mul f both; a = Add b s; {lines}"));
            let kinds = steps(&whole.outputs("y"), &[("x", &[2, 5, 6])]);
            let has = |kind: &str| kinds.iter().any(|own| own == kind);
            let has_kernel = Isa::best().int8().or(Isa::best().emulated_int8()).is_some();
            assert!(!has_kernel || has("MatMulInteger") && !has("Add") && !has("Tanh"), "{kinds:?}");
        }
    }

    assert_eq!(square("p = MatMul x w; y = Elu p", "y"), ["MatMul"]);
    assert_eq!(square("p = MatMul x w; y = Selu p", "y"), ["Elementwise", "MatMul"]);
    assert_eq!(square("e = Elu x; s = Mul e g; y = Add s column", "y"), ["Elementwise"]);
    assert_eq!(square("e = Exp x; s = Mul e g; t = Add s e; y = Neg t", "y e"), ["Elementwise", "Exp"]);
    assert_eq!(square("t = Transpose x; e = Abs t; u = Reshape e rows; y = Sub u x", "y"), ["Abs", "Sub", "Transpose"]);
    let convolved = |lines: &str| square(&format!("c = Conv x filters b; {lines}"), "y");
    assert_eq!(convolved("s = Mul c column; r = Add x s; y = Relu r"), ["Conv"]);
    assert_eq!(convolved("d = Conv x filters; r = Add c d; y = Clip r eps half"), ["Conv"]);
    assert_eq!(convolved("y = Mul c g"), ["Conv", "Mul"]);
    assert_eq!(convolved("r = Relu c; y = Add r x"), ["Add", "Conv"]);
    assert_eq!(convolved("y = Sub column c"), ["Conv", "Sub"]);
}
