//! One definition of each option: the flags and the keywords give the same job, and messages name real options.

use std::fs;
use std::path::Path;

use clap::{Args, FromArgMatches};
use lcembed_common::options;
use lcembed_pipeline::front_end::JobSpec;
use lcembed_pipeline::{Catalog, ErrorKind, Job, Options, Output};
use serde_json::{Value, json};

use crate::support::*;

fn command() -> clap::Command {
    JobSpec::augment_args(clap::Command::new("job")).no_binary_name(true)
}

fn parse(flags: &[&str]) -> JobSpec {
    JobSpec::from_arg_matches(&command().try_get_matches_from(flags).unwrap()).unwrap()
}

fn from_flags(flags: &[&str]) -> String {
    format!("{:?}", parse(flags))
}

fn from_keywords(keywords: Value) -> serde_json::Result<String> {
    serde_json::from_value(keywords).map(|spec: JobSpec| format!("{spec:?}"))
}

#[test]
fn both_front_ends_start_from_the_same_defaults() {
    let default = format!("{:?}", JobSpec::default());
    assert_eq!(from_flags(&[]), default);
    assert_eq!(from_keywords(json!({})).unwrap(), default);
}

/// Each option's keyword, with flags that set it and the keyword's value that should do the same. A new option is
/// covered without a word here, if one of these texts is a value for it.
fn each_option() -> Vec<(String, JobSpec, Value)> {
    let texts = [
        "7",
        "1/4",
        "astromer1",
        "max",
        "end",
        "int8",
        "float16",
        "flex",
        "curves",
        "ogle",
        "h",
        "mag<19",
        "phase",
        "g=4800",
    ];
    let set = |argument: &clap::Arg| {
        let (keyword, flag) = (argument.get_id().to_string(), format!("--{}", argument.get_long().unwrap()));
        if !argument.get_action().takes_values() {
            return (keyword, parse(&[&flag]), json!(true));
        }
        let text = texts.iter().find(|text| command().try_get_matches_from([&flag, **text]).is_ok());
        let text = *text.unwrap_or_else(|| panic!("no text is a value of {flag}"));
        (keyword, parse(&[&flag, text]), json!(text))
    };
    command().get_arguments().map(set).collect()
}

#[test]
fn every_flag_has_a_keyword_that_does_the_same() {
    for (keyword, flagged, value) in each_option() {
        assert_ne!(format!("{flagged:?}"), from_flags(&[]), "{keyword}");
        let spec: JobSpec = serde_json::from_value(json!({&keyword: value})).unwrap();
        assert_eq!(format!("{spec:?}"), format!("{flagged:?}"), "{keyword}");
    }
}

#[test]
fn every_option_is_stored_in_the_recipe_unless_it_changes_no_result() {
    let stored_apart = ["model", "weights", "join", "separate_files"];
    let harmless = ["device", "threads", "parallelism", "strict", "allow_incomplete", "memory", "force"];
    let limits = ["max_points", "max_line_bytes", "max_columns", "max_unpacked_bytes", "max_weights_bytes"];
    let unstored = [&stored_apart[..], &harmless, &limits].concat();
    for (keyword, spec, _) in each_option() {
        let is_stored = spec.stored_options() != JobSpec::default().stored_options();
        assert_eq!(is_stored, !unstored.contains(&keyword.as_str()), "{keyword}");
    }
}

#[test]
fn keywords_take_numbers_lists_and_texts_with_commas() {
    let keywords = json!({
        "seed": u64::MAX, "zero_point": -2.5, "memory": 4096, "bands": "g, r", "keep": ["ra", "dec,kind"],
        "where": ["a<1", "b=='x,y'"], "sentinel": "inf",
    });
    let flags = "--seed 18446744073709551615 --zero-point -2.5 --memory 4K --bands g,r --keep ra,dec,kind \
                 --where a<1 --where b=='x,y' --sentinel inf";
    assert_eq!(from_keywords(keywords).unwrap(), from_flags(&Vec::from_iter(flags.split_whitespace())));
}

