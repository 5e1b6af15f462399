//! Files that have one name. Without an id column a file's name is its object's id, so they must be told apart.

use std::collections::HashMap;
use std::sync::Arc;

use twox_hash::XxHash64;

use super::{Input, Place, split_extension};
use crate::Survey;

/// Whether some survey puts this band in its files' or folders' names.
fn is_file_band(name: &str) -> bool {
    Survey::built_in().iter().any(|survey| survey.file_bands.iter().any(|band| band == name))
}

fn without_band(stem: &str) -> &str {
    stem.rsplit_once(['.', '_', '-']).filter(|(_, end)| is_file_band(end)).map_or(stem, |(name, _)| name)
}

/// The indices of the inputs that share a key with another.
fn groups<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<Vec<usize>> {
    let mut by_key = HashMap::<_, Vec<_>>::new();
    keys.enumerate().for_each(|(index, key)| by_key.entry(key).or_default().push(index));
    by_key.into_values().filter(|group| group.len() > 1).collect()
}

pub(crate) fn tell_apart(inputs: &mut [Input]) {
    // URLs that differ only in their queries. A query may hold a secret, so only its hash is shown.
    for index in groups(inputs.iter().map(Input::name)).concat() {
        let input = &mut inputs[index];
        let Place::Remote(remote) = &input.place else { continue };
        let tag = format!("{:012x}", XxHash64::oneshot(0, remote.query().unwrap_or_default().as_bytes()) >> 16);
        let (stem, ending) = input.file_name().split_at(split_extension(input.file_name()).0.len());
        input.tagged_name = Some(Arc::from(format!("{stem}-{tag}{ending}")));
        input.name = format!("{} (query {tag})", input.name).into();
    }
    for group in groups(inputs.iter().map(|input| without_band(input.stem()))) {
        let first = inputs[group[0]].folders();
        let shared_with_first =
            |&index: &usize| inputs[index].folders().iter().zip(&first).take_while(|(a, b)| a == b).count();
        let shared = group.iter().map(shared_with_first).min();
        group.iter().for_each(|&index| inputs[index].shared_folders = shared);
    }
}

impl Input {
    fn folders(&self) -> Vec<String> {
        let mut segments = self.segments();
        segments.pop();
        segments
    }

    /// What goes before the file's name in an id: `a/` for `a/lc.csv` beside `b/lc.csv`, and otherwise nothing.
    ///
    /// A folder that only names a band is left out, so that `I/star.dat` and `V/star.dat` are one object. `band` is the
    /// name of the file's band column, and its label if that is the same in every row.
    pub(crate) fn id_prefix(&self, band: Option<(&str, Option<&str>)>) -> String {
        let Some(shared) = self.shared_folders else { return String::new() };
        let names_band = |folder: &str| {
            band.is_some_and(|(column, label)| {
                label == Some(folder)
                    || is_file_band(folder)
                    || folder.split_once('=').is_some_and(|(key, _)| key == column)
            })
        };
        self.folders()
            .into_iter()
            .skip(shared)
            .filter(|folder| !names_band(folder))
            .map(|folder| folder + "/")
            .collect()
    }
}
