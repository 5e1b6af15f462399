//! What a folder or a prefix holds.

use std::path::Path;
use std::{fs, io};

use super::remote::Remote;
use super::{Input, Place};
use crate::Error;
use crate::error::{Fault, Parsed};

/// Opening a pipe would wait for a writer for ever.
pub(crate) fn is_special(file: &Input) -> bool {
    file.path().and_then(|path| path.metadata().ok()).is_some_and(|metadata| !metadata.is_file())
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
        files.extend(found);
    }
    Ok(files)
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
        let paths = fs::read_dir(folder.path().unwrap_or(Path::new("")))?.map(|entry| Ok(Input::local(entry?.path())));
        let paths = paths.collect::<io::Result<Vec<_>>>()?;
        Ok(paths.into_iter().partition(|input| !input.path().is_some_and(Path::is_dir)))
    };
    let (mut files, mut folders) = entries().map_err(|error| folder.fail(error))?;
    for inputs in [&mut files, &mut folders] {
        inputs.retain(|input| !input.file_name().starts_with(['.', '_']));
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok((files, folders))
}
