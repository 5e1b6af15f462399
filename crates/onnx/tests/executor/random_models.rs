//! Seeded hostile models: none may panic, hang or take much memory, and where one runs, the devices must agree.
//! `LCEMBED_ROUNDS` sets the number of each kind.

use lcembed_onnx::loader::proto::AttributeProto;
use lcembed_onnx::{Array, DType, Device, Error, OnnxRuntime, Options};
use prost::Message;

use crate::models::*;

/// Each operator with its most inputs and its attributes.
const OPERATORS: &str = "Abs 1; Neg 1; Sign 1; Sqrt 1; Exp 1; Erf 1; Round 1; IsNaN 1; IsInf 1 detect_negative; Add 2; \
    Sub 2; Mul 2; Div 2; Pow 2; Mod 2 fmod; Min 3; Max 3; Mean 3; Clip 3; Equal 2; Less 2; Not 1; And 2; Xor 2; Where 3; \
    Cast 1 to; CastLike 2; Dropout 3; Relu 1; PRelu 2; Elu 1; HardSwish 1; Softplus 1; Gelu 1; Softmax 1 axis; \
    LogSoftmax 1 axis; ConstantOfShape 1; Range 3; Shape 1 start end; Size 1; Reshape 2 allowzero; Flatten 1 axis; \
    Squeeze 2; Unsqueeze 2; Transpose 1 perm; Concat 3 axis; Expand 2; Tile 2; Slice 5; Split 2 axis; Pad 4 mode; \
    Trilu 2 upper; Gather 2 axis; GatherElements 2 axis; GatherND 2 batch_dims; ScatterND 3; OneHot 3 axis; \
    TopK 2 axis largest; ArgMax 1 axis select_last_index; NonZero 1; ReduceSum 2 keepdims; ReduceMean 2; ReduceMax 2; \
    ReduceProd 2; ReduceL2 2; GlobalMaxPool 1; CumSum 2 exclusive reverse; LayerNormalization 3 axis; \
    RMSNormalization 2 axis; BatchNormalization 5; InstanceNormalization 3; GroupNormalization 3 num_groups; \
    LpNormalization 1 axis; MatMul 2; Gemm 3 transA transB; Einsum 2 equation; Conv 3 group pads strides dilations; \
    MaxPool 1 kernel_shape pads strides ceil_mode; AveragePool 1 kernel_shape pads ceil_mode count_include_pad; \
    RNN 6 layout; GRU 6 hidden_size; LSTM 8; Attention 7 is_causal q_num_heads kv_num_heads left_window_size; \
    RotaryEmbedding 4 num_heads interleaved rotary_embedding_dim; ai.onnx.ml.Normalizer 1; \
    ai.onnx.ml.Scaler 1 offset scale; ai.onnx.ml.LinearClassifier 1 coefficients classlabels_ints; \
    ConvTranspose 3 group pads strides dilations output_padding output_shape; ScatterElements 3 axis reduction; \
    Resize 4 axes; DFT 3 inverse onesided; ReduceLogSumExp 2; Hardmax 1 axis; Compress 2 axis; \
    DepthToSpace 1 blocksize; SpaceToDepth 1 blocksize; QuantizeLinear 3 axis block_size; DynamicQuantizeLinear 1; \
    DequantizeLinear 3 axis block_size; MatMulInteger 4; ConvInteger 4 pads; ai.onnx.ml.ArrayFeatureExtractor 2; \
    ai.onnx.ml.Imputer 1 imputed_value_floats; ai.onnx.ml.OneHotEncoder 1 cats_int64s zeros; \
    ai.onnx.ml.FeatureVectorizer 2 inputdimensions; \
    ai.onnx.ml.SVMRegressor 1 n_supports support_vectors coefficients rho";

fn rounds() -> u64 {
    std::env::var("LCEMBED_ROUNDS").map_or(4000, |rounds| rounds.parse().unwrap())
}

