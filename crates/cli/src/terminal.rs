//! Text for a person at a shell, who gives options as flags.

use std::collections::HashMap;
use std::io::{self, Write};

use lcembed_common::options::{OptionName, set_spelling};

use crate::flags::ID_COLUMN;

/// From now on, messages name options by their flags. `running` is the name of the subcommand.
pub fn spell_options_as_flags(root: &clap::Command, running: &str) {
    let (mut flags, mut commands) = (HashMap::new(), vec![root]);
    while let Some(command) = commands.pop() {
        let long = |argument: &clap::Arg| Some((argument.get_id().to_string(), argument.get_long()?.to_owned()));
        flags.extend(command.get_arguments().filter_map(long));
        commands.extend(command.get_subcommands());
    }
    if root
        .find_subcommand(running)
        .is_some_and(|command| command.get_arguments().any(|flag| flag.get_id() == ID_COLUMN))
    {
        flags.insert("id".to_owned(), flags[ID_COLUMN].clone());
    }
    set_spelling(Box::new(move |keyword, value| match (flags.get(keyword), value) {
        (Some(flag), Some(value)) => format!("--{flag} {value}"),
        (Some(flag), None) => format!("--{flag}"),
        // What only looks like an option is the user's own text, and stays.
        (None, Some(value)) => OptionName(keyword).with(value),
        (None, None) => OptionName(keyword).to_string(),
    }));
}

/// Prints a line. A reader that has gone away is no failure, and leaves the exit status as it would have been.
pub fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
