//! A weights file: where it is, what it is, and its checksum.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Fault, from_hub};
use crate::error::listed;
use crate::{Error, Model};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Safetensors,
    Onnx,
}

pub(crate) struct WeightsFile {
    pub path: PathBuf,
    pub sha256: String,
}

/// Gives a file's SHA-256: [`sha256`], or something that makes use of the bytes on the way.
pub(crate) type Checksummer<'a> = &'a mut dyn FnMut(&Path) -> io::Result<String>;

/// The file that the user names, or else the published one.
pub(crate) fn locate(
    model: Model,
    given: Option<&Path>,
    max_bytes: u64,
    checksum: Checksummer<'_>,
) -> Result<WeightsFile, Error> {
    let path = match given {
        None => return from_hub(model, max_bytes, checksum),
        Some(folder) if folder.is_dir() => in_folder(model, folder)?,
        Some(file) => file.to_owned(),
    };
    // Both come before the checksum, which takes a minute for the largest files.
    check_size(&path, max_bytes)?;
    format_of(&path).map_err(|fault| fault.into_error(&path, model))?;
    WeightsFile::open(path, max_bytes, checksum)
}

/// The file under its published name, perhaps in a folder named after the model, or else the only one there is.
fn in_folder(model: Model, folder: &Path) -> Result<PathBuf, Error> {
    let published = &model.0.file;
    let names =
        [format!("{model}/{published}"), format!("{model}.safetensors"), format!("{model}.onnx"), published.clone()];
    if let Some(path) = names.iter().map(|name| folder.join(name)).find(|path| path.is_file()) {
        return Ok(path);
    }
    let entries = fs::read_dir(folder).map_err(Error::io("list", folder))?.flatten().map(|entry| entry.path());
    let mut found: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|end| end == "onnx" || end == "safetensors")).collect();
    found.sort();
    // Models of one family have equal shapes, so another model's file could pass for this one's.
    let of_another = |path: &Path| {
        Model::all().any(|other| path.ends_with(&other.0.file) || path.file_stem() == Some(other.name().as_ref()))
    };
    if let [only] = found.as_slice()
        && !of_another(only)
    {
        return Ok(only.clone());
    }
    let found =
        if found.is_empty() { "no weights".to_owned() } else { listed(found.iter().map(|path| path.display())) };
    let cause = format!("it has none of {}, but {found}", listed(&names));
    Err(Error::WrongWeights { path: folder.to_owned(), model, cause })
}

pub(crate) fn hexadecimal(digest: Sha256) -> String {
    digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn sha256(path: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    digest_all(&mut digest, File::open(path)?)?;
    Ok(hexadecimal(digest))
}

pub(super) fn digest_all(digest: &mut Sha256, mut bytes: impl Read) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 18];
    loop {
        match bytes.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => digest.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn check_size(path: &Path, limit: u64) -> Result<(), Error> {
    let metadata = fs::metadata(path).map_err(Error::io("read the weights", path))?;
    if !metadata.is_file() {
        return Err(Error::CorruptWeights { path: path.to_owned(), cause: "it is not a regular file".into() });
    }
    if metadata.len() > limit {
        return Err(Error::WeightsTooLarge { path: path.to_owned(), bytes: metadata.len(), limit });
    }
    Ok(())
}

/// Whether the byte can open one of the fields of ONNX's `ModelProto`, which are integers or have a length.
fn is_protobuf_tag(byte: u8) -> bool {
    byte >> 3 > 0 && matches!(byte & 7, 0 | 2)
}

/// Goes by the first bytes, since files in the cache have no extension.
pub(crate) fn format_of(path: &Path) -> Result<Format, Fault> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).map_err(Fault::Io)?;
    let is_named_onnx = path.extension().is_some_and(|extension| extension == "onnx");
    let found = match start.as_slice() {
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => return Ok(Format::Safetensors),
        // Protobuf's field 1, `ir_version`.
        [0x08, ..] => return Ok(Format::Onnx),
        [] => "it is empty",
        [b'P', b'K', 3, 4, ..] => "it is a zip archive, such as a PyTorch checkpoint",
        text if text.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer (run `git lfs pull`)",
        text if text.trim_ascii_start().starts_with(b"<") => "it is a web page",
        [first, ..] if is_named_onnx && is_protobuf_tag(*first) => return Ok(Format::Onnx),
        _ => "its first bytes are of no known format",
    };
    Err(Fault::Corrupt(format!("{found}, not a safetensors or ONNX file")))
}

impl WeightsFile {
    pub(super) fn open(path: PathBuf, limit: u64, checksum: Checksummer<'_>) -> Result<Self, Error> {
        check_size(&path, limit)?;
        let sha256 = checksum(&path).map_err(Error::io("read the weights", &path))?;
        Ok(Self { path, sha256 })
    }

    pub fn format(&self) -> Result<Format, Fault> {
        format_of(&self.path)
    }

    /// Makes the checksum cover the tensors that an ONNX file keeps in other files.
    pub fn include_external_data(&mut self, onnx: &lcembed_onnx::loader::Model) -> Result<(), Fault> {
        let external: Vec<_> =
            onnx.graph().initializer.iter().filter(|tensor| !tensor.external_data.is_empty()).collect();
        if !external.is_empty() {
            let mut digest = Sha256::new_with_prefix(&self.sha256);
            for tensor in external {
                let values = onnx.tensor(tensor).and_then(|stored| stored.to_f32()).map_err(Fault::Onnx)?;
                digest.update(bytemuck::cast_slice::<f32, u8>(&values));
            }
            self.sha256 = hexadecimal(digest);
        }
        Ok(())
    }

    /// A fine-tuned file and a damaged one look alike, so this cannot be an error.
    pub fn warn_if_not_published(&self, model: Model) {
        let Some(published) = model.0.sha256.as_ref().filter(|&published| *published != self.sha256) else { return };
        if self.format().is_ok_and(|format| format == Format::Safetensors) {
            log::warn!(
                "{} is not the published {model}: its SHA-256 is {}, not {published}. Unless these are weights of \
                 your own, the file is damaged",
                self.path.display(),
                self.sha256
            );
        }
    }
}