#[test]
fn a_bad_keyword_is_named_as_data() {
    let refusal = |keyword, value| {
        let error = Job::new(Options::default().set("mag", "a").set(keyword, value)).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Options);
        error.to_string()
    };
    let bad = [
        ("sentinel", "-1"),
        ("zero_point", "nan"),
        ("min_points", "1.5"),
        ("max_points", "true"),
        ("bands", "g,,r"),
        ("wide", "yes"),
        ("shard", "5/4"),
    ];
    for (keyword, value) in bad {
        assert_says(&refusal(keyword, value), &[&format!("invalid value {value} for `{keyword}`")]);
    }
    assert_says(&refusal("min_point", "3"), &["did you mean `min_points`"]);
    assert_says(&refusal("cancel", "true"), &["there is no option `cancel`"]);
    assert_says(&refusal("flux", "b"), &["`mag` cannot be used with `flux`"]);
}

#[test]
fn a_loaded_model_is_never_silently_preferred_to_an_option() {
    let loaded = embedder(BOLT).build().unwrap();
    let folder = Folder::with(table(0..1, 5));
    for (keyword, text) in [("model", "atat"), ("pooling", "sequence"), ("weights", "w"), ("device", "flex")] {
        let job = Job::new(Options::default().set(keyword, text)).unwrap().with_embedder(loaded.clone());
        let error = job.run(&Catalog::new([folder.path("in.csv")]), &Output::Memory).unwrap_err();
        assert_says(&error.to_string(), &[&format!("`{keyword}` is settled when a model is built")]);
    }
}

#[test]
fn marks_are_spelt_and_what_only_looks_like_one_stays() {
    let text = "‹a_b› or ‹flux=x y›, not ‹‹A›, ‹› or ‹open";
    let spelled = options::spell(text, |keyword, value| format!("{keyword}:{}", value.unwrap_or("-")));
    assert_eq!(spelled, "a_b:- or flux:x y, not ‹‹A›, ‹› or ‹open");
    Folder::new().fail("inspect ‹stars›.csv", &["‹stars›.csv"]);
}

fn sources(folder: &Path) -> Vec<String> {
    let read = |path: &Path| if path.is_dir() { sources(path) } else { vec![fs::read_to_string(path).unwrap()] };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_mark_in_the_jobs_libraries_names_an_option() {
    let (root, keywords) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), JobSpec::keywords());
    let folders = ["src", "crates/catalog/src", "crates/features/src", "crates/pipeline/src", "crates/table/src"];
    let sources: Vec<_> = folders.iter().flat_map(|folder| sources(&root.join(folder))).collect();
    let marks: Vec<_> = sources.iter().flat_map(|source| options::named(source)).collect();
    assert!(marks.len() > 5);
    let unknown: Vec<_> = marks.iter().filter(|mark| !keywords.iter().any(|keyword| keyword == **mark)).collect();
    assert!(unknown.is_empty(), "{unknown:?}");
}

#[test]
fn the_manual_has_every_subcommand_and_every_flag_of_a_job() {
    let manual = include_str!("../../../../docs/command-line.md");
    let help = String::from_utf8(Folder::new().run("--help").stdout).unwrap();
    let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listing.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let mut words: Vec<_> = names.map(|name| format!("lcembed {name}")).collect();
    assert!(words.len() >= 8, "{help}");
    words.extend(command().get_arguments().map(|argument| format!("--{}", argument.get_long().unwrap())));
    words.retain(|word| !manual.contains(word));
    assert!(words.is_empty(), "{words:?} are not in the manual");
}

#[test]
fn the_help_says_which_models_ignore_times() {
    let help = String::from_utf8(Folder::new().run("embed --help").stdout).unwrap();
    assert!(help.starts_with("Embed every light curve"), "{help}");
    assert_says(&help, &["Chronos and MOMENT ignore times"]);
}
