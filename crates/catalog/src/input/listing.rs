//! What a folder or a prefix holds.

use std::path::Path;
use std::{fs, io};

use super::remote::Remote;
use super::{Input, Place, unpack_archives};
use crate::error::{Fault, Parsed};
use crate::formats::may_be_table;
use crate::{Error, ReadOptions};

/// Opening a pipe would wait for a writer for ever.
pub(crate) fn is_special(file: &Input) -> bool {
    !file.is_plain_file && file.path().and_then(|path| path.metadata().ok()).is_some_and(|metadata| !metadata.is_file())
}

fn pixel_files(folder: &Input) -> Result<Vec<Input>, Error> {
    Ok(list(folder)?.0.into_iter().filter(|file| file.extension().is_some() && !is_special(file)).collect())
}

/// What to read for a HATS pixel that is a folder. A remote one stands for its files until [`files_of`] is asked.
pub(crate) fn pixel_inputs(folder: &Input) -> Result<Vec<Input>, Error> {
    match &folder.place {
        Place::Remote(remote) => Ok(vec![Input::new(folder.name(), Place::RemoteFolder(remote.clone()))]),
        _ => pixel_files(folder),
    }
}

/// `inputs`, with the files of each remote pixel in its place.
pub(crate) fn files_of(inputs: &[Input]) -> Result<Vec<Input>, Error> {
    let mut files = Vec::with_capacity(inputs.len());
    for (index, input) in inputs.iter().enumerate() {
        let Place::RemoteFolder(remote) = &input.place else {
            files.push(input.clone());
            continue;
        };
        Input::will_open_some(&inputs[index..]);
        let found = pixel_files(&Input::remote(remote.clone()))?;
        if found.is_empty() {
            return Err(input.fail(Fault::new("this pixel of the catalogue holds no file; copy the catalogue again")));
        }
        files.extend(found.into_iter().map(|file| Input { id_column: input.id_column.clone(), ..file }));
    }
    Ok(files)
}

/// The first file that reading `input` would open.
pub(crate) fn first_file_of(input: &Input, options: &ReadOptions) -> Result<Input, Error> {
    Ok(unpack_archives(files_of(std::slice::from_ref(input))?, options)?.swap_remove(0))
}

pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

/// The files of a folder or an archive, without READMEs and other files that are known to hold no light curves.
#[derive(Default)]
pub(crate) struct Sorted {
    pub tables: Vec<Input>,
    pub unknown: Vec<Input>,
}

pub(crate) fn sort_files(files: Vec<Input>) -> Sorted {
    // Sky Patrol's client saves its list of stars beside their curves, which are named by number.
    let is_number = |file: &&Input| file.stem().parse::<u64>().is_ok();
    let has_index = files.len() > 1 && files.iter().filter(is_number).count() == files.len() - 1;
    let mut sorted = Sorted::default();
    for file in files {
        let is_readme = file.file_name().to_ascii_lowercase().starts_with("readme");
        if is_readme || has_index && file.stem() == "index" || file.other_half("spec", "head").is_some() {
            continue;
        }
        let is_table = file.extension().is_some_and(|ending| may_be_table(&file, &ending));
        if is_table { sorted.tables.push(file) } else { sorted.unknown.push(file) }
    }
    sorted
}

/// The error for a URL that is neither a file nor a catalogue. If the server refused access, that is reported.
fn web_folder_fault(remote: &Remote) -> Fault {
    let asked = [remote.join("hats.properties"), remote.clone()];
    let mut refusals = asked.iter().filter_map(|file| file.stamp().err());
    refusals.find(|fault| fault.io_kind() != Some(io::ErrorKind::NotFound)).unwrap_or_else(|| {
        Fault::new("the server has no such file or HATS catalogue, and a web folder cannot be listed; name its files")
    })
}

/// The files and the folders in `folder`, by name, without those that start with `.` or `_`.
pub(crate) fn list(folder: &Input) -> Result<(Vec<Input>, Vec<Input>), Error> {
    let entries = || -> Parsed<(Vec<Input>, Vec<Input>)> {
        if let Place::Remote(remote) = &folder.place {
            if !remote.can_list() {
                return Err(web_folder_fault(remote));
            }
            let (files, folders) = remote.list()?;
            let inputs = |remotes: Vec<Remote>| remotes.into_iter().map(Input::remote).collect();
            return Ok((inputs(files), inputs(folders)));
        }
        let listed = |entry: fs::DirEntry| {
            Ok(Input { is_plain_file: entry.file_type()?.is_file(), ..Input::local(entry.path()) })
        };
        let paths = fs::read_dir(folder.path().unwrap_or(Path::new("")))?.map(|entry| listed(entry?));
        let paths = paths.collect::<io::Result<Vec<_>>>()?;
        Ok(paths.into_iter().partition(|input| input.is_plain_file || !input.path().is_some_and(Path::is_dir)))
    };
    let (mut files, mut folders) = entries().map_err(|error| folder.fail(error))?;
    for inputs in [&mut files, &mut folders] {
        inputs.retain(|input| !is_hidden(input.file_name()));
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok((files, folders))
}
