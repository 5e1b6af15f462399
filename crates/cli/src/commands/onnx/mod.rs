#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command) -> crate::Outcome {
    match command {}
}
