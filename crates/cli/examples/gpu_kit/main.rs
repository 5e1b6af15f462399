//! The GPU kit's one executable: checks, timings and the `lcembed` command. `scripts/build-gpu-kit` packs it.
//!
//! Each step is a process of its own, so a crash or a hang in a driver costs only that step.

mod checks;
#[path = "../../../../tests/goldens/fixture.rs"]
mod fixture;
#[allow(dead_code)]
#[path = "../../../../tests/goldens/golden.rs"]
mod golden;
mod plan;
mod report;
mod timings;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use lcembed::testing::build_seeded;
use lcembed::{Device, Embedder, Model, Precision};
use safetensors::SafeTensors;
use serde_json::Value;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The model whose published weights the kit carries. The others get seeded ones.
const BOLT: &str = "chronos-bolt-tiny";
const BOLT_BASE: &str = "chronos-bolt-base";

/// Check and time lcembed on this machine's GPUs.
#[derive(Parser)]
#[command(name = "run", bin_name = "run", args_conflicts_with_subcommands = true)]
struct Kit {
    #[command(flatten)]
    options: plan::Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the lcembed command
    #[command(disable_help_flag = true)]
    Lcembed {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Copy the tensors of Chronos-Bolt's encoder
    #[command(hide = true)]
    KeepEncoder { from: PathBuf, to: PathBuf },
    #[command(flatten)]
    Step(Step),
}

/// Each prints its findings as JSON, with `"passed": false` if they are wrong.
#[derive(clap::Subcommand)]
enum Step {
    #[command(hide = true)]
    Adapter {
        device: Device,
        #[arg(action = clap::ArgAction::Set)]
        is_named: bool,
    },
    #[command(hide = true)]
    Kernels { device: Device, tile: String, sanitizer_tool: Option<String> },
    #[command(hide = true)]
    Goldens {
        device: Device,
        name: String,
        #[arg(action = clap::ArgAction::Set)]
        only_short: bool,
    },
    #[command(hide = true)]
    LargeBatch { device: Device, model: Model, precision: Precision, curves: usize },
    #[command(hide = true)]
    InMemory { device: Device, model: Model, precision: Precision, curves: usize },
    #[command(hide = true)]
    WholeCommand { device: Device, curves: usize },
    #[command(hide = true)]
    Torch { model: Model, mode: String, python: PathBuf, torch_device: String, curves: usize },
}

impl Step {
    fn run(self) -> Outcome<Value> {
        match self {
            Self::Adapter { device, is_named } => checks::adapter(device, is_named),
            Self::Kernels { device, tile, sanitizer_tool } => checks::kernels(device, &tile, sanitizer_tool.as_deref()),
            Self::Goldens { device, name, only_short } => checks::goldens(device, &name, only_short),
            Self::LargeBatch { device, model, precision, curves } => {
                checks::large_batch(device, model, precision, curves)
            }
            Self::InMemory { device, model, precision, curves } => timings::in_memory(device, model, precision, curves),
            Self::WholeCommand { device, curves } => timings::whole_command(device, curves),
            Self::Torch { model, mode, python, torch_device, curves } => {
                timings::torch(model, &mode, &python, &torch_device, curves)
            }
        }
    }
}

/// A file of the kit's folder, which its script names.
fn carried(file: &str) -> PathBuf {
    Path::new(&std::env::var_os("LCEMBED_KIT").unwrap_or_default()).join(file)
}

fn bolt_weights() -> PathBuf {
    carried(&format!("{BOLT}.safetensors"))
}

fn load(model: Model, device: Device, precision: Precision) -> Result<Embedder, lcembed::Error> {
    let builder = Embedder::builder(model).device(device).precision(precision);
    if model.name() == BOLT { builder.weights(bolt_weights()).build() } else { build_seeded(builder) }
}

fn keep_encoder(from: &Path, to: &Path) -> Outcome<()> {
    let bytes = std::fs::read(from)?;
    let mut tensors = SafeTensors::deserialize(&bytes)?.tensors();
    tensors.retain(|(name, _)| !name.starts_with("decoder.") && !name.starts_with("output_patch_embedding."));
    Ok(std::fs::write(to, safetensors::serialize(tensors, None)?)?)
}

fn run(kit: Kit) -> Outcome<ExitCode> {
    match kit.command {
        None => return plan::run(&kit.options),
        Some(Command::Lcembed { arguments }) => {
            return Ok(lcembed_cli::run(["lcembed".into()].into_iter().chain(arguments)).into());
        }
        Some(Command::KeepEncoder { from, to }) => keep_encoder(&from, &to)?,
        Some(Command::Step(step)) => println!("{}", step.run()?),
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Kit::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
