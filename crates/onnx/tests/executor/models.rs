//! Small models, written in code.
#![allow(dead_code)]

use std::path::{Path, PathBuf};

use lcembed_onnx::loader::proto::*;
use lcembed_onnx::{Array, Error, OnnxRuntime, Options};
use prost::Message;

pub const FLOAT: i32 = 1;
pub const UINT8: i32 = 2;
pub const INT8: i32 = 3;
pub const INT64: i32 = 7;
pub const BOOL: i32 = 9;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Between −1 and 1.
    pub fn floats(&mut self, shape: &[usize]) -> Vec<f32> {
        (0..shape.iter().product()).map(|_| self.below(1 << 20) as f32 / (1 << 19) as f32 - 1.0).collect()
    }

    pub fn array(&mut self, shape: &[usize]) -> Array {
        Array::from_f32(shape, self.floats(shape))
    }
}

fn attribute(name: &str, kind: i32) -> AttributeProto {
    AttributeProto { name: name.into(), kind, ..Default::default() }
}

pub fn int(name: &str, value: i64) -> AttributeProto {
    AttributeProto { i: Some(value), ..attribute(name, AttributeProto::INT) }
}

pub fn ints(name: &str, values: &[i64]) -> AttributeProto {
    AttributeProto { ints: values.into(), ..attribute(name, AttributeProto::INTS) }
}

pub fn floats(name: &str, values: Vec<f32>) -> AttributeProto {
    AttributeProto { floats: values, ..attribute(name, AttributeProto::FLOATS) }
}

pub fn text(name: &str, value: &str) -> AttributeProto {
    AttributeProto { s: Some(value.into()), ..attribute(name, AttributeProto::STRING) }
}

pub fn subgraph(name: &str, body: Sketch) -> AttributeProto {
    AttributeProto { g: Some(body.0.into()), ..attribute(name, AttributeProto::GRAPH) }
}

/// A graph under construction.
#[derive(Clone, Default)]
pub struct Sketch(pub GraphProto);

