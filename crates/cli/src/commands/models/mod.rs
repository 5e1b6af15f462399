//! The subcommands about models and their weights.

mod list;
mod verify;

use std::io::Write;

use lcembed::Model;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the models, with their inputs, size, licence and paper
    Models,
    /// Download weights into the Hugging Face cache, and print their paths
    Fetch {
        /// Names from `lcembed models`
        #[arg(required = true, value_name = "MODEL")]
        models: Vec<Model>,
    },
    /// Run probe curves through every path and device, and print the errors
    Verify(verify::Args),
}

pub fn run(command: Command) -> crate::Outcome {
    match command {
        Command::Models => list::run(),
        Command::Fetch { models } => {
            models.into_iter().try_for_each(|model| Ok(writeln!(std::io::stdout(), "{}", model.fetch()?.display())?))
        }
        Command::Verify(args) => verify::run(args),
    }
}
