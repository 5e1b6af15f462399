//! The presets in a recipe, and what to say when one has been corrected.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use lcembed_catalog::{Partition, ReadOptions, Reader, Report, Survey};
use lcembed_table::{Difference, Error as TableError, Folder, FolderStatus, Preset, Reading};

use crate::Fault;

/// The revision of every preset before recipes recorded them.
const FIRST_REVISION: u32 = 1;

/// The preset that the user named, or else all that can be recognised.
fn candidates(read: &ReadOptions) -> &[Survey] {
    read.survey.as_ref().map_or(Survey::built_in(), std::slice::from_ref)
}

fn presets<'a>(surveys: impl Iterator<Item = &'a Survey>) -> BTreeMap<String, Preset> {
    surveys.map(|survey| (survey.name().to_owned(), Preset::new(survey.revision(), &survey.rules()))).collect()
}

/// Every preset that a job might use.
pub(super) fn possible(read: &ReadOptions) -> Reading {
    Reading { presets: presets(candidates(read).iter()), ..Reading::default() }
}

/// What the inputs of `report` turned out to be.
pub(crate) fn reading(report: &Report, read: &ReadOptions) -> Reading {
    let layouts = || report.layouts.iter().map(|(layout, _)| layout);
    let in_use = candidates(read).iter().filter(|survey| layouts().any(|layout| layout.survey == survey.name()));
    let brightness = layouts().map(|layout| layout.embedded_as);
    let units = layouts().filter(|layout| layout.zero_points.is_empty()).filter_map(|layout| layout.flux_unit.as_ref());
    let flux_factors = units.map(|unit| (unit.base.clone(), format!("{:e}", unit.scale))).collect();
    Reading { presets: presets(in_use), brightness: brightness.map(str::to_owned).collect(), flux_factors }
}

/// Adds what was corrected to an error about a preset.
pub(super) fn explain(mut error: TableError, read: &ReadOptions) -> Fault {
    if let TableError::OtherJob { difference, .. } = &mut error
        && let Difference::Preset { name, revision, corrections } = difference.as_mut()
        && let Some(survey) = candidates(read).iter().find(|survey| survey.name() == name)
    {
        corrections.extend(survey.corrections_since(*revision).into_iter().map(str::to_owned));
    }
    error.into()
}

/// A folder with recipe version 0 does not record its presets. If one that these inputs use has been corrected since,
/// this refuses to add parts to it. If no part is missing, it returns a warning.
pub(super) fn check_unrecorded(
    path: &Path,
    partitions: &[Partition],
    read: &ReadOptions,
) -> Result<Option<String>, Fault> {
    let is_old = Folder::recipe(path)?.is_some_and(|recipe| recipe.predates_presets());
    let Some(difference) = is_old.then(|| corrected_since(partitions, read)).flatten() else { return Ok(None) };
    if FolderStatus::read(path, false)?.finished < partitions.len() {
        return Err(TableError::OtherJob { folder: path.to_owned(), part: None, difference: difference.into() }.into());
    }
    Ok(Some(format!("{} stays as it is, but {difference}; for today's rules, embed into a new folder", path.display())))
}

fn corrected_since(partitions: &[Partition], read: &ReadOptions) -> Option<Difference> {
    let mut names = BTreeSet::new();
    for partition in partitions {
        let Some(input) = partition.inputs().first().cloned() else { continue };
        names.extend(Reader::layout(&input, read).ok().map(|layout| layout.survey));
        // Looking at a remote input costs requests, or a whole download, so one has to do.
        if input.path().is_none() || read.survey.is_some() || read.check_cancel().is_err() {
            break;
        }
    }
    candidates(read).iter().filter(|survey| names.contains(survey.name())).find_map(|survey| {
        let corrections = Vec::from_iter(survey.corrections_since(FIRST_REVISION).into_iter().map(str::to_owned));
        let name = survey.name().to_owned();
        (!corrections.is_empty()).then_some(Difference::Preset { name, revision: FIRST_REVISION, corrections })
    })
}
