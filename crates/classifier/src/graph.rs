//! A trained classifier as an ONNX graph of standard operators.
//!
//! It takes `numbers` and `embedding`, one row for each object and NaN for what is missing. It gives `probabilities`,
//! and `novelty`, which is above 1 for an object that is unlike any in training.

use lcembed_onnx::loader::proto::{
    AttributeProto, DimensionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto,
    TensorShapeProto, TensorTypeProto, TypeProto, ValueInfoProto,
};

use crate::network::Network;
use crate::novelty::Novelty;
use crate::scaling::{Ranks, Standard};

pub(crate) const PRODUCER: &str = "lcembed train";
pub(crate) const NUMBERS: &str = "numbers";
pub(crate) const EMBEDDING: &str = "embedding";
pub(crate) const PROBABILITIES: &str = "probabilities";
pub(crate) const NOVELTY: &str = "novelty";

/// ONNX's codes for types.
const FLOAT: i32 = 1;
const INT64: i32 = 7;

/// All that was learnt. At least one of the two networks is there.
pub(crate) struct Learnt {
    pub of_numbers: Option<(Ranks, Network)>,
    /// With the weight of its scores.
    pub of_embedding: Option<(Standard, Network, f32)>,
    /// Of the numbers' scores and flags if there are any, else of the scaled embedding.
    pub novelty: Novelty,
    pub classes: usize,
}

pub(crate) fn model(learnt: &Learnt) -> ModelProto {
    let (mut graph, mut scores, mut scaled) = (Graph::default(), Vec::new(), Vec::new());
    if let Some((ranks, network)) = &learnt.of_numbers {
        let (summary, encoded) = graph.encoded_numbers(ranks);
        scores.push(graph.network(&encoded, network));
        scaled.push(summary);
    }
    if let Some((standard, network, weight)) = &learnt.of_embedding {
        scaled.push(graph.standard_embedding(standard));
        let unweighted = graph.network(&scaled[scaled.len() - 1], network);
        scores.push(graph.with_constant("Mul", &unweighted, &[], vec![*weight]));
    }
    let total = scores.into_iter().reduce(|a, b| graph.node("Add", &[&a, &b], &[])).expect("there is a network");
    let probabilities = graph.node("Softmax", &[&total], &[("axis", 1)]);
    graph.output(&probabilities, PROBABILITIES, learnt.classes);
    let novelty = graph.novelty(&scaled[0], &learnt.novelty);
    graph.output(&novelty, NOVELTY, 1);
    ModelProto {
        ir_version: 8,
        producer_name: PRODUCER.to_owned(),
        graph: Some(GraphProto { name: "classifier".to_owned(), ..graph.0 }),
        opset_import: vec![OperatorSetIdProto { domain: String::new(), version: 18 }],
        ..ModelProto::default()
    }
}

/// Each method returns the name of the value that it adds.
#[derive(Default)]
struct Graph(GraphProto);

impl Graph {
    /// The scores with the flags, and the whole encoding.
    fn encoded_numbers(&mut self, ranks: &Ranks) -> (String, String) {
        let width = ranks.lowest.len();
        self.0.input.push(declared(NUMBERS, width));
        let (is_missing, present) = self.without_nan(NUMBERS);
        let shape = [ranks.columns.len()];
        let columns = self.integers(ranks.columns.iter().map(|&column| column as i64).collect());
        let mut ramps = self.node("Gather", &[&present, &columns], &[("axis", 1)]);
        ramps = self.with_constant("Sub", &ramps, &shape, ranks.starts.clone());
        ramps = self.with_constant("Mul", &ramps, &shape, ranks.slopes.clone());
        let [zero, one] = [0.0, 1.0].map(|limit| self.constant(&[], vec![limit]));
        ramps = self.node("Clip", &[&ramps, &zero, &one], &[]);

        let mut rises = vec![0.0; ranks.columns.len() * width];
        for ((row, &column), &rise) in rises.chunks_mut(width).zip(&ranks.columns).zip(&ranks.rises) {
            row[column] = rise;
        }
        let mut scores = self.with_constant("MatMul", &ramps, &[ranks.columns.len(), width], rises);
        scores = self.with_constant("Add", &scores, &[width], ranks.lowest.clone());
        scores = self.node("Where", &[&is_missing, &zero, &scores], &[]);
        let flags = self.node("Cast", &[&is_missing], &[("to", FLOAT.into())]);
        let summary = self.node("Concat", &[&scores, &flags], &[("axis", 1)]);

        // 2 for a number that is there, and 0 for one that is missing.
        let mut gains = self.with_constant("Mul", &flags, &[], vec![-2.0]);
        gains = self.with_constant("Add", &gains, &[], vec![2.0]);
        gains = self.node("Gather", &[&gains, &columns], &[("axis", 1)]);
        ramps = self.with_constant("Sub", &ramps, &[], vec![0.5]);
        ramps = self.node("Mul", &[&ramps, &gains], &[]);
        let encoded = self.node("Concat", &[&summary, &ramps], &[("axis", 1)]);
        (summary, encoded)
    }

