//! Which part belongs to which input. A part keeps its name when other inputs arrive, or when all are moved.

use std::collections::{HashMap, HashSet};

use crate::{digest, shortened};
use lcembed_common::atomic::LONGEST_NAME;

const ENDING: &str = ".parquet";

/// The input of one part.
#[derive(Clone, Debug)]
pub struct PartInput {
    /// The path or URL, as the user gave it.
    pub name: String,
    /// The folders above it, from the root, then its file name.
    pub segments: Vec<String>,
    /// The file name without its format's ending.
    pub stem: String,
    /// The part's path, if the folder is a HATS catalogue.
    pub pixel: Option<String>,
}

fn part_name(stem: &str) -> String {
    // Readers of Parquet folders pass over names that start with these.
    let stem = format!("{}{stem}", if stem.starts_with(['.', '_']) { "part" } else { "" });
    shortened(&stem, LONGEST_NAME - ENDING.len()) + ENDING
}

fn pieces(name: &str) -> Vec<&str> {
    name.split(std::path::is_separator).filter(|piece| !["", "."].contains(piece)).collect()
}

/// Gives each input of a job its part.
pub(super) struct Naming<'a> {
    inputs: &'a [PartInput],
    /// How many leading segments all inputs share.
    shared: usize,
    keeps_endings: bool,
    parts: Vec<Option<String>>,
}

impl<'a> Naming<'a> {
    pub fn new(inputs: &'a [PartInput]) -> Self {
        let shared_with_first = |input: &PartInput| {
            let folders = &input.segments[..input.segments.len().saturating_sub(1)];
            folders.iter().zip(&inputs[0].segments).take_while(|(a, b)| a == b).count()
        };
        let shared = inputs.iter().map(shared_with_first).min().unwrap_or(0);
        let mut naming = Self { inputs, shared, keeps_endings: false, parts: vec![None; inputs.len()] };
        let names: HashSet<_> = inputs.iter().map(|input| naming.fresh(input).to_lowercase()).collect();
        naming.keeps_endings = names.len() < inputs.len();
        naming
    }

    /// The input's path below the folder that all inputs share, with hyphens for slashes.
    fn joined(&self, input: &PartInput, with_ending: bool) -> String {
        let mut segments: Vec<_> = input.segments[self.shared..].iter().collect();
        if let Some(last) = segments.last_mut().filter(|_| !with_ending) {
            *last = &input.stem;
        }
        Vec::from_iter(segments.into_iter().map(String::as_str)).join("-")
    }

    /// The name that the input's part would get in an empty folder.
    fn fresh(&self, input: &PartInput) -> String {
        input.pixel.clone().unwrap_or_else(|| part_name(&self.joined(input, self.keeps_endings)))
    }

    /// Matches existing parts with today's inputs. `earlier` pairs each part with the name that its input had then.
    /// Returns the pairs that match no input.
    pub fn keep<'b>(&mut self, mut earlier: Vec<(&'b str, &'b str)>) -> Vec<(&'b str, &'b str)> {
        let inputs = self.inputs;
        let files = || inputs.iter().enumerate().filter(|(_, input)| input.pixel.is_none());
        if !earlier.is_empty() {
            let by_name: HashMap<_, _> = files().map(|(index, input)| (pieces(&input.name), index)).collect();
            earlier.retain(|(part, input)| !self.give(by_name.get(&pieces(input)).copied(), part));
        }
        // If the inputs have moved, match the ends of their paths. `None` marks an ending that is ambiguous.
        if !earlier.is_empty() {
            let mut by_ending = HashMap::<Vec<&str>, Option<usize>>::new();
            for (index, input) in files() {
                for start in 0..input.segments.len() {
                    let ending = input.segments[start..].iter().map(String::as_str).collect();
                    by_ending.entry(ending).and_modify(|only| *only = None).or_insert(Some(index));
                }
            }
            earlier.retain(|(part, input)| {
                let pieces = pieces(input);
                let longest = (0..pieces.len()).find_map(|start| by_ending.get(&pieces[start..]));
                !self.give(longest.copied().flatten(), part)
            });
        }
        if !earlier.is_empty() {
            let by_part: HashMap<_, _> = inputs.iter().enumerate().map(|(at, input)| (self.fresh(input), at)).collect();
            earlier.retain(|(part, _)| !self.give(by_part.get(*part).copied(), part));
        }
        earlier
    }

    /// Assigns the part to the input. Returns false if there is no such input, or if it already has a part.
    fn give(&mut self, input: Option<usize>, part: &str) -> bool {
        let free = input.filter(|&index| self.parts[index].is_none());
        free.map(|index| self.parts[index] = Some(part.to_owned())).is_some()
    }

    /// The part of every input. Names differ in more than case, which some file systems ignore.
    pub fn finish(self) -> Vec<String> {
        let mut taken: HashSet<_> = self.parts.iter().flatten().map(|part| part.to_lowercase()).collect();
        let mut new_name = |input: &PartInput| {
            let whole = self.joined(input, true);
            let mut plain = [self.fresh(input), part_name(&whole)].into_iter();
            plain
                .find(|name| taken.insert(name.to_lowercase()))
                .unwrap_or_else(|| part_name(&format!("{whole}-{}", digest(&input.segments.join("/")))))
        };
        self.inputs
            .iter()
            .zip(&self.parts)
            .map(|(input, part)| part.clone().unwrap_or_else(|| new_name(input)))
            .collect()
    }
}
