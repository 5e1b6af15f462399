use std::path::PathBuf;

use lcembed::verification::verify;
use lcembed::{Device, Embedder, Error, Model};

use crate::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// A name from `lcembed models`
    model: Model,
    /// A safetensors or ONNX file, or a folder that holds one
    #[arg(long, value_name = "FILE|DIR")]
    weights: Option<PathBuf>,
    /// The devices to try, which must then all work [default: all that are compiled in and present]
    #[arg(long, value_delimiter = ',')]
    device: Vec<Device>,
    /// The most threads to keep busy
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

pub fn run(args: Args) -> crate::Outcome {
    let mut options = Embedder::builder(args.model);
    if let Some(path) = &args.weights {
        options = options.weights(path);
    }
    let devices = if args.device.is_empty() { lcembed_backend::Backend::compiled() } else { args.device.clone() };
    let report = verify(&options, &devices, args.threads)?;

    let (model, reference) = (args.model, report.reference);
    print(&format!("{model}: the largest relative L2 error on probe curves, against the {reference} on flex"))?;
    let poolings: String = report.poolings.iter().map(|pooling| format!("{pooling:>10}")).collect();
    print(&format!("{:<18}{:<9}{poolings}{:>10}", "path", "device", "limit"))?;
    let (mut compared, mut failed) = (0, 0);
    for path in &report.paths {
        let outcome = match &path.errors {
            Ok(errors) => {
                let within = errors.iter().all(|&error| error <= path.tolerance);
                (compared, failed) = (compared + 1, failed + usize::from(!within));
                let errors: String = errors.iter().map(|error| format!("{error:>10.1e}")).collect();
                format!("{errors}{:>10.0e}  {}", path.tolerance, if within { "ok" } else { "FAILED" })
            }
            Err(error @ Error::Device(_)) if args.device.is_empty() => format!("  not available: {error}"),
            Err(error) => {
                failed += 1;
                format!("  FAILED: {error}")
            }
        };
        print(&format!("{:<18}{:<9}{outcome}", path.engine, path.device))?;
    }
    match (compared, failed) {
        (0, 0) => Err("there is nothing to compare with the reference; name another --device".into()),
        (_, 0) => Ok(()),
        _ => {
            Err(format!("{failed} of {} paths failed; avoid their devices, and report this table", report.paths.len())
                .into())
        }
    }
}
