//! The commands of the README and the first guide run as written, in a folder that holds `examples/`.

use crate::support::*;

const README: &str = include_str!("../../../../README.md");

#[test]
fn the_commands_run_as_written() {
    for (page, expected) in [(README, 5), (include_str!("../../../../docs/embedding.md"), 3)] {
        let folder = Folder::new();
        folder.write("examples/curves.csv", include_str!("../../../../examples/curves.csv"));
        let lines = page.lines().map(|line| line.split('#').next().unwrap().trim());
        let commands =
            lines.filter_map(|line| line.strip_prefix("lcembed ").or(line.strip_prefix("cargo run --release -- ")));
        let commands =
            Vec::from_iter(commands.filter(|command| command.contains(".parquet") || command.contains(".csv")));
        assert!(commands.len() >= expected, "{commands:?}");
        commands.into_iter().for_each(|command| _ = folder.succeed(command));
    }
}

#[test]
fn the_rust_guide_shows_the_example_that_is_compiled() {
    let example = include_str!("../../../pipeline/examples/neighbours.rs");
    assert!(example.lines().count() < 30 && include_str!("../../../../docs/library.md").contains(example));
}
