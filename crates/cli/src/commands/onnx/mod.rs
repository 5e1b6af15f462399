mod inspect;
mod run;

use std::path::PathBuf;

use lcembed_onnx::{Device, Options};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a file's signature, its operators, what is unsupported, and where each node runs
    Inspect(inspect::Arguments),
    /// Run a file on .npy inputs, and write one .npy file per output
    Run(run::Arguments),
}

#[derive(clap::Args)]
struct ModelArguments {
    /// The ONNX file
    file: PathBuf,
    /// auto, cpu, flex, ndarray, wgpu[:N] or cuda[:N]
    #[arg(long, default_value = "auto")]
    device: Device,
    /// The largest model to accept [default: 16 GiB]
    #[arg(long, value_name = "BYTES", help_heading = "Limits")]
    max_weights_bytes: Option<u64>,
    /// The most that a run's intermediate tensors may take [default: 8 GiB]
    #[arg(long, value_name = "BYTES", help_heading = "Limits")]
    max_working_bytes: Option<u64>,
    /// The most loop iterations in one run, all loops together [default: 1000000]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_iterations: Option<u64>,
}

impl ModelArguments {
    fn options(&self) -> Options {
        let mut options = Options::default().device(self.device);
        if let Some(bytes) = self.max_weights_bytes {
            options = options.max_weights_bytes(bytes);
        }
        if let Some(bytes) = self.max_working_bytes {
            options = options.max_working_bytes(bytes);
        }
        if let Some(iterations) = self.max_iterations {
            options = options.max_iterations(iterations);
        }
        options
    }
}

pub fn run(command: Command) -> crate::Outcome {
    match command {
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
    }
}

/// Parses `NAME=VALUE`.
fn named<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}