fn integer(random: &mut Random) -> i64 {
    match random.below(12) {
        0 => random.pick(&[i64::MIN, i64::MAX, 1 << 31, -(1 << 33), 1 << 19, 1000]),
        _ => random.pick(&[-2, -1, 0, 0, 1, 1, 1, 2, 3]),
    }
}

fn random_attribute(random: &mut Random, name: &str) -> AttributeProto {
    let length = 1 + random.below(3);
    match name {
        "to" => int(name, 1 + random.below(16) as i64),
        "mode" => text(name, random.pick(&["constant", "edge", "wrap", "reflect"])),
        "equation" => {
            text(name, random.pick(&["ij,jk", "...i,...i->...", "ii->i", "i...j,j->...", "ab,cd->da", "i,i->ii"]))
        }
        "reduction" => text(name, random.pick(&["none", "add", "max"])),
        "offset" | "scale" | "coefficients" | "imputed_value_floats" | "support_vectors" | "rho" => {
            floats(name, random.floats(&[length]))
        }
        "perm" | "pads" | "strides" | "dilations" | "kernel_shape" | "classlabels_ints" | "axes" | "output_padding"
        | "output_shape" | "cats_int64s" | "inputdimensions" => {
            ints(name, &Vec::from_iter((0..length).map(|_| integer(random))))
        }
        _ => int(name, integer(random)),
    }
}

/// One to three nodes, whose operands are inputs, constants, or earlier results.
fn random_graph(random: &mut Random) -> Sketch {
    let (mut sketch, operators) = (Sketch::default(), Vec::from_iter(OPERATORS.split(';')));
    let (usual_size, usual_rank) = (random.pick(&[1, 2, 2, 3, 4]), random.below(5));
    let usual_type = random.pick(&[FLOAT, FLOAT, FLOAT, FLOAT, INT64, BOOL, 3, 6, 10, 11]);
    let nodes = random.pick(&[1, 1, 2, 3]);
    for node in 0..nodes {
        let words = Vec::from_iter(random.pick(&operators).split_whitespace());
        let (mut line, most) = (format!("y{node} = {}", words[0]), words[1].parse::<usize>().unwrap());
        for operand in 0..most.min(1 + random.below(2 * most)) {
            let name = format!("v{node}{operand}");
            let rank = if random.below(3) == 0 { random.below(5) } else { usual_rank };
            let shape = Vec::from_iter((0..rank).map(|_| match random.below(16) {
                odd @ 0..4 => odd,
                _ => usual_size,
            }));
            match random.below(6) {
                0..3 if node > 0 => {
                    line += &format!(" y{}", random.below(node));
                    continue;
                }
                0..2 if operand > 0 => {
                    let length = random.pick(&[1, 1, 2, usual_rank, 2 * usual_rank]);
                    sketch = sketch.integers(&name, &Vec::from_iter((0..length).map(|_| integer(random))));
                }
                3 if usual_type == FLOAT => sketch = sketch.weight(&name, &shape),
                kind => {
                    let dims = Vec::from_iter(shape.iter().map(usize::to_string)).join(" ");
                    sketch = sketch.input(&name, if kind == 4 && operand > 0 { INT64 } else { usual_type }, &dims);
                }
            }
            line += &format!(" {name}");
        }
        let given = Vec::from_iter(words[2..].iter().filter(|_| random.below(3) > 0));
        let attributes = given.into_iter().map(|name| random_attribute(random, name));
        sketch = sketch.node(&line, Vec::from_iter(attributes));
    }
    sketch.outputs(&format!("y{}", nodes - 1))
}

fn random_inputs(model: &OnnxRuntime, random: &mut Random) -> Option<Vec<Array>> {
    let arrays = model.inputs().iter().map(|input| {
        let shape = Vec::from_iter(input.shape()?.iter().map(|dim| dim.unwrap_or(3).min(8)));
        let values = random.floats(shape.get(..5).unwrap_or(&shape)).into_iter();
        Some(match input.dtype()? {
            DType::F32 | DType::F16 | DType::BF16 => Array::from_f32(shape, values.collect()),
            DType::F64 => Array::from_f64(shape, values.map(f64::from).collect()),
            DType::Bool => Array::from_bool(shape, values.map(|value| value > 0.0).collect()),
            _ => Array::from_i64(shape, values.map(|value| (value * 2.5) as i64).collect()),
        })
    });
    arrays.collect()
}