impl Sketch {
    /// `dims` is a list such as `batch 3`.
    pub fn input(mut self, name: &str, elem_type: i32, dims: &str) -> Self {
        let dim = dims.split_whitespace().map(|dim| match dim.parse() {
            Ok(size) => DimensionProto { dim_value: Some(size), dim_param: None },
            Err(_) => DimensionProto { dim_value: None, dim_param: Some(dim.into()) },
        });
        let tensor_type = Some(TensorTypeProto { elem_type, shape: Some(TensorShapeProto { dim: dim.collect() }) });
        let r#type = Some(TypeProto { tensor_type, ..Default::default() });
        self.0.input.push(ValueInfoProto { name: name.into(), r#type });
        self
    }

    pub fn outputs(mut self, names: &str) -> Self {
        self.0.output.extend(names.split_whitespace().map(|name| ValueInfoProto { name: name.into(), r#type: None }));
        self
    }

    pub fn tensor(mut self, name: &str, data_type: i32, shape: &[usize], bytes: Vec<u8>) -> Self {
        let (name, dims) = (name.into(), shape.iter().map(|&dim| dim as i64).collect());
        self.0.initializer.push(TensorProto { name, data_type, dims, raw_data: bytes.into(), ..Default::default() });
        self
    }

    pub fn floats(self, name: &str, shape: &[usize], values: &[f32]) -> Self {
        self.tensor(name, FLOAT, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn number(self, name: &str, value: f32) -> Self {
        self.floats(name, &[], &[value])
    }

    /// Seeded by the number of initializers so far.
    pub fn weight(self, name: &str, shape: &[usize]) -> Self {
        let values = Random(self.0.initializer.len() as u64).floats(shape);
        self.floats(name, shape, &values)
    }

    pub fn integers(self, name: &str, values: &[i64]) -> Self {
        self.tensor(name, INT64, &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// `line` is as `y z = Split x`, with `_` for an input left out. The node is named after its first output.
    pub fn node(mut self, line: &str, attributes: impl Into<Vec<AttributeProto>>) -> Self {
        let words =
            |text: &str| text.split_whitespace().map(|word| word.trim_matches('_').to_owned()).collect::<Vec<_>>();
        let (output, mut input) = line.split_once('=').map(|(left, right)| (words(left), words(right))).unwrap();
        let (name, operator) = (output[0].clone(), input.remove(0));
        let (domain, op_type) = operator.rsplit_once('.').unwrap_or(("", &operator));
        let (domain, op_type, attribute) = (domain.into(), op_type.into(), attributes.into());
        self.0.node.push(NodeProto { input, output, name, op_type, attribute, domain, ..Default::default() });
        self
    }

    /// Nodes without attributes, separated by semicolons.
    pub fn nodes(self, lines: &str) -> Self {
        lines.split(';').fold(self, |sketch, line| sketch.node(line, []))
    }

    pub fn model(&self) -> ModelProto {
        let opsets = [("", 23), ("ai.onnx.ml", 3)];
        let opset_import = opsets.map(|(domain, version)| OperatorSetIdProto { domain: domain.into(), version }).into();
        ModelProto { ir_version: 10, graph: Some(self.0.clone()), opset_import, ..Default::default() }
    }

    pub fn save(&self, folder: &Path) -> PathBuf {
        let path = folder.join("model.onnx");
        std::fs::write(&path, self.model().encode_to_vec()).unwrap();
        path
    }

    pub fn load_with(&self, options: &Options) -> Result<OnnxRuntime, Error> {
        load_bytes(&self.model().encode_to_vec(), options)
    }

    pub fn load(&self) -> OnnxRuntime {
        self.load_with(&Options::default()).unwrap()
    }
}

/// The file is deleted at once, which an open model must survive.
pub fn load_bytes(bytes: &[u8], options: &Options) -> Result<OnnxRuntime, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    OnnxRuntime::load(&file, options)
}

/// `y = relu(x · w + b)` and `sum = Σ y`, for `x` of `[batch, 2]`.
pub fn dense_layer() -> Sketch {
    Sketch::default()
        .input("x", FLOAT, "batch 2")
        .floats("w", &[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, -6.0])
        .floats("b", &[3], &[0.5, 0.0, 1.0])
        .nodes("p = MatMul x w; s = Add p b; y = Relu s; sum = ReduceSum y")
        .outputs("y sum")
}

/// A transformer block on `x` of `[batch, tokens, 8]`, spelt in small operators as PyTorch exports it.
pub fn transformer_block() -> Sketch {
    let mut block = Sketch::default().input("x", FLOAT, "batch tokens 8").input("mask", FLOAT, "batch 1 1 tokens");
    block = block.integers("heads", &[0, 0, 2, 4]).integers("joined", &[0, 0, 8]).integers("last", &[-1]);
    for (name, order) in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])] {
        block = block
            .weight(&format!("w{name}"), &[8, 8])
            .nodes(&format!("{name}1 = MatMul x w{name}; {name}2 = Reshape {name}1 heads"))
            .node(&format!("{name} = Transpose {name}2"), [ints("perm", &order)]);
    }
    let numbers = [("two", 2.0), ("eps", 1e-5), ("root", std::f32::consts::SQRT_2), ("one", 1.0), ("half", 0.5)];
    numbers
        .into_iter()
        .fold(block, |block, (name, value)| block.number(name, value))
        .nodes("s1 = MatMul q k; s2 = Div s1 two; s3 = Add s2 mask; s4 = Softmax s3; a1 = MatMul s4 v")
        .node("a2 = Transpose a1", [ints("perm", &[0, 2, 1, 3])])
        .weight("gain", &[8])
        .weight("bias", &[8])
        .nodes("a3 = Reshape a2 joined; m = ReduceMean a3 last; c = Sub a3 m; c2 = Pow c two; var = ReduceMean c2 last")
        .nodes("ve = Add var eps; sd = Sqrt ve; n1 = Div c sd; n2 = Mul n1 gain; n = Add n2 bias")
        .weight("up", &[8, 12])
        .weight("upb", &[12])
        .weight("down", &[12, 8])
        .nodes("f1 = MatMul n up; f = Add upb f1; g1 = Div f root; g2 = Erf g1; g3 = Add g2 one; g4 = Mul f g3")
        .nodes("g = Mul g4 half; d = MatMul g down; y = Add d n")
        .outputs("y")
}

/// Adds `x` to itself in a loop of `turns`, or without end.
pub fn adding_loop(turns: Option<i64>) -> Sketch {
    let body = Sketch::default().input("i", INT64, "").input("on", BOOL, "").input("v", FLOAT, "2");
    let body = body.nodes("next = Add v x").outputs("on next");
    let main = Sketch::default().input("x", FLOAT, "2").integers("turns", &[turns.unwrap_or(0)]).outputs("y");
    main.node(if turns.is_some() { "y = Loop turns _ x" } else { "y = Loop _ _ x" }, [subgraph("body", body)])
}

pub fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let difference: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (difference / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

/// The reason of an error that must be of the kind `Invalid`.
#[track_caller]
pub fn reason<T>(outcome: Result<T, Error>) -> String {
    match outcome.err() {
        Some(Error::Invalid { reason, .. }) => reason,
        other => panic!("expected an invalid model, but got {other:?}"),
    }
}

#[track_caller]
pub fn assert_invalid<T>(outcome: Result<T, Error>, words: &str) {
    let reason = reason(outcome);
    assert!(reason.contains(words), "`{words}` is not in `{reason}`");
}
