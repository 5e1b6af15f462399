//! The subcommands that read catalogues: `embed`, `inspect` and `status`.

pub mod embed;
mod inspect;
mod status;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Embed every light curve in some files, folders or URLs
    Embed(Box<embed::Arguments>),
    /// Show what is recognised and kept in the input, without running a model; or describe a table of embeddings
    Inspect(Box<inspect::Arguments>),
    /// Show which parts of an output folder are missing; fails unless none is
    Status(status::Arguments),
}

pub fn run(command: Command) -> crate::Outcome {
    match command {
        Command::Embed(arguments) => embed::run(*arguments),
        Command::Inspect(arguments) => inspect::run(*arguments),
        Command::Status(arguments) => status::run(&arguments),
    }
}
