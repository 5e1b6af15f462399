//! Each kernel's rate on one thread, as a share of the multiply-add peak measured in the same run.
//!
//! `cargo bench --bench kernels [-- ISA]`

use std::time::{Duration, Instant};

use lcembed::testing::seeded_values;
use lcembed_kernels::{
    Attention, Epilogue, Int16Isa, Int16Matrix, Isa, Matrix, MatrixMut, Order, PackedMatrix, Scratch, Split,
    spin_multiply_adds,
};

/// The best rate in GFLOPS over some rounds, as neighbours on a shared machine only ever slow a round down.
fn best_rate(mut work: impl FnMut() -> usize) -> f64 {
    let round = |_| {
        let (start, mut flops) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(2) {
            flops += work();
        }
        flops as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..100).map(round).fold(0.0, f64::max)
}

fn filled(name: &str, rows: usize, columns: usize) -> Scratch {
    let mut buffer = Scratch::new(rows * columns);
    buffer.copy_from_slice(&seeded_values(name, &[rows, columns]));
    buffer
}

/// With a `density`, only that share of the inputs is non-zero, and the rate counts the skipped work too.
fn product(isa: Isa, [rows, inputs, outputs]: [usize; 3], density: Option<f32>) -> f64 {
    // Several matrices in turn, as in a model: they do not stay in the L2 cache.
    let weights = filled("weights", outputs, inputs);
    let pack = |_| PackedMatrix::new(isa, Matrix::new(&weights, inputs), Order::OutputMajor, None);
    let matrices: Vec<_> = (0..(4 << 20) / weights.len() + 1).map(pack).collect();
    let (mut input, mut output) = (filled("input", rows, inputs), filled("output", rows, outputs));
    if let Some(density) = density {
        let threshold = (1.0 - 2.0 * density) / (inputs as f32).sqrt();
        input.iter_mut().for_each(|value| *value = (*value - threshold).max(0.0));
    }
    best_rate(|| {
        for packed in &matrices {
            let (input, output) = (Matrix::new(&input, inputs), MatrixMut::new(&mut output, outputs));
            match density {
                Some(_) => packed.add_sparse_product(input, output, Split::No),
                None => packed.multiply(input, output, Epilogue::Store, Split::No),
            }
        }
        2 * rows * inputs * outputs * matrices.len()
    })
}

/// The rate counts each multiply-add as that of floats.
fn int16_product(isa: Int16Isa, [rows, inputs, outputs]: [usize; 3]) -> f64 {
    let weights = filled("weights", outputs, inputs);
    let round = |_| Int16Matrix::new(isa, Matrix::new(&weights, inputs), None);
    let matrices: Vec<_> = (0..(4 << 20) / weights.len() + 1).map(round).collect();
    let (input, mut output) = (filled("input", rows, inputs), filled("output", rows, outputs));
    best_rate(|| {
        for matrix in &matrices {
            matrix.multiply(
                Matrix::new(&input, inputs),
                MatrixMut::new(&mut output, outputs),
                Epilogue::Store,
                Split::No,
            );
        }
        2 * rows * inputs * outputs * matrices.len()
    })
}

fn attention(isa: Isa, tokens: usize) -> f64 {
    const WIDTH: usize = 256;
    let sequences = 240_usize.div_ceil(tokens);
    let (joined, mut output) = (filled("qkv", sequences * tokens, 3 * WIDTH), filled("out", sequences * tokens, WIDTH));
    let [queries, keys, values] =
        [0, WIDTH, 2 * WIDTH].map(|at| Matrix::new(&joined, 3 * WIDTH).columns(at..at + WIDTH));
    let attention = Attention { sequences, heads: 4, scale: 1.0, queries, keys, values, biases: &[] };
    best_rate(|| {
        attention.apply(isa, MatrixMut::new(&mut output, WIDTH), Split::No);
        4 * sequences * tokens * tokens * WIDTH
    })
}

fn main() {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for isa in Isa::available().filter(|isa| wanted.as_deref().is_none_or(|name| name == isa.name())) {
        let peak = best_rate(|| spin_multiply_adds(isa, 100_000));
        println!("peak {} {peak:.1}", isa.name());
        let report =
            |name: String, rate: f64| println!("  {name:<40} {rate:>7.1} GFLOPS {:>5.0}%", 100.0 * rate / peak);
        for shape in [[240, 256, 256], [240, 256, 1024], [240, 1024, 256], [240, 768, 3072], [700, 2048, 512]] {
            report(format!("product {shape:?}"), product(isa, shape, None));
            for int16 in isa.int16() {
                report(format!("  in int16, on {}", int16.name()), int16_product(int16, shape));
            }
        }
        for density in [0.05, 0.2] {
            report(
                format!("product [240, 1024, 256], density {density}"),
                product(isa, [240, 1024, 256], Some(density)),
            );
        }
        for tokens in [5, 57, 200, 514] {
            report(format!("attention over {tokens} tokens"), attention(isa, tokens));
        }
    }
}
