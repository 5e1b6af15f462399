//! The options of a job as flags. Each subcommand takes a selection, and passes on only those that were typed.

use std::marker::PhantomData;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use lcembed_pipeline::Options;
use lcembed_pipeline::front_end::JobSpec;

/// The id of the flag for the column of ids, where `--id` names an object.
pub const ID_COLUMN: &str = "id_column";

/// Which of the job's flags a subcommand takes.
pub trait Selection {
    fn select(flag: Arg) -> Option<Arg>;
}

pub struct Flags<S>(pub Options, PhantomData<S>);

/// Every flag.
pub struct Embedding;
/// Those that need no model.
pub struct Reading;
/// Those that say where other curves differ from a table's own.
pub struct Columns;
/// The same, with those for embedding them.
pub struct Querying;

/// Every flag but those that a classifier's recipe settles.
pub struct Classifying;

impl Selection for Classifying {
    fn select(flag: Arg) -> Option<Arg> {
        const SETTLED: [&str; 8] = ["model", "pooling", "reduction", "precision", "view", "features", "wide", "dtype"];
        (!SETTLED.contains(&flag.get_id().as_str())).then_some(flag)
    }
}

impl Selection for Embedding {
    fn select(flag: Arg) -> Option<Arg> {
        Some(flag)
    }
}

impl Selection for Reading {
    fn select(flag: Arg) -> Option<Arg> {
        let keyword = flag.get_id().as_str();
        (JobSpec::is_for_reading(keyword) || ["fold", "threads"].contains(&keyword)).then_some(flag)
    }
}

const AS_THE_TABLE: &str = "Reading curves (by default, as the table's own were read)";

impl Selection for Columns {
    fn select(flag: Arg) -> Option<Arg> {
        let flag = flag.help_heading(AS_THE_TABLE);
        match flag.get_id().as_str() {
            "id" => Some(flag.id(ID_COLUMN).long("id-column")),
            keyword => JobSpec::is_about_columns(keyword).then_some(flag),
        }
    }
}

impl Selection for Querying {
    fn select(flag: Arg) -> Option<Arg> {
        match flag.get_id().as_str() {
            "period" | "join" | "weights" | "device" => Some(flag.help_heading(AS_THE_TABLE)),
            _ => Columns::select(flag),
        }
    }
}

fn selected<S: Selection>() -> impl Iterator<Item = Arg> {
    JobSpec::arguments().cloned().filter_map(S::select)
}

impl<S: Selection> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        command.args(selected::<S>())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Selection> FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_typed = |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
        let options = selected::<S>().filter(is_typed).fold(Options::default(), |options, flag| {
            let id = flag.get_id().as_str();
            let (keyword, mut values) =
                (if id == ID_COLUMN { "id" } else { id }, matches.get_raw(id).unwrap_or_default());
            match flag.get_action() {
                ArgAction::Append => options.set_all(keyword, values.map(|value| value.to_string_lossy())),
                // A path need not be UTF-8. Any other text, and a switch's `true`, passes through unchanged.
                _ => options.set_path(keyword, values.next().unwrap_or_default()),
            }
        });
        Ok(Self(options, PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
