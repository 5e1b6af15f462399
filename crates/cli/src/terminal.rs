//! Text for a person at a shell: options are spelt as flags.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::LazyLock;

use clap::CommandFactory;
use lcembed_curves::options::{self, OptionName};

/// The long flag of every option of any subcommand, by its keyword.
static FLAGS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let (root, mut flags) = (crate::Cli::command(), HashMap::new());
    let mut commands = vec![&root];
    while let Some(command) = commands.pop() {
        for argument in command.get_arguments() {
            flags.extend(argument.get_long().map(|flag| (argument.get_id().to_string(), flag.to_owned())));
        }
        commands.extend(command.get_subcommands());
    }
    flags
});

/// `text`, with the options that it names as flags. What only looks like an option is the user's own text, and stays.
pub fn spelled(text: &str) -> String {
    options::spell(text, |keyword, value| match (FLAGS.get(keyword), value) {
        (Some(flag), Some(value)) => format!("--{flag} {value}"),
        (Some(flag), None) => format!("--{flag}"),
        (None, Some(value)) => OptionName(keyword).with(value),
        (None, None) => OptionName(keyword).to_string(),
    })
}

/// Prints a line. A reader that has gone away is no failure, and leaves the exit status as it would have been.
pub fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", spelled(text)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
