use std::path::PathBuf;

use lcembed::{Device, Embedder, Model};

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
    /// Maximum number of threads
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

pub fn run(args: Args) -> crate::Outcome {
    let mut options = Embedder::builder(args.model).threads(args.threads.unwrap_or(0));
    if let Some(path) = &args.weights {
        options = options.weights(path);
    }
    let report = options.verify(&args.device)?;

    let (model, reference) = (args.model, report.reference);
    print(&format!("{model}: the largest relative L2 error on probe curves, against the {reference} on flex"))?;
    let poolings: String = report.poolings.iter().map(|pooling| format!("{pooling:>10}")).collect();
    print(&format!("{:<18}{:<9}{poolings}{:>10}", "path", "device", "limit"))?;
    for path in &report.paths {
        let outcome = match &path.errors {
            Ok(errors) => {
                let errors: String = errors.iter().map(|error| format!("{error:>10.1e}")).collect();
                format!("{errors}{:>10.0e}  {}", path.tolerance, if path.failed { "FAILED" } else { "ok" })
            }
            Err(error) => format!("  {}: {error}", if path.failed { "FAILED" } else { "not available" }),
        };
        print(&format!("{:<18}{:<9}{outcome}", path.engine, path.device))?;
    }
    match report.paths.iter().filter(|path| path.failed).count() {
        _ if report.passed() => Ok(()),
        0 => Err("there is nothing to compare with the reference; name another --device".into()),
        failed => {
            Err(format!("{failed} of {} paths failed; avoid their devices, and report this table", report.paths.len())
                .into())
        }
    }
}
