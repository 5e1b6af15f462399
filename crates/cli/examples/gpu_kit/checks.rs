//! Whether a GPU gives the right numbers.

use lcembed::testing::{Simulated, relative_error, with_cache};
use lcembed::{Device, Embedder, Model};
use lcembed_backend::{AdapterKind, Backend};
use lcembed_curves::SplitMix64;
use serde_json::{Value, json};

use crate::fixture::fixture;
use crate::golden::{self, TOLERANCE};
use crate::{Outcome, load};

/// A device that is not there is skipped, but one that is there and does not open has failed.
pub fn adapter(device: Device) -> Outcome<Value> {
    if let Err(cause) = lcembed_backend::adapters(device) {
        return Ok(json!({ "skipped": cause.to_string() }));
    }
    let backend = Backend::open(device)?;
    let adapter = backend.gpu().ok_or_else(|| format!("{device} is no GPU"))?.adapter();
    Ok(json!({ "adapter": adapter.to_string(), "software": adapter.kind == AdapterKind::Software }))
}

/// `name` is that of a file of goldens: `MODEL.seeded`, `MODEL.real`, or `FIXTURE.file` for the executor.
pub fn goldens(device: Device, name: &str, only_short: bool) -> Outcome<Value> {
    let (model, _) = name.split_once('.').ok_or("the name has no kind")?;
    let file = name.strip_suffix(".file").map(fixture);
    let embedder = match &file {
        Some((folder, path)) => {
            with_cache(Embedder::builder(model.parse()?), folder.path()).weights(path).device(device).build()?
        }
        None if name.ends_with(".real") => load(model.parse()?, device)?,
        None => golden::seeded(model, device),
    };
    let errors = golden::errors(&embedder, name, only_short);
    let (key, error) = errors.iter().max_by(|a, b| a.1.total_cmp(&b.1)).ok_or("there is no golden")?;
    Ok(json!({ "passed": *error <= TOLERANCE, "goldens": errors.len(), "largest_error": error, "at": key }))
}

/// Three rounds with the same lengths and other values, so that batches run plain, are recorded, and are replayed.
pub fn large_batch(device: Device, model: Model, curves: usize) -> Outcome<Value> {
    // Spread evenly in the logarithm up to 256, and one in fifty longer than the window.
    let mut random = SplitMix64::new(0);
    let length = |index: usize| match index % 50 {
        0 => model.window()[0] + 1 + random.below(100),
        _ => (1.0 + 7.0 * random.uniform()).exp2() as usize,
    };
    let lengths: Vec<usize> = (0..curves).map(length).collect();
    let (on_gpu, on_cpu) = (load(model, device)?, load(model, Device::Cpu)?);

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
        "passed": errors.iter().all(|&error| error <= TOLERANCE) && plain.min(recorded).min(replayed) > 0,
        "curves": curves,
        "largest_errors": errors,
        "batches": { "plain": plain, "recorded": recorded, "replayed": replayed },
    }))
}
