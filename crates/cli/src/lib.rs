//! The `lcembed` command. This crate has no API for other programs: use `lcembed-pipeline`.

mod commands;
mod files;
mod flags;
mod logging;
mod progress;
mod signals;
mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser};
use lcembed_pipeline::ErrorKind;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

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
    Classes(commands::classes::Command),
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
    let mut root = Cli::command();
    let parsed = root.try_get_matches_from_mut(arguments).and_then(|matches| {
        terminal::spell_options_as_flags(&root, matches.subcommand_name().unwrap_or_default());
        Cli::from_arg_matches(&matches)
    });
    let cli = match parsed {
        Ok(cli) => cli,
        Err(usage) => {
            // With its output closed, there is nobody left to tell.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    logging::start(cli.quiet, cli.verbose);
    keep_freed_memory();
    // A decoder's panic on a damaged file is caught, and reported as an error.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !lcembed_pipeline::front_end::is_decoding() {
            report(panic);
        }
    }));
    let outcome = match cli.command {
        Command::Catalog(command) => commands::catalog::run(command),
        Command::Explore(command) => commands::explore::run(command),
        Command::Classes(command) => commands::classes::run(command),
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
    let of_system = error.downcast_ref::<std::io::Error>().map(|error| ErrorKind::Io(error.kind()));
    let kind = of_system.or(error.downcast_ref().map(lcembed_pipeline::Error::kind));
    kind == Some(ErrorKind::Io(std::io::ErrorKind::BrokenPipe))
}

/// glibc gives freed memory back to the system until it has seen a large block freed (see `M_MMAP_THRESHOLD` in
/// mallopt(3)). Each batch would then fault its pages in again, and each release would interrupt the other threads.
fn keep_freed_memory() {
    std::hint::black_box(Vec::<u8>::with_capacity(8 << 20));
}