    fn standard_embedding(&mut self, standard: &Standard) -> String {
        let width = standard.means.len();
        self.0.input.push(declared(EMBEDDING, width));
        let centred = self.with_constant("Sub", EMBEDDING, &[width], standard.means.clone());
        let scaled = self.with_constant("Mul", &centred, &[width], standard.gains.clone());
        self.without_nan(&scaled).1
    }

    /// Where `values` is NaN, and the values with 0 there.
    fn without_nan(&mut self, values: &str) -> (String, String) {
        let (is_nan, zero) = (self.node("IsNaN", &[values], &[]), self.constant(&[], vec![0.0]));
        let rest = self.node("Where", &[&is_nan, &zero, values], &[]);
        (is_nan, rest)
    }

    fn network(&mut self, inputs: &str, network: &Network) -> String {
        network.layers().enumerate().fold(inputs.to_owned(), |values, (index, (weights, bias))| {
            let values = if index > 0 { self.node("Relu", &[&values], &[]) } else { values };
            let product = self.with_constant("MatMul", &values, &[weights.len() / bias.len(), bias.len()], weights);
            self.with_constant("Add", &product, &[bias.len()], bias)
        })
    }

    /// The least of ‖x‖² - 2 x·p + ‖p‖² over the prototypes p of a set, as a mean over the sets, in units of the limit.
    fn novelty(&mut self, scaled: &str, novelty: &Novelty) -> String {
        let width = novelty.weights.len();
        let weighted = &self.with_constant("Mul", scaled, &[width], novelty.weights.clone());
        let (rows, axis) = (novelty.prototypes.chunks(width), self.integers(vec![-1]));
        let norms = Vec::from_iter(rows.clone().map(|row| row.iter().map(|value| value * value).sum()));
        let factors = (0..width).flat_map(|column| rows.clone().map(move |row| -2.0 * row[column]));
        let mut values = self.with_constant("MatMul", weighted, &[width, norms.len()], factors.collect());
        values = self.with_constant("Add", &values, &[norms.len()], norms);
        let by_set = self.integers(vec![0, novelty.sets as i64, (rows.len() / novelty.sets) as i64]);
        values = self.node("Reshape", &[&values, &by_set], &[]);
        values = self.node("ReduceMin", &[&values, &axis], &[("keepdims", 0)]);
        values = self.node("ReduceMean", &[&values, &axis], &[]);
        let squares = self.node("Mul", &[weighted, weighted], &[]);
        let own = self.node("ReduceSum", &[&squares, &axis], &[]);
        values = self.node("Add", &[&values, &own], &[]);
        // Rounding can make it a little negative.
        values = self.node("Relu", &[&values], &[]);
        values = self.with_constant("Div", &values, &[], vec![novelty.limit]);
        self.node("Sqrt", &[&values], &[])
    }

    fn node(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, i64)]) -> String {
        let output = format!("{}_{}", operator.to_lowercase(), self.0.node.len());
        let attribute = |&(name, value): &(&str, i64)| AttributeProto {
            name: name.to_owned(),
            i: Some(value),
            kind: AttributeProto::INT,
            ..AttributeProto::default()
        };
        self.0.node.push(NodeProto {
            op_type: operator.to_owned(),
            input: inputs.iter().map(|&name| name.to_owned()).collect(),
            output: vec![output.clone()],
            attribute: attributes.iter().map(attribute).collect(),
            ..NodeProto::default()
        });
        output
    }

    fn with_constant(&mut self, operator: &str, input: &str, shape: &[usize], values: Vec<f32>) -> String {
        let constant = self.constant(shape, values);
        self.node(operator, &[input, &constant], &[])
    }

    fn constant(&mut self, shape: &[usize], float_data: Vec<f32>) -> String {
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.initializer(TensorProto { dims, data_type: FLOAT, float_data, ..TensorProto::default() })
    }

    fn integers(&mut self, int64_data: Vec<i64>) -> String {
        let dims = vec![int64_data.len() as i64];
        self.initializer(TensorProto { dims, data_type: INT64, int64_data, ..TensorProto::default() })
    }

    fn initializer(&mut self, tensor: TensorProto) -> String {
        let name = format!("constant_{}", self.0.initializer.len());
        self.0.initializer.push(TensorProto { name: name.clone(), ..tensor });
        name
    }

    fn output(&mut self, values: &str, name: &str, width: usize) {
        self.node("Identity", &[values], &[]);
        self.0.node.last_mut().expect("it was just added").output = vec![name.to_owned()];
        self.0.output.push(declared(name, width));
    }
}

/// Floats, with a row for each object.
fn declared(name: &str, width: usize) -> ValueInfoProto {
    let objects = DimensionProto { dim_param: Some("objects".to_owned()), dim_value: None };
    let dim = vec![objects, DimensionProto { dim_value: Some(width as i64), dim_param: None }];
    let tensor_type = Some(TensorTypeProto { elem_type: FLOAT, shape: Some(TensorShapeProto { dim }) });
    ValueInfoProto { name: name.to_owned(), r#type: Some(TypeProto { tensor_type, ..TypeProto::default() }) }
}
