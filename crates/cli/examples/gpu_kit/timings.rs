//! Rates on simulated curves of 40 to 72 points, the lengths of the Stripe 82 RR Lyrae stars.

use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use lcembed::testing::{Simulated, write_seeded_weights};
use lcembed::{Device, Embedder, Model, Precision};
use parquet::arrow::ArrowWriter;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::{BOLT, Outcome, bolt_weights, carried, load};

const POINTS: RangeInclusive<usize> = 40..=72;
/// While one caller's batch is on the GPU, the others prepare theirs.
const CALLERS: usize = 4;
const CURVES_PER_CALL: usize = 16_384;
const WARM_ROUNDS: usize = 3;
/// The embeddings against which PyTorch's are checked.
const CHECKED_CURVES: usize = 200;
/// Where NVIDIA's and Mesa's drivers keep machine code.
const DRIVER_CACHES: [&str; 3] = ["CUDA_CACHE_PATH", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"];

fn simulate(model: Model, curves: usize) -> Vec<Simulated> {
    POINTS.cycle().zip(0..curves as u64).map(|(points, seed)| Simulated::new(model, &[points], seed)).collect()
}

fn embed_all(embedder: &Embedder, curves: &[Simulated]) -> Result<(), String> {
    let embed_share = |share: &[Simulated]| {
        share.chunks(CURVES_PER_CALL).try_for_each(|call| {
            let outcomes =
                embedder.embed_batch(call.iter().map(Simulated::curve)).map_err(|error| error.to_string())?;
            let failed = outcomes.iter().find(|outcome| outcome.embedding().is_none());
            failed.map_or(Ok(()), |outcome| Err(format!("a curve has the status {}", outcome.status())))
        })
    };
    std::thread::scope(|scope| {
        let shares = curves.chunks(curves.len().div_ceil(CALLERS));
        let callers: Vec<_> = shares.map(|share| scope.spawn(move || embed_share(share))).collect();
        callers.into_iter().try_for_each(|caller| caller.join().map_err(|_| "a caller panicked")?)
    })
}

/// From raw curves to embeddings on the host. The first round also compiles the kernels.
pub fn in_memory(device: Device, model: Model, precision: Precision, curves: usize) -> Outcome<Value> {
    let (embedder, simulated) = (load(model, device, precision)?, simulate(model, curves));
    let mut seconds = Vec::new();
    for _ in 0..=WARM_ROUNDS {
        let start = Instant::now();
        embed_all(&embedder, &simulated)?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    let best = seconds[1..].iter().copied().fold(f64::INFINITY, f64::min);
    Ok(json!({ "curves": curves, "curves_per_second": curves as f64 / best, "seconds": seconds }))
}

fn write_catalogue(curves: &[Simulated], path: &Path) -> Outcome<()> {
    let column = |of: fn(&Simulated) -> &Vec<f64>| -> ArrayRef {
        Arc::new(Float64Array::from(curves.iter().flat_map(of).copied().collect::<Vec<_>>()))
    };
    let ids: Vec<i64> = curves.iter().zip(0..).flat_map(|(curve, id)| vec![id; curve.time.len()]).collect();
    let table = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from(ids)) as ArrayRef),
        ("mjd", column(|curve| &curve.time)),
        ("mag", column(|curve| &curve.value)),
    ])?;
    let mut writer = ArrowWriter::try_new(std::fs::File::create(path)?, table.schema(), None)?;
    writer.write(&table)?;
    writer.close()?;
    Ok(())
}

/// Its standard output. Its errors go where this step's do.
fn output_of(command: &mut Command) -> Outcome<Vec<u8>> {
    let done = command.stderr(Stdio::inherit()).output()?;
    if done.status.success() { Ok(done.stdout) } else { Err(format!("it ended with {}", done.status).into()) }
}

/// Chronos-Bolt tiny from Parquet to Parquet, from start to exit: with the driver's cache empty, and then filled.
pub fn whole_command(device: Device, curves: usize) -> Outcome<Value> {
    let folder = tempfile::tempdir()?;
    let [input, cache] = ["curves.parquet", "cache"].map(|name| folder.path().join(name));
    std::fs::create_dir(&cache)?;
    write_catalogue(&simulate(BOLT.parse()?, curves), &input)?;
    let rate = |output: &str| -> Outcome<f64> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["lcembed", "embed", "-q", "--model", BOLT, "--device", &device.to_string()]).arg(&input);
        command.arg("--weights").arg(bolt_weights()).arg("-o").arg(folder.path().join(output));
        let start = Instant::now();
        output_of(command.envs(DRIVER_CACHES.map(|name| (name, &cache))))?;
        Ok(curves as f64 / start.elapsed().as_secs_f64())
    };
    let (cold, warm) = (rate("cold.parquet")?, rate("warm.parquet")?);
    Ok(json!({ "curves": curves, "curves_per_second": warm, "cold_curves_per_second": cold }))
}

/// Hands the same curves and weights to `torch_bolt.py`.
pub fn torch(model: Model, mode: &str, python: &Path, torch_device: &str, curves: usize) -> Outcome<Value> {
    if Command::new(python).arg("--version").output().is_err() {
        return Ok(json!({ "skipped": format!("{} was not found", python.display()) }));
    }
    let simulated = simulate(model, curves);
    let padded = |curve: &Simulated| {
        let gaps = std::iter::repeat_n(f32::NAN, POINTS.end() - curve.value.len());
        gaps.chain(curve.value.iter().map(|&value| value as f32)).collect::<Vec<_>>()
    };
    let values: Vec<f32> = simulated.iter().flat_map(padded).collect();
    let embedder = load(model, Device::Cpu, Precision::Float32)?;
    let outcomes = embedder.embed_batch(simulated.iter().take(CHECKED_CURVES).map(Simulated::curve))?;
    let embeddings = outcomes.iter().filter_map(lcembed::Outcome::embedding);
    let expected: Vec<f32> = embeddings.flat_map(|embedding| embedding.values()).copied().collect();

    let matrix = |values, width: usize| {
        let values: &[f32] = values;
        TensorView::new(Dtype::F32, vec![values.len() / width, width], bytemuck::cast_slice(values))
    };
    let tensors =
        [("values", matrix(&values, *POINTS.end())?), ("embeddings", matrix(&expected, embedder.model().dimension())?)];
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, safetensors::serialize(tensors, None)?)?;
    let seeded = (model.name() != BOLT).then(tempfile::NamedTempFile::new).transpose()?;
    seeded.iter().try_for_each(|seeded| write_seeded_weights(model, seeded))?;
    let weights = seeded.as_ref().map_or_else(bolt_weights, |seeded| seeded.path().to_owned());
    let mut command = Command::new(python);
    command.arg(carried("torch_bolt.py")).arg(weights).arg(file.path()).args([torch_device, mode]);
    command.envs(std::env::var_os("LCEMBED_HOST_LIBRARIES").map(|path| ("LD_LIBRARY_PATH", path)));
    Ok(serde_json::from_slice(&output_of(&mut command)?)?)
}
