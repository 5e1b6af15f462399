use std::io::Write;
use std::path::PathBuf;

use lcembed::verification::verify;
use lcembed::{Device, Embedder, Error, Model};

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

    let mut out = std::io::stdout().lock();
    writeln!(
        out,
        "{}: the largest relative L2 error on probe curves, against the {} on flex",
        args.model, report.reference
    )?;
    let poolings: String = report.poolings.iter().map(|pooling| format!("{pooling:>10}")).collect();
    writeln!(out, "{:<18}{:<9}{poolings}{:>10}", "path", "device", "limit")?;
    let (mut compared, mut failed) = (0, 0);
    for path in &report.paths {
        write!(out, "{:<18}{:<9}", path.engine, path.device)?;
        match &path.errors {
            Ok(errors) => {
                let within = errors.iter().all(|&error| error <= path.tolerance);
                let errors: String = errors.iter().map(|error| format!("{error:>10.1e}")).collect();
                writeln!(out, "{errors}{:>10.0e}  {}", path.tolerance, if within { "ok" } else { "FAILED" })?;
                (compared, failed) = (compared + 1, failed + usize::from(!within));
            }
            Err(error @ Error::Device(_)) if args.device.is_empty() => writeln!(out, "  not available: {error}")?,
            Err(error) => {
                writeln!(out, "  FAILED: {error}")?;
                failed += 1;
            }
        }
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
