//! Whether a GPU gives the right numbers.

use std::path::Path;
use std::process::Command;

use lcembed::testing::{Simulated, relative_error, with_cache};
use lcembed::{Device, DeviceError, Embedder, Model, Precision};
use lcembed_backend::{AdapterKind, Backend};
use lcembed_curves::SplitMix64;
use serde_json::{Value, json};

use crate::fixture::fixture;
use crate::golden::{self, TOLERANCE};
use crate::{Outcome, load};

const FLOAT16_TOLERANCE: f64 = 2e-3;

/// A device is skipped only if it is not there and was not named.
pub fn adapter(device: Device, is_named: bool) -> Outcome<Value> {
    let has_nvidia_card = Path::new("/dev/nvidiactl").exists();
    let backend = match Backend::open(device) {
        Err(cause @ DeviceError::Unavailable { is_absent: true, .. }) if !is_named && !has_nvidia_card => {
            return Ok(json!({ "skipped": cause.to_string() }));
        }
        opened => opened?,
    };
    let adapter = backend.gpu().ok_or_else(|| format!("{device} is no GPU"))?.adapter();
    let is_software = adapter.kind == AdapterKind::Software;
    if is_software && has_nvidia_card {
        return Err(format!("{device} finds only {adapter}, not the NVIDIA card; check VK_DRIVER_FILES").into());
    }
    Ok(json!({ "adapter": adapter.to_string(), "software": is_software }))
}

/// The kernels' own tests with one `tile`, under a tool of `compute-sanitizer` if one is named.
pub fn kernels(device: Device, tile: &str, tool: Option<&str>) -> Outcome<Value> {
    const SANITIZER: &str = "compute-sanitizer";
    let tests =
        std::env::var_os("LCEMBED_KERNEL_TESTS").ok_or("LCEMBED_KERNEL_TESTS is not set; start the script `run`")?;
    let mut command = Command::new(tool.map_or(&*tests, |_| SANITIZER.as_ref()));
    if let Some(tool) = tool {
        if Command::new(SANITIZER).arg("--version").output().is_err() {
            return Ok(json!({ "skipped": format!("{SANITIZER} was not found") }));
        }
        command.args(["--tool", tool, "--error-exitcode", "1"]).arg(&tests).args(["--skip", "a_grid_of_more_blocks"]);
    }
    let done = command.env("LCEMBED_TEST_DEVICES", device.to_string()).env("LCEMBED_TILE", tile).output()?;
    let printed = String::from_utf8_lossy(&done.stdout);
    let lines = printed.lines().filter(|line| !line.is_empty() && !line.ends_with("... ok"));
    Ok(json!({ "passed": done.status.success(), "output": Vec::from_iter(lines.take(40)) }))
}

/// `name` is that of a file of goldens: `MODEL.seeded`, `MODEL.real`, or `FIXTURE.file` for the executor.
pub fn goldens(device: Device, name: &str, only_short: bool) -> Outcome<Value> {
    let (model, _) = name.split_once('.').ok_or("the name has no kind")?;
    let file = name.strip_suffix(".file").map(fixture);
    let embedder = match &file {
        Some((folder, path)) => {
            with_cache(Embedder::builder(model.parse()?), folder.path()).weights(path).device(device).build()?
        }
        None if name.ends_with(".real") => load(model.parse()?, device, Precision::Float32)?,
        None => golden::seeded(model, device),
    };
    let errors = golden::errors(&embedder, name, only_short);
    let (key, error) = errors.iter().max_by(|a, b| a.1.total_cmp(&b.1)).ok_or("there is no golden")?;
    Ok(json!({ "passed": *error <= TOLERANCE, "goldens": errors.len(), "largest_error": error, "at": key }))
}

/// Three rounds with the same lengths and other values, so that batches run plain, are recorded, and are replayed.
pub fn large_batch(device: Device, model: Model, precision: Precision, curves: usize) -> Outcome<Value> {
    // Spread evenly in the logarithm up to 256, and one in fifty longer than the window.
    let mut random = SplitMix64::new(0);
    let length = |index: usize| match index % 50 {
        0 => model.window()[0] + 1 + random.below(100),
        _ => (1.0 + 7.0 * random.uniform()).exp2() as usize,
    };
    let lengths: Vec<usize> = (0..curves).map(length).collect();
    let (on_gpu, on_cpu) = (load(model, device, precision)?, load(model, Device::Cpu, Precision::Float32)?);
    let tolerance = if precision == Precision::Float16 { FLOAT16_TOLERANCE } else { TOLERANCE };

    let mut errors = Vec::new();
    for round in 0..3 {
        let simulate = |(&length, seed)| Simulated::new(model, &[length], seed);
        let simulated: Vec<Simulated> = lengths.iter().zip(round << 32..).map(simulate).collect();
        let [found, expected] = [&on_gpu, &on_cpu].map(|on| on.embed_batch(simulated.iter().map(Simulated::curve)));
        let error = |(found, expected): (lcembed::Outcome, lcembed::Outcome)| {
            let both = found.embedding().zip(expected.embedding());
            both.map_or(f64::INFINITY, |(found, expected)| relative_error(found.values(), expected.values()))
        };
        errors.push(found?.into_iter().zip(expected?).map(error).fold(0.0, f64::max));
    }
    let counts = Backend::open(device)?.gpu().ok_or("the device is no GPU")?.install(|queue| queue.counts())?;
    let (plain, recorded, replayed) =
        (counts.launches - counts.replays, counts.recordings, counts.replays - counts.recordings);
    Ok(json!({
        "passed": errors.iter().all(|&error| error <= tolerance) && plain.min(recorded).min(replayed) > 0,
        "curves": curves,
        "largest_errors": errors,
        "batches": { "plain": plain, "recorded": recorded, "replayed": replayed },
    }))
}
