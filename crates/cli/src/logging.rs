//! What reaches standard error. Summaries are `info`, `-v` adds `debug`, and `-vv` adds `trace`.

use std::io::Write;

use lcembed_common::text::printable;
use log::{Level, LevelFilter};

pub fn start(quiet: bool, verbose: u8) {
    let ours = match (quiet, verbose) {
        (true, _) => LevelFilter::Error,
        (false, 0) => LevelFilter::Info,
        (false, 1) => LevelFilter::Debug,
        (false, _) => LevelFilter::Trace,
    };
    // Other crates stay silent unless RUST_LOG names them: users cannot act on a backend's chatter.
    let mut logger = env_logger::Builder::new();
    logger.filter_level(LevelFilter::Off).filter_module("lcembed", ours);
    if !quiet {
        logger.parse_env("RUST_LOG");
    }
    logger.format(|out, record| {
        if !record.target().starts_with("lcembed") {
            return writeln!(out, "[{} {}] {}", record.level(), record.target(), record.args());
        }
        let text = printable_lines(record.args());
        match record.level() {
            Level::Error => writeln!(out, "error: {text}"),
            Level::Warn => writeln!(out, "warning: {text}"),
            _ => writeln!(out, "{text}"),
        }
    });
    if ours < LevelFilter::Trace && std::env::var_os("RUST_LOG").is_none() {
        lcembed_backend::gpu::mute_drivers();
    }
    // A host process that runs the command twice keeps the first logger.
    let _ = logger.try_init();
}

/// A message may hold the name of a file, which must not steer the terminal.
fn printable_lines(message: impl std::fmt::Display) -> String {
    Vec::from_iter(message.to_string().split('\n').map(printable)).join("\n")
}

/// Prints a failure whatever the log filter says.
pub fn report(error: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "error: {}", printable_lines(error));
}