/// The outputs, or why the model does not load or run.
fn try_model(bytes: &[u8], device: Device, seed: u64) -> Result<Vec<Array>, String> {
    let options = Options::default().device(device).max_working_bytes(1 << 20).max_iterations(1000);
    let model = load_bytes(bytes, &options).map_err(|error| error.to_string())?;
    let arrays = random_inputs(&model, &mut Random(seed)).ok_or("an input has no shape or type")?;
    let inputs = Vec::from_iter(model.inputs().iter().map(|input| input.name()).zip(&arrays));
    // A panic in a run is caught, and comes back as a failure of the device.
    model.run(&inputs).map_err(|error| {
        assert!(!matches!(error, Error::Device { .. }), "seed {seed}: {error}");
        error.to_string()
    })
}

/// Runs the model of each seed on both devices, and gives the share that ran.
fn try_models(model: impl Fn(&mut Random) -> Vec<u8> + Sync, compares_values: bool) -> f64 {
    let try_seed = |&seed: &u64| {
        let bytes = model(&mut Random(seed));
        let (tuned, plain) = match (try_model(&bytes, Device::Auto, seed), try_model(&bytes, Device::Flex, seed)) {
            (Ok(tuned), Ok(plain)) => (tuned, plain),
            (Err(_), Err(_)) => return false,
            (Err(refusal), Ok(_)) => panic!("seed {seed}: only the tuned device refuses it: {refusal}"),
            (Ok(_), Err(refusal)) => panic!("seed {seed}: only the plain device refuses it: {refusal}"),
        };
        assert_eq!(tuned.len(), plain.len(), "seed {seed}");
        for (tuned, plain) in tuned.iter().zip(&plain) {
            assert_eq!((tuned.shape(), tuned.dtype()), (plain.shape(), plain.dtype()), "seed {seed}");
            let pairs = tuned.as_f32().unwrap_or_default().iter().zip(plain.as_f32().unwrap_or_default());
            for (a, b) in pairs.filter(|_| compares_values) {
                let agree = a == b || (a - b).abs() <= 2e-3 * (1.0 + b.abs()) || a.is_nan() && b.is_nan();
                assert!(agree, "seed {seed}: {a} on the tuned device, {b} on the plain one");
            }
        }
        true
    };
    // Inside a pool, no model starts threads of its own.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let ran = pool.install(|| (0..rounds()).filter(try_seed).count());
    if let Ok(status) = std::fs::read_to_string("/proc/self/status") {
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        assert!(peak.trim().parse::<u64>().unwrap() < 1 << 20, "the tests peaked at {peak} kB");
    }
    ran as f64 / rounds() as f64
}

#[test]
fn random_graphs_run_alike_or_are_refused() {
    let share = try_models(|random| random_graph(random).model().encode_to_vec(), true);
    assert!(share > 0.15, "only {share} of the graphs ran");
}

#[test]
fn damaged_files_run_or_are_refused() {
    let files = [dense_layer(), transformer_block(), adding_loop(Some(3))].map(|sketch| sketch.model().encode_to_vec());
    let damaged = |random: &mut Random| {
        let mut bytes = files[random.below(files.len())].clone();
        for _ in 0..=random.below(3) {
            let at = random.below(bytes.len());
            match random.below(8) {
                0 => drop(bytes.remove(at)),
                1 => bytes.insert(at, random.below(256) as u8),
                2 => bytes[at] = bytes[random.below(bytes.len())],
                3 => bytes[at] = random.pick(&[0, 1, 0x7f, 0xff]),
                _ => bytes[at] ^= 1 << random.below(8),
            }
        }
        bytes
    };
    let share = try_models(damaged, false);
    assert!((0.03..0.9).contains(&share), "{share} of the files ran");
}
