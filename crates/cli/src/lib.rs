//! The `lcembed` command. This crate has no API for other programs: use the `lcembed` library.

mod commands;
mod files;
mod logging;
mod progress;
mod signals;
mod terminal;

use std::ffi::OsString;

use clap::Parser;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Embed astronomical light curves with pretrained transformers.
#[derive(Parser)]
#[command(name = "lcembed", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print errors only
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Say what was chosen and why; twice for debugging
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Catalog(commands::catalog::Command),
    #[command(flatten)]
    Explore(commands::explore::Command),
    #[command(flatten)]
    Models(commands::models::Command),
    /// List the backends, the GPUs and their drivers, the instruction set and the threads
    Devices,
    /// Inspect or run any ONNX file
    #[command(subcommand)]
    Onnx(commands::onnx::Command),
}

/// Runs the command line and returns the exit status: 1 for a failure, 2 for wrong arguments.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            // With its output closed, there is nobody left to tell.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    logging::start(cli.quiet, cli.verbose);
    // A decoder's panic on a damaged file is caught, and reported as an error.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !lcembed_catalog::is_decoding() {
            report(panic);
        }
    }));
    let outcome = match cli.command {
        Command::Catalog(command) => commands::catalog::run(command),
        Command::Explore(command) => commands::explore::run(command),
        Command::Models(command) => commands::models::run(command),
        Command::Devices => commands::devices::run(),
        Command::Onnx(command) => commands::onnx::run(command),
    };
    match outcome {
        Ok(()) => 0,
        Err(error) if is_closed_pipe(error.as_ref()) => 0,
        Err(error) => {
            logging::report(error.as_ref());
            1
        }
    }
}

/// `lcembed models | head` is no failure.
fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
